"""Pooling of xarray objects."""
