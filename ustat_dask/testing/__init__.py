"""Checks for a kernel or a statistic of your own."""

from .contract import check_kernel
from .sweeps import check_statistic, sorted_rows

__all__ = ["check_kernel", "check_statistic", "sorted_rows"]
