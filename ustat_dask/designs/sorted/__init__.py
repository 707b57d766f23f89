"""Exact algorithms that sort, in memory or a slab of the sorted order at a time."""
