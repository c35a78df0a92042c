"""TIFF stacks, and the TIFF files in a folder of slices."""
