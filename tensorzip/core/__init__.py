"""What every other package shares: variables, regions, settings, limits and binary fields."""
