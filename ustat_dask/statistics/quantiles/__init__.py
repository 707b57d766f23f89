"""Quantiles of a kernel's values."""
