"""Fine-grained image classification and cosegmentation on Dask and Zarr."""
