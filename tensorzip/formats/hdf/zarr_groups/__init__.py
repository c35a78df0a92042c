"""Zarr groups: xarray stores, OME-Zarr images and plates, and any other hierarchy of arrays."""
