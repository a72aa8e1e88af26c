"""The algorithms: arrays in, arrays out, with no Dask, Zarr or files."""
