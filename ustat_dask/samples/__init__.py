"""Rows in chunks: adapters, stores, positions and checks."""
