"""Dask arrays whose chunks are matrices."""
