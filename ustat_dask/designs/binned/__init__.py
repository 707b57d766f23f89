"""Rank statistics from histograms, corrected by a pool of rows."""
