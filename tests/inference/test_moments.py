from functools import reduce

import numpy as np
import pytest
from helpers import python
from hypothesis import given
from hypothesis import strategies as st

from ustat_dask.inference.moments import Moments
from ustat_dask.inference.tag_sums import TagSums

CUTS = st.lists(st.integers(1, 299), max_size=4, unique=True).map(sorted)


@pytest.mark.parametrize("scale", [1, 1e-120, 1e120])
@given(cuts=CUTS, columns=st.integers(1, 3))
def test_merged_moments_are_those_of_all_rows(scale, cuts, columns):
    rng = np.random.default_rng(columns)
    plain = np.sort(rng.lognormal(size=(300, 2, columns)), axis=0)
    values, direction = scale * (plain + 1e5), rng.normal(size=(2, columns))
    second, fourth = (
        reduce(Moments.merge, (Moments.of(part, order) for part in np.split(values, cuts)))
        for order in (2, 4)
    )
    centred = plain - plain.mean(axis=0)
    for moments in second, fourth:
        assert moments.mean / scale == pytest.approx(plain.mean(axis=0) + 1e5, rel=1e-14)
        assert moments.products / scale**2 == pytest.approx(
            np.einsum("isa,isb->sab", centred, centred)
        )
    s2, s3, s4 = (((centred * direction).sum(axis=2) ** power).sum(axis=0) for power in (2, 3, 4))
    size, root, third, fourth, *_ = fourth.powers(direction)
    assert size == 300
    assert np.array([root / scale, third, fourth]) == pytest.approx(
        np.array([s2**0.5, s3 / s2**1.5, s4 / s2**2])
    )


def test_a_constant_stays_exact():
    values = np.full((7, 1, 1), 0.1)
    moments = Moments.of(values, 4).merge(Moments.of(values[:3], 4))
    assert (moments.mean.item(), moments.powers(np.ones((1, 1))).root.item()) == (0.1, 0)


@pytest.mark.parametrize("distinct", [40, 200])
@given(cuts=CUTS)
def test_folding_commutes_with_merging(distinct, cuts):
    rng = np.random.default_rng(0)
    tags, values = rng.integers(distinct, size=300).astype(np.uint64), rng.normal(size=(300, 2))
    parts = (TagSums.of(*own, 64) for own in zip(np.split(tags, cuts), np.split(values, cuts)))
    merged = reduce(TagSums.merge, parts)
    assert merged.folded == (distinct > 64)
    places = tags % 16 if merged.folded else tags
    assert merged.masses.sum() == 300
    assert merged.sums == pytest.approx(np.array([values[places == t].sum(0) for t in merged.tags]))


@pytest.mark.long
def test_compiled_and_cached_sums_agree_to_the_last_bit(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code = """
import numpy as np
from ustat_dask.inference.moments import Moments
for order in 2, 4:
    for rows in range(1, 3000, 37):
        moments = Moments.of(np.random.default_rng(rows).random((rows, 1, 1)), order)
        print(moments.anchor.tolist(), moments.sums.tolist())
"""
    compiled, cached = (python("-c", code) for _ in range(2))
    assert compiled == cached
