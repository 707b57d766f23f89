"""Noise that makes a site's counts differentially private. OpenDP draws it."""

import math
from importlib.util import find_spec

import numpy as np

from .._utils.messages import positive_number

_LEAST_EPSILON, _MOST_EPSILON = 1e-6, 100


def checked_epsilon(epsilon: float) -> float:
    if not _LEAST_EPSILON <= positive_number("epsilon", epsilon) <= _MOST_EPSILON:
        raise ValueError(
            f"epsilon must be from {_LEAST_EPSILON:g} to {_MOST_EPSILON}, not {epsilon}"
        )
    _check_installed()
    return float(epsilon)


def _check_installed() -> None:
    if find_spec("opendp") is None:
        raise ImportError(
            "epsilon needs OpenDP, on the client and on every worker: install ustat_dask[privacy]"
        )


def noise_variance(epsilon: float | None, histograms: int) -> float:
    """That of one count of one site."""
    if epsilon is None:
        return 0.0
    return 2 * math.exp(-epsilon / histograms) / math.expm1(-epsilon / histograms) ** 2


def with_noise(counts: np.ndarray, epsilon: float, histograms: int) -> np.ndarray:
    """Discrete Laplace noise on every count. A row adds 1 to a count of each histogram."""
    _check_installed()
    import opendp.prelude as dp

    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l1_distance(T="i64")
    release = dp.m.make_laplace(*space, scale=math.nextafter(histograms / epsilon, math.inf))
    return np.array(release(counts.ravel().tolist()), np.int64).reshape(counts.shape)
