"""What is averaged: the built-in kernels. `ustat_dask.kernel` makes one of a function."""

from .geometric import MMD, Distance, Energy, Scatter, Triplet
from .ranks import AUC, VUS, Kendall
from .spread import Gini, Variance

__all__ = [
    "AUC",
    "MMD",
    "VUS",
    "Distance",
    "Energy",
    "Gini",
    "Kendall",
    "Scatter",
    "Triplet",
    "Variance",
]
