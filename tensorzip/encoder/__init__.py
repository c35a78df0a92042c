"""A source into a .tzp: statistics, targets, rate control and fixed-rank models."""
