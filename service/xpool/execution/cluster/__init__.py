"""Dask clusters."""
