"""Checks for a kernel of your own."""

from .contract import check_kernel

__all__ = ["check_kernel"]
