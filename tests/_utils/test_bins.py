import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ustat_dask._utils import prefix_sums
from ustat_dask._utils.bins import Bins, edges_of_equal_mass

KEYS = st.lists(st.integers(0, 2**64 - 1) | st.integers(2**63 - 9, 2**63 + 9), max_size=60)


@settings(max_examples=100)
@given(KEYS, KEYS, st.sampled_from(["u4", "u8"]))
def test_a_bin_is_the_number_of_edges_up_to_a_key(edges, keys, dtype):
    edges, keys = (np.array(own, "u8").astype(dtype) for own in (edges, keys + edges))
    edges = np.unique(edges)
    assert (Bins.of(edges).of_keys(keys) == np.searchsorted(edges, keys, "right")).all()


def test_bins_hold_equal_masses_and_a_heavy_key_alone():
    keys = np.append(np.arange(9000), [77] * 1000).astype("u8")
    bins = Bins.of(edges_of_equal_mass(keys, 100))
    masses = np.bincount(bins.of_keys(keys))
    assert bins.points[masses.argmax()] and np.sort(masses)[-2] <= 100


def test_prefix_sums_agree_with_a_loop():
    rng, levels = np.random.default_rng(0), 700
    tree, masses = np.zeros(prefix_sums.room_for(levels)), np.zeros(levels)
    for level, asked in rng.integers(levels, size=(200, 2)).tolist():
        prefix_sums.add(tree, levels, level, 1.5)
        masses[level] += 1.5
        found = prefix_sums.below(tree, tree, levels, asked)
        assert found == (masses[:asked].sum(), masses[: asked + 1].sum())
