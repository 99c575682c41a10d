"""NetCDF 3 and 4, and other HDF5 files."""
