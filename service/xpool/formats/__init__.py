"""Reading and writing files: one folder a format, which ``schema/formats.py`` has a record of.

A reader gives a dataset whose values are still as stored, and are read only when asked for.
Its variables can be pickled, and hold no file open. It may lack xarray's indexes.
"""
