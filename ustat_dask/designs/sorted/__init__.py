"""Exact algorithms that sort, in memory or a key range of the sorted order at a time."""
