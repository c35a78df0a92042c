"""What the formats share. No module here imports a format."""
