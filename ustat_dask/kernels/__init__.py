"""What is averaged: the built-in kernels. `ustat_dask.kernel` makes one of a function."""

from .discrepancies import KID, MMD, Energy
from .dispersion import Gini, Variance
from .geometric import Distance, Scatter, Triplet
from .pair_functions import Cosine, OfDistance, OfDot
from .ranks import AUC, VUS, Kendall

__all__ = [
    "AUC",
    "KID",
    "MMD",
    "VUS",
    "Cosine",
    "Distance",
    "Energy",
    "Gini",
    "Kendall",
    "OfDistance",
    "OfDot",
    "Scatter",
    "Triplet",
    "Variance",
]
