"""Stores, tables and NetCDF files as lazy arrays, and their conversion to stores."""
