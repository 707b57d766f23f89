"""Which columns of a table have changed against a reference."""
