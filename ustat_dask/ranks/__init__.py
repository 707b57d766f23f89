"""The primitives that rank statistics are written on. They know nothing of Dask or of tables."""
