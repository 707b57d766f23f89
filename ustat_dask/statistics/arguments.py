"""Checks of the options that the public functions share."""

import numbers
import secrets
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

_SEED_BITS = 48  # survives JSON readers that hold numbers as float64


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those that every statistic takes."""

    nan_policy: str = "raise"
    dim: Any = None
    preserve_dims: Any = ()
    progress: bool | None = None


def seed_of(rng: Any) -> int:
    if rng is None:
        return secrets.randbits(_SEED_BITS)
    if isinstance(rng, numbers.Integral) and not isinstance(rng, bool):
        if rng < 0:
            raise ValueError(f"rng must not be negative: {rng}")
        return int(rng)
    kinds = np.random.Generator, np.random.SeedSequence, np.random.BitGenerator
    if not isinstance(rng, (*kinds, np.random.RandomState)):
        raise TypeError(f"rng must be an integer, a NumPy Generator or None, not {rng!r}")
    return int(np.random.default_rng(rng).integers(2**_SEED_BITS))


def omits(nan_policy: str) -> bool:
    if nan_policy not in ("raise", "omit"):
        raise ValueError(f"nan_policy must be 'raise' or 'omit', not {nan_policy!r}")
    return nan_policy == "omit"


def weights_of(weights: Any, count: int) -> list[Any]:
    """One array or None per sample. A single sample may have its array bare."""
    if weights is None:
        return [None] * count
    listed = isinstance(weights, tuple | list) and not any(np.isscalar(own) for own in weights[:1])
    per_sample = list(weights) if listed else [weights]
    if len(per_sample) != count:
        raise ValueError(f"weights must be one array or None for each of the {count} samples")
    return per_sample


def dims_of(dim: Any, count: int) -> list[Hashable]:
    if not isinstance(dim, tuple | list):
        return [dim] * count
    if len(dim) != count:
        raise ValueError(f"dim must be one name, or one for each of the {count} samples: {dim!r}")
    return list(dim)
