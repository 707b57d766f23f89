"""Keys and ids of awkward types give one answer, wherever their table is held."""

import tempfile
import tracemalloc
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import small_memory
from hypothesis import given, settings
from hypothesis import strategies as st

import ustat_dask as ud
from ustat_dask.io.convert import convert
from ustat_dask.io.tables.text import Spelling
from ustat_dask.samples import keys as key_module
from ustat_dask.samples.tags import id_tags

pytestmark = pytest.mark.filterwarnings("ignore:.*(one cluster|degenerate|at a bound)")

TEXTS = st.one_of(
    st.text(max_size=3), st.sampled_from(["", "NA", "1", "1.0", "a\0", "a", "\x1a", "x" * 5000])
)
WORDS = st.one_of(
    st.text('abé,"; ', min_size=1, max_size=3).map("w{}w".format), st.just("x" * 5000)
)
SECONDS = st.integers(-62_000_000_000, 253_000_000_000)
LONG = [2**53, 2**53 + 1, 2**63 - 1, -(2**63), -1, 0]


def dates(seconds, zone=None):
    times = pd.Series(np.array([np.iinfo("i8").min if s is None else s for s in seconds], "M8[s]"))
    times = times.dt.as_unit("us")
    return times if zone is None else times.dt.tz_localize("UTC").dt.tz_convert(zone)


KINDS = {
    "text": (TEXTS, lambda own: pd.Series(own, dtype="string[pyarrow]"), False),
    "words": (WORDS, lambda own: pd.Series(own, dtype=object), True),
    "categories": (WORDS, lambda own: pd.Series(own, dtype="category"), True),
    "dates": (SECONDS.filter(lambda s: s > -30_000_000_000), dates, True),
    "zones": (st.integers(0, 2 * 10**9), lambda own: dates(own, "Asia/Tokyo"), True),
    "nullable": (st.sampled_from(LONG), lambda own: pd.Series(own, dtype="Int64"), True),
    "unsigned": (
        st.sampled_from([2**64 - 1, 2**64 - 2, 2**63, 1]),
        lambda own: pd.Series(own, dtype="UInt64"),
        True,
    ),
}


def holders(frame, folder, fits_csv):
    frame.to_parquet(folder / "t.parquet", row_group_size=4)
    convert(str(folder / "t.parquet"), str(folder / "t.zarr"), Spelling(), overwrite=False)
    frame.to_csv(folder / "t.csv", index=False) if fits_csv else None
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(frame, 3)
    return [frame, pl.read_parquet(folder / "t.parquet"), lazy, *sorted(folder.iterdir())]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_one_answer_from_every_holder(kind, data):
    values, as_column, fits_csv = KINDS[kind]
    distinct = data.draw(st.lists(values, min_size=2, max_size=4, unique=True))
    gaps = data.draw(st.sampled_from([0, 2]))
    column = as_column(data.draw(st.permutations([*distinct * 3, *[None] * gaps])))
    frame = pd.DataFrame({"k": column, "x": np.random.default_rng(0).normal(size=len(column))})
    groups = defaultdict(list)
    for key, x in zip(frame.dropna().k.astype(object), frame.dropna().x):
        groups[key].append(x)
    expected = {
        key: np.mean([abs(a - b) for a, b in combinations(own, 2)]) for key, own in groups.items()
    }
    numbers = [list(groups).index(key) for key in frame.dropna().k.astype(object)]
    clustered = ud.ustat("gini", frame.dropna().x.to_numpy(), cluster=numbers)
    with tempfile.TemporaryDirectory() as folder:
        for held in holders(frame, Path(folder), fits_csv):
            found = ud.ustat("gini", "x", groupby="k", data=held, nan_policy="omit").to_frame()
            assert dict(zip(found.index, found.estimate)) == pytest.approx(expected), held
            if kind == "zones":
                assert {key.utcoffset() for key in found.index} == {pd.Timedelta(hours=9)}
            found = ud.ustat("gini", "x", cluster="k", data=held, nan_policy="omit")
            assert found.standard_error == pytest.approx(clustered.standard_error), held
            assert found.counts["dropped"] == gaps


def test_integers_past_64_bits(tmp_path):
    ids = [10**30, 10**30 + 1, -(10**30), None] * 2
    frame = pd.DataFrame({"k": pd.Series(ids, dtype=object), "x": np.arange(8.0)})
    frame.to_csv(tmp_path / "t.csv", index=False)
    for held in frame, tmp_path / "t.csv":
        found = ud.ustat("gini", "x", groupby="k", data=held, nan_policy="omit").to_frame()
        assert found.n.to_dict() == dict.fromkeys(ids[:3], 2)


