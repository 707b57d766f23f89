"""Digests: small weighted tables that stand for the rows of a day, and merge."""
