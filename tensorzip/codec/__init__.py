"""Arrays to brick and model bytes, and back. Each stage has its forward and inverse together."""