def in_blocks(*blocks):
    lazy = [da.from_array(own.astype(object), -1) for own in blocks]
    return da.concatenate(lazy)


def test_blocks_of_different_types_never_merge_groups():
    x = da.arange(600.0, chunks=300)
    with small_memory(2**12):
        with pytest.raises(TypeError, match="holds numbers and text"):
            ud.ustat("gini", x, groupby=in_blocks(np.full(300, 1), np.full(300, "1")))
        for one, other in (-1, 2**64 - 1), (2**63 - 1, 2**63):
            key = in_blocks(np.full(300, one, "i8"), np.full(300, other, "u8"))
            assert ud.ustat("gini", x, groupby=key).to_frame().n.to_dict() == {one: 300, other: 300}


@pytest.mark.parametrize(
    "ids", [[-1, 2**64 - 1], [(1, 2), (1, "2")], [b"a", b"a\0"], ["a", "a\0"], [1, "1"]]
)
def test_distinct_ids_are_distinct_clusters(ids):
    column = pd.Series([*ids, ids[0], ids[1]], dtype=object)
    assert ud.ustat("gini", [1, 2, 4, 8], cluster=column).counts["clusters"] == 2


def test_equal_ids_have_one_tag_however_they_are_stored():
    texts = ["", "é", "x" * 50, "\U0001f600"]
    stored = [np.array(texts), np.array(texts, object), pd.Series(texts, dtype="string[pyarrow]")]
    first, *others = (id_tags(own, "ids")[0].tolist() for own in stored)
    assert len(set(first)) == 4 and others == [first, first]


def test_keys_that_share_a_tag_stay_apart(monkeypatch):
    real = key_module.salted_tags

    def colliding(piece, name, salts):
        tags, missing = real(piece, name, salts)
        return [own * np.uint64(salt != 0) for own, salt in zip(tags, salts)], missing

    monkeypatch.setattr(key_module, "salted_tags", colliding)
    found = ud.ustat("gini", [1, 2, 4, 8], groupby=list("aabb"))
    assert found.to_frame().estimate.to_dict() == {"a": 1, "b": 4}


@pytest.mark.parametrize("use", ["groupby", "cluster", "drift"])
def test_one_long_text_takes_no_memory_for_the_others(use):
    keys = [f"k{i // 2}" for i in range(2000)]
    x = np.random.default_rng(0).normal(size=2000)

    def call():
        if use == "drift":
            return ud.drift({"k": keys}, {"k": keys[::-1]})
        return ud.ustat("gini", x, **{use: keys}).to_dict()

    call()
    keys[:2] = ["x" * 100_000] * 2
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 2**20  # padded to one width, the distinct keys alone take 400 MB


def test_keys_whose_columns_are_named_by_numbers():
    keys = pd.DataFrame({3: list("aabb"), 7: [1, 1, 2, 2]})
    found = ud.ustat("gini", [1, 2, 4, 8], groupby=keys).to_frame()
    assert found.estimate.to_dict() == {("a", 1): 1, ("b", 2): 4}


def test_labels_of_arrow_types_and_durations():
    views = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(list("aabb"), pa.string_view())))
    assert list(ud.ustat("gini", [1, 2, 4, 8], groupby=views).to_frame().index) == ["a", "b"]
    day = pd.Timestamp("2024-01-01", tz="Asia/Tokyo")
    zoned = pd.Series([day] * 4, dtype=pd.ArrowDtype(pa.timestamp("us", "Asia/Tokyo")))
    assert ud.ustat("gini", [1, 2, 4, 8], groupby=zoned).to_frame().index[0].day == 1
    lags = pd.to_timedelta([30] * 4, "D")
    assert ud.ustat("gini", [1, 2, 4, 8], groupby=lags).to_dict()["coords"] == {
        "group": ["P30DT0H0M0S"]
    }


def test_long_texts_reach_a_kernel_and_a_zoned_time_names_a_class():
    @ud.kernel(degrees=(2,))
    def alike(a, b):
        return 1.0 * (a == b)

    texts = ["x" * 100, "x" * 100, "x" * 101] * 2
    found = ud.ustat(alike, texts, groupby=[0, 0, 0, 1, 1, 1])
    assert found.estimate.values == pytest.approx([1 / 3, 1 / 3])
    days = pd.Series(pd.to_datetime(["2024-01-01", "2024-01-02"] * 2).tz_localize("Japan"))
    assert ud.auc(days, [1, 2, 3, 4], pos_label=days[1]).estimate == 0.75
