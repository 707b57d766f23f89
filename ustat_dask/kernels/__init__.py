"""What is averaged: the built-in kernels. `ustat_dask.kernel` makes one of a function."""

from .dispersion import Gini, Variance
from .geometric import MMD, Distance, Energy, Scatter, Triplet
from .ranks import AUC, VUS, Kendall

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
