"""Inputs on which other libraries have failed, in memory and in chunks of one or two rows."""

import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import SAMPLED, chunked, quiet, small_memory

import ustat_dask as ud


@pytest.fixture(params=[None, 1, 2], ids=["memory", "chunks of 1", "chunks of 2"])
def stored(request):
    if request.param is None:
        yield lambda sample: sample
    else:
        with small_memory(1):
            yield lambda sample: chunked(sample, request.param)


@ud.kernel(degrees=2, symmetric=True)
def gap(a, b):
    return abs(a - b)


@ud.kernel(degrees=2, symmetric=True, jit=True)
def compiled_gap(a, b):
    return abs(a - b)


def test_counts_do_not_overflow():
    classes = [np.arange(3_000_000, dtype="f4")] * 3
    result = ud.ustat("vus", *classes, n_tuples=5000, rng=0)
    assert result.n_total == 27 * 10**18
    assert abs(result.estimate - 1 / 6) < 4 * result.monte_carlo_error
    assert ud.ustat("vus", *classes).estimate == pytest.approx(1 / 6, rel=1e-9)


@pytest.mark.parametrize("design", ["without_replacement", "bernoulli", "balanced"])
def test_tuples_past_int64_can_be_drawn(design):
    classes = np.random.default_rng(0).normal(size=(4, 100_000))
    result = ud.ustat(
        "vus",
        *classes,
        design=design,
        n_tuples=3_000_000 if design == "balanced" else 50_000,
        rng=0,
    )
    assert result.n_total == 10**20
    assert abs(result.estimate - 1 / 24) < 4 * result.standard_error


def test_kendall_on_many_tied_rows():
    counts = [60_000, 40_000, 40_000, 60_000]
    sample = np.repeat([0, 0, 1, 1], counts), np.repeat([0, 1, 0, 1], counts)
    assert ud.ustat("kendall", sample).estimate == pytest.approx(0.1000005000025, rel=1e-14)
    assert ud.kendall_tau(*sample).estimate == pytest.approx(0.2, rel=1e-14)


@pytest.mark.parametrize("features", [1, 20])
@pytest.mark.parametrize(
    ("dtype", "offset"), [("f4", 10**4), ("f8", 10**9), ("i8", 10**18), ("u8", 2**64 - 9)]
)
def test_distances_far_from_the_origin(stored, dtype, offset, features):
    rows = np.full((3, features), offset, dtype)
    rows[:, 0] += np.array([0, 1, 3], dtype)
    assert ud.ustat("distance", stored(rows)).estimate == 2
    assert ud.ustat("gini", stored(rows[:, 0])).estimate == 2
    assert ud.ustat("variance", stored(rows[:, 0])).estimate == pytest.approx(7 / 3, rel=1e-14)


@pytest.mark.parametrize("design", ["complete", *SAMPLED])
@pytest.mark.parametrize(("dtype", "far"), [("f4", 1e4), ("f8", 1e11)])
def test_near_duplicates_beside_far_rows(design, dtype, far):
    rng = np.random.default_rng(0)
    near = np.round(rng.normal(size=(300, 16)) * 64) / 64
    apart = near + far * rng.integers(2, size=(300, 1))
    kernel = ud.kernels.MMD(bandwidth=4)
    options = {"design": design, "rng": 0} | ({} if design == "complete" else {"n_tuples": 20_000})
    with quiet():
        result = ud.ustat(kernel, *np.split(apart.astype(dtype), 2), **options)
        closer = np.where(apart > 100, near + 1000, near)
        expected = ud.ustat(kernel, *np.split(closer, 2), **options)
    assert result.estimate == pytest.approx(expected.estimate, abs=1e-7)


@pytest.mark.parametrize("kernel", ["gini", "distance", gap, compiled_gap])
def test_unsigned_and_boolean_rows_do_not_wrap(stored, kernel):
    assert ud.ustat(kernel, stored(np.array([3, 10, 250], "u1"))).estimate == 494 / 3
    assert ud.ustat(kernel, stored(np.array([-128, 127, 0], "i1"))).estimate == 510 / 3
    assert ud.ustat(kernel, stored(np.array([True, False, False]))).estimate == 2 / 3


def test_boolean_rows_keep_their_logic():
    either = ud.kernel(degrees=2)(lambda a, b: ~a & b)
    assert ud.ustat(either, [True, False, False]).estimate == 1 / 3


def test_values_are_compared_as_they_are(stored):
    assert ud.ustat("auc", stored([np.inf, -np.inf]), stored([np.inf, 1])).estimate == 0.625
    big = 2**53
    assert ud.ustat("auc", stored([big, big + 2]), stored([big + 1, big + 3])).estimate == 0.75
    mixed = stored([float(big), 1e30]), stored([big + 1, big + 1])
    assert ud.ustat("auc", *mixed, design="without_replacement", n_tuples=4).estimate == 0.5
    with pytest.raises(ValueError, match="would be rounded"):
        ud.ustat("auc", *mixed)
    assert ud.ustat("kendall", stored(([big, big + 1, big + 2], [1, 3, 2]))).estimate == 1 / 3


