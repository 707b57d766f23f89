import numpy as np
import pytest
from helpers import CASES, chunked

import ustat_dask as ud

X = np.random.default_rng(0).normal(size=200)


@pytest.mark.parametrize("name", CASES)
def test_sound_kernels_pass(name):
    samples = CASES[name].make(np.random.default_rng(0), 50)
    assert ud.testing.check_kernel(CASES[name].kernel, *(chunked(s, 20) for s in samples)) is None


@pytest.mark.parametrize(
    ("function", "symmetric", "fault"),
    [
        (lambda a, b: (a - a.mean()) * b, False, "other tuples of its batch"),
        (lambda a, b: abs(a - b) / a.std(), False, "other tuples of its batch"),
        (lambda a, b: a + np.random.default_rng().random(len(b)), False, "two calls"),
        # Calibration tries only the first rows, on which this one is symmetric.
        (
            lambda a, b: np.where(a > 1, a, a + b),
            True,
            "symmetric, but not in its arguments 1 and 2",
        ),
    ],
)
def test_faulty_kernels_are_named(function, symmetric, fault):
    with pytest.raises(AssertionError, match=fault):
        ud.testing.check_kernel(ud.kernel(degrees=2, symmetric=symmetric)(function), np.sort(X))


def test_a_shortcut_that_disagrees_with_the_values():
    class Doubled(ud.kernels.Gini):
        def values(self, slots):
            return 2 * super().values(slots)

    with pytest.raises(AssertionError, match="the mean of all tuples in memory"):
        ud.testing.check_kernel(Doubled(), X)


def test_degrees_too_high_to_check():
    with pytest.raises(ValueError, match="over 5,000 tuples"):
        ud.testing.check_kernel(ud.kernel(degrees=7)(lambda *rows: rows[0]), X)
