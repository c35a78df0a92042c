"""HDF5, netCDF and Zarr, whose arrays have named dimensions and CF attributes."""
