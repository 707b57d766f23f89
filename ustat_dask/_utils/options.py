"""The options `rng` and `nan_policy`, which every feature takes."""

import numbers
import secrets

import numpy as np

from .errors import InputError, Option

_SEED_BITS = 48  # survives JSON readers that hold numbers as float64


def seed_of(rng: object) -> int:
    if rng is None:
        return secrets.randbits(_SEED_BITS)
    if isinstance(rng, numbers.Integral) and not isinstance(rng, bool):
        if rng < 0:
            raise InputError(Option("rng"), f" must not be negative: {rng}")
        return int(rng)
    kinds = np.random.Generator, np.random.SeedSequence, np.random.BitGenerator
    if not isinstance(rng, (*kinds, np.random.RandomState)):
        raise TypeError(f"rng must be an integer, a NumPy Generator or None, not {rng!r}")
    return int(np.random.default_rng(rng).integers(2**_SEED_BITS))


def omits(nan_policy: str) -> bool:
    if nan_policy not in ("raise", "omit"):
        raise InputError(Option("nan_policy"), f" must be 'raise' or 'omit', not {nan_policy!r}")
    return nan_policy == "omit"
