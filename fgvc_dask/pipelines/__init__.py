"""The two jobs, and what they share: all Dask graphs live here."""