def test_ties_that_span_chunks(stored):
    result = ud.ustat("auc", *ud.split(stored([2, 1, 1, 2, 3, 0]), stored([1, 0, 1, 0, 1, 0])))
    assert result.estimate == pytest.approx(7 / 9, rel=1e-15)
    assert result.standard_error == pytest.approx(0.20786985482077452, rel=1e-14)


def test_ties_among_three_classes(stored):
    result = ud.ustat("vus", stored([1, 2]), stored([2, 3]), stored([2, 4]))
    assert result.estimate == pytest.approx(25 / 48, rel=1e-15)


def test_nothing_is_decided_per_chunk(stored):
    assert ud.ustat("auc", *ud.split(stored([2, 1, 4, 3]), stored([1, 0, 1, 0]))).estimate == 0.75
    assert ud.ustat("auc", *ud.split(stored([1, 3, 2, 4]), stored([0, 0, 1, 1]))).estimate == 0.75


def test_nan_is_an_error_unless_omitted(stored):
    sample = stored(([1, 2, 3, 4], [1, np.nan, 4, 3]))
    with pytest.raises(ValueError, match="sample 1, field 2 has a NaN .* row 1"):
        ud.ustat("kendall", sample)
    result = ud.ustat("kendall", sample, nan_policy="omit")
    assert (result.estimate, result.sizes) == (1 / 3, (3,))


def test_omit_drops_nothing_but_nan(stored):
    result = ud.ustat(
        "auc", stored([np.inf, np.nan, -np.inf]), stored([np.inf, 1]), nan_policy="omit"
    )
    assert result.estimate == 0.625


@pytest.mark.parametrize("design", SAMPLED)
def test_nan_is_found_in_a_row_that_is_not_drawn(design, out_of_core):
    x = np.arange(5000.0)
    x[4321] = np.nan
    with pytest.raises(ValueError, match="NaN .* row 4321"):
        ud.ustat("gini", chunked(x, 500), design=design, n_tuples=3, rng=0)


def test_an_undefined_statistic_is_an_error(stored):
    with pytest.raises(ValueError, match="auc takes 2 samples"):
        ud.ustat("auc", *ud.split(stored([1, 2, 3]), stored([1, 1, 1])))
    with pytest.raises(ValueError, match="sample 1 has 1 row, but gini needs at least 2"):
        ud.ustat("gini", stored([1.0]))
    with pytest.raises(ValueError, match="0 rows without NaN"):
        ud.ustat("gini", stored([np.nan, np.nan]), nan_policy="omit")
    with pytest.raises(ValueError, match="no comparable tuple"):
        ud.ustat("triplet", stored(([1.0, 2, 3], [7, 7, 7])))


def test_direction_is_never_guessed(stored):
    scores, outcome = stored([4, 3, 2, 1]), stored(["case", "case", "control", "control"])
    with pytest.raises(ValueError, match="no order of their own; give it with labels"):
        ud.split(scores, outcome)
    assert ud.ustat("auc", *ud.split(scores, outcome, ["control", "case"])).estimate == 1


def test_constant_input(stored):
    result = ud.ustat("auc", stored([7, 7]), stored([7, 7, 7]))
    assert (result.estimate, result.standard_error) == (0.5, 0)


def test_perfect_separation(stored):
    result = ud.ustat("auc", stored([1, 2, 3]), stored([4, 5, 6]))
    assert (result.estimate, result.confidence_interval(method="normal")) == (1, (1, 1))
    assert result.confidence_interval() == pytest.approx((0.025 ** (1 / 3), 1))
    near = ud.ustat("auc", stored([1, 2, 4]), stored([3, 5, 6]))
    assert near.confidence_interval().high < near.confidence_interval(method="normal").high == 1


def test_one_row_in_a_class(stored):
    result = ud.ustat("auc", stored([1, 3, 0]), stored([2]))
    assert result.estimate == 2 / 3
    assert math.isnan(result.standard_error)


def test_unbiased_estimates_are_not_clipped(stored):
    x = stored([0, 1])
    assert ud.ustat("energy", x, x).estimate == -1
    mmd = ud.ustat(ud.kernels.MMD(bandwidth=1), x, x).estimate
    assert mmd == pytest.approx(math.exp(-1 / 2) - 1, rel=1e-14)


@pytest.mark.parametrize("design", SAMPLED)
def test_sampling_keeps_a_rare_class(design):
    labels = np.repeat([0, 1], [998, 2])
    with quiet():
        result = ud.ustat(
            "auc", *ud.split(np.arange(1000), labels), design=design, n_tuples=20, rng=0
        )
    assert (result.estimate, result.sizes) == (1, (998, 2))


@pytest.mark.parametrize("kernel", ["distance", "gini", gap])
def test_no_hidden_square_array(kernel):
    x = np.random.default_rng(0).normal(size=25_000 if kernel == "distance" else 6000)
    ud.ustat(kernel, x[:100], design="complete")
    tracemalloc.start()
    ud.ustat(kernel, x, design="complete")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * 2**20


def test_an_ordered_categorical_is_ranked_in_its_own_order():
    grades = pd.Categorical(["low", "high", "mid", None], ["low", "mid", "high"], ordered=True)
    assert ud.ustat("kendall", (grades, [1, 3, 2, 0]), nan_policy="omit").estimate == 1
