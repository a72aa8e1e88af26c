"""Fitted models, as plain objects that hold arrays. They know nothing of Dask, Zarr or files."""
