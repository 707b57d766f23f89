import math

import pytest
from scipy import stats

import ustat_dask as ud

CLASS = {"kernel_range": (0, 1), "sizes": (10**6, 10**5), "degrees": (2, 1), "vc_dimension": 3}


def test_one_indicator():
    assert ud.bounds.tuples_needed(0.01, kernel_range=(0, 1), delta=0.05) == 18_445


@pytest.mark.parametrize("delta", [0.1, 1e-3, 1e-4])
def test_the_bound_holds_for_a_kernel_of_both_signs(delta):
    error = ud.bounds.deviation(1000, kernel_range=(-1, 1), delta=delta)
    tail = 2 * stats.binom.sf(500 + 500 * error, 1000, 0.5)
    assert delta / 20 < tail < delta


def test_a_class_of_kernels():
    count = 3 * math.log(1 + math.comb(10**6, 2) * 10**5)
    drawn = math.sqrt((count + math.log(80)) / (2 * 10**6))
    data = 2 * math.sqrt(6 * math.log(1 + 10**5) / 10**5) + math.sqrt(math.log(80) / (2 * 10**5))
    assert ud.bounds.deviation(10**6, about="population", **CLASS) == pytest.approx(drawn + data)
    assert ud.bounds.excess_risk(10**6, **CLASS) == pytest.approx(2 * (drawn + data))
    finite = ud.bounds.deviation(
        None, kernel_range=(0, 2), about="population", sizes=[100], degrees=[2], n_kernels=5
    )
    assert finite == pytest.approx(2 * math.sqrt(math.log(200) / 100))


@pytest.mark.parametrize("about", ["complete", "population"])
def test_tuples_needed_inverts_the_deviation(about):
    needed = ud.bounds.tuples_needed(0.1, about=about, **CLASS)
    assert ud.bounds.deviation(needed, about=about, **CLASS) <= 0.1
    assert ud.bounds.deviation(needed - 1, about=about, **CLASS) > 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({**CLASS, "about": "population"}, "no number of tuples suffices"),
        ({"kernel_range": (0, 1), "about": "population"}, "needs sizes and degrees"),
        ({"kernel_range": (0, 1), "vc_dimension": 2}, "sizes and degrees"),
        ({"kernel_range": (0, math.inf)}, "width of kernel_range"),
        ({"kernel_range": (0, 1), "delta": 5}, "below 1"),
        ({**CLASS, "n_kernels": 2}, "not both"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        ud.bounds.tuples_needed(0.01, **options)
