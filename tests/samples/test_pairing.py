"""Rows keep their pairing, whatever lazy work made them; input that changes is an error."""

import itertools
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from helpers import chunked, key_ranges_of, long_except, quiet, small_memory
from sklearn.metrics import roc_auc_score

import ustat_dask as ud
from ustat_dask.engine.fingerprints import fingerprint

RNG = np.random.default_rng(0)
N = 3000
TABLE = pd.DataFrame({"id": RNG.permutation(N), "y": RNG.random(N) < 0.5, "tie": np.arange(N) % 9})
TABLE["s"] = 1.5 * TABLE.y + RNG.normal(size=N)
TABLE["other"] = TABLE.s + RNG.normal(size=N)
TABLE["w"] = RNG.uniform(size=N) + TABLE.y * (TABLE.s > 1)
AUC = roc_auc_score(TABLE.y, TABLE.s)
LABELS = TABLE[["id", "y", "tie"]]
SCORES = TABLE[["id", "s", "other", "w"]].sample(frac=1, random_state=0).reset_index(drop=True)


def merged(**options):
    return dd.from_pandas(LABELS, 5).merge(dd.from_pandas(SCORES, 4), on="id", **options)


def merged_files(folder):
    """Dask joins small Parquet parts by how many of their columns are read."""
    dd.from_pandas(LABELS, 6).to_parquet(folder / "labels")
    dd.from_pandas(SCORES.assign(a=1.0, b=2.0), 9).to_parquet(folder / "scores")
    return dd.read_parquet(folder / "labels").merge(dd.read_parquet(folder / "scores"), on="id")


FRAMES = {
    "merge": lambda _: merged(),
    "merge on disk": lambda _: merged(shuffle_method="disk"),
    "merge by tasks": lambda _: merged(shuffle_method="tasks"),
    "merge of files": merged_files,
    "set_index": lambda _: dd.from_pandas(TABLE, 5).set_index("tie"),
    "sort_values": lambda _: dd.from_pandas(TABLE, 5).sort_values("tie"),
    "shuffle": lambda _: dd.from_pandas(TABLE, 5).shuffle("tie", ignore_index=True),
    "drop_duplicates": lambda _: dd.from_pandas(pd.concat([TABLE] * 2), 5).drop_duplicates(),
}


@pytest.mark.parametrize("making", long_except(FRAMES, "merge", "merge of files", "sort_values"))
def test_columns_of_a_shuffled_frame(making, tmp_path):
    t = FRAMES[making](tmp_path)
    assert ud.auc(t.y, t.s).estimate == pytest.approx(AUC)
    with key_ranges_of(3):
        assert ud.auc(t.y, 2 * t.s + 1).estimate == pytest.approx(AUC)


def test_every_function_on_a_merged_frame():
    t, whole = merged(), TABLE
    calls = [
        lambda t: ud.auc(t.y, t.s, baseline=t.other, sample_weight=t.w),
        lambda t: ud.vus(t.tie % 2 + t.y, t.s),
        lambda t: ud.kendall_tau(t.s, t.other),
        lambda t: ud.concordance(t.w, risk=t.s, event=t.y),
        lambda t: ud.ustat("auc", *ud.split(t.s, t.y), weights=[t.w, t.w]),
        lambda t: ud.ustat("scatter", (t[["s", "other"]], t.y)),
        lambda t: ud.exposure.Exposure(t, {"Hg": {"w": 2.0}}, foods=["w"], weights=t.s**2).mean(),
    ]
    for call in calls:
        assert call(t).estimate == pytest.approx(call(whole).estimate, rel=1e-10)
    options = {"kernel": "auc", "n_tuples": 40_000, "rng": 0}
    chosen = ud.learn.select({"s": t.s}, *ud.split(t[["other"]], t.y), **options)
    assert chosen.results["s"].estimate == pytest.approx(AUC, abs=0.01)
    found = ud.gossip.simulate("auc", *ud.split(t.s, t.y), graph=nx.complete_graph(4), steps=2000)
    assert found.estimates.values == pytest.approx(AUC, abs=0.02)


def test_estimators_on_a_merged_frame():
    t = merged()
    X = t[["s", "id"]]
    ranker = ud.learn.KPartiteRanker(random_state=0).fit(X, t.y)
    assert ranker.score(X, t.y) == pytest.approx(AUC, abs=0.003)
    streamed = ud.learn.KPartiteRanker(random_state=0).partial_fit(X, t.y)
    assert streamed.score(TABLE[["s", "id"]], TABLE.y) == pytest.approx(AUC, abs=0.003)
    metric = ud.learn.MetricLearner(n_components=1, random_state=0).fit(X, t.y)
    mapped = metric.transform(TABLE[["s", "id"]])[:, 0]
    assert abs(np.corrcoef(mapped, TABLE.s)[0, 1]) > 0.95


@pytest.mark.parametrize("lengths", [None, True])
def test_columns_turned_into_arrays_one_by_one(lengths):
    t = merged()
    y, s = t.y.to_dask_array(lengths), t.s.to_dask_array(lengths)
    assert ud.auc(y, s).estimate == pytest.approx(AUC)
    assert ud.auc(t.y, s).estimate == pytest.approx(AUC)


def test_a_seed_replays_on_a_merged_frame():
    runs = {ud.ustat("gini", merged().s, n_tuples=500, rng=0).estimate for _ in range(3)}
    assert len(runs) == 1


def test_a_merged_frame_on_a_cluster(client):
    with dask.config.set(scheduler="sync"):
        t = merged()
        parts = ud.split(t.s, t.y)
    assert ud.auc(t.y, t.s).estimate == pytest.approx(AUC)
    assert ud.ustat("auc", *parts).estimate == pytest.approx(AUC)


def test_a_column_that_was_computed_apart():
    t = merged()
    for labels in t.y.compute(), t.y.compute().to_numpy(), t.y.persist():
        with pytest.raises(ValueError, match="no fixed order.*cannot be paired.*persist"):
            ud.auc(labels, t.s)
    in_order = dd.from_pandas(TABLE, 5).set_index("id")
    assert ud.auc(TABLE.sort_values("id").y.to_numpy(), in_order.s).estimate == pytest.approx(AUC)


MADE = []


def costly(part):
    MADE.append(int(part.index[0]))
    return part.assign(s=part.s + 1)


def test_the_making_runs_once_a_pass():
    t = dd.from_pandas(TABLE, 4).map_partitions(costly, meta=TABLE[:0])
    MADE.clear()
    found = ud.auc(t.y, t.s, baseline=t.other)
    assert found.estimate == pytest.approx(AUC - roc_auc_score(TABLE.y, TABLE.other))
    assert list(Counter(MADE).values()) == [3] * 4  # to count rows, to count labels, and to rank


def unseeded(shape=(400,)):
    def draw(block):
        return np.random.default_rng().normal(size=block.shape)

    return da.zeros(shape, chunks=(100, *shape[1:])).map_blocks(draw, dtype=float)


def test_fields_share_one_computation_of_their_ancestors():
    u, z = unseeded(), unseeded((400, 1))
    with quiet():
        assert ud.kendall_tau(u, u).estimate == 1
        assert ud.kendall_tau(z[:, 0], -z[:, 0].rechunk(150)).estimate == -1
        field = xr.DataArray(unseeded((400, 3)), dims=("time", "place"))
        grid = ud.kendall_tau(field, field + 1, dim="time", preserve_dims="place")
    assert grid.estimate.values.tolist() == [1, 1, 1]


def changing_calls():
    z = unseeded((400, 2))
    frame = dd.from_pandas(TABLE, 3).map_partitions(lambda p: p.sample(frac=1), meta=TABLE[:0])
    yield lambda: ud.auc(z[:, 0] > 0, z[:, 1])
    yield lambda: ud.kendall_tau(frame.s, frame.other)
    yield lambda: ud.ustat("distance", z, design="balanced")
    field = xr.DataArray(z, dims=("time", "place"))
    yield lambda: ud.auc(field > 0, field, dim="time", preserve_dims="place")


def assert_changes_are_noticed():
    for call in changing_calls():
        with pytest.raises(ValueError, match="changed during the run.*persist"):
            call()


def test_input_that_changes_between_passes():
    assert_changes_are_noticed()
    z = unseeded((400, 2))
    with pytest.raises(ValueError, match="changed during the run"), small_memory(1024):
        ud.learn.KPartiteRanker().fit(z, np.arange(400) % 2)
    z = z.persist()
    assert ud.auc(z[:, 0] > 0, z[:, 1]).estimate == pytest.approx(
        roc_auc_score(z[:, 0] > 0, z[:, 1])
    )


def test_input_that_changes_on_a_cluster(client):
    assert_changes_are_noticed()


def test_input_that_changes_in_local_processes():
    # Any scheduler that may use processes takes the same way; threads spare the test their start.
    with ThreadPoolExecutor(2) as pool, dask.config.set(scheduler=pool):
        assert_changes_are_noticed()


def test_a_store_rewritten_between_passes(tmp_path):
    array = zarr.create_array(tmp_path, data=TABLE.s.to_numpy(), chunks=(1000,))
    parts = ud.split(ud.open(tmp_path), TABLE.y.to_numpy())
    assert ud.ustat("auc", *parts).estimate == pytest.approx(AUC)
    array[1500] = 7
    with pytest.raises(ValueError, match="its chunk 1 came out differently"):
        ud.ustat("auc", *parts)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rounding_is_no_change(dtype):
    values = RNG.normal(size=(5000, 4)).astype(dtype)
    values[3, 1] = np.nan
    first = fingerprint(values)
    assert first.matches(fingerprint(np.nextafter(values, np.inf)))
    assert first.matches(fingerprint(np.asfortranarray(values)))
    swapped = values[[1, 0, *range(2, 5000)]]
    for other in swapped, values + 0.01, np.nan_to_num(values), values[:-1]:
        assert not first.matches(fingerprint(other))


@pytest.mark.parametrize(
    "make",
    [
        np.array,
        lambda v: np.array(v).astype(str).astype(object),
        lambda v: np.array(v, "M8[D]"),
        lambda v: np.ma.masked_equal(v, 1),
        lambda v: pd.Series(v, dtype="Float64"),
        lambda v: pd.Series(v).astype(str).astype("category"),
        lambda v: pd.DataFrame({"a": v, "b": 0.5}),
    ],
)
def test_a_fingerprint_tells_every_order_apart(make):
    prints = [fingerprint(make(list(order))) for order in itertools.permutations([1, 2, 3])]
    matches = [[one.matches(other) for other in prints] for one in prints]
    assert np.array_equal(matches, np.eye(6))


def test_a_shared_ancestor_is_not_held_between_tasks():
    """Features and labels cut from one array are read inside the tiles that use them."""
    both = chunked(np.c_[TABLE.s, TABLE.tie][:600], 100).map_blocks(np.copy)
    held = []
    count = dask.callbacks.Callback(
        posttask=lambda key, result, *_: held.append(getattr(result, "shape", None))
    )
    with small_memory(2000), count:
        tau = ud.ustat(sign_product, (both[:, 0], both[:, 1]), design="complete")
    expected = ud.kendall_tau(TABLE.s[:600], TABLE.tie[:600], variant="a").estimate
    assert tau.estimate == pytest.approx(expected)
    assert (100, 2) not in held


@ud.kernel(degrees=2, symmetric=True)
def sign_product(a, b):
    return np.sign(a[0] - b[0]) * np.sign(a[1] - b[1])


def test_columns_that_dask_fails_to_optimise_together():
    t = merged().astype({"tie": str}).categorize("tie")
    assert ud.auc(t.y, t.s).estimate == pytest.approx(AUC)
    expected = ud.auc("y", "s", data=t.compute(), groupby="tie").estimate
    found = ud.auc(t.y, t.s, groupby=t.tie).estimate
    np.testing.assert_allclose(found.sortby("tie"), expected.sortby("tie"))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Dask joins these parts in different ways for different columns."""
    folder = tmp_path_factory.mktemp("files")
    labels, scores = LABELS.assign(a=1.0), SCORES.assign(b=2.0)
    for name, table, parts in ("l", labels, 6), ("s", scores, 9), ("l1", labels, 1):
        dd.from_pandas(table, parts).to_parquet(folder / name)
    dd.from_pandas(scores, 1).to_parquet(folder / "s1")
    dd.from_pandas(TABLE, 9).to_parquet(folder / "t")
    return lambda name: dd.read_parquet(folder / name)


FROM_FILES = {
    "merge": lambda read: read("l").merge(read("s"), on="id"),
    "by tasks": lambda read: read("l").merge(read("s"), on="id", shuffle_method="tasks"),
    "broadcast": lambda read: read("l").merge(read("s"), on="id", broadcast=True),
    "outer": lambda read: read("l").merge(read("s1"), on="id", how="outer"),
    "small left": lambda read: read("l1").merge(read("s"), on="id"),
    "small right": lambda read: read("l").merge(read("s1"), on="id"),
    "shuffle": lambda read: read("t").shuffle("id"),
    "sort with ties": lambda read: read("t").sort_values("tie"),
}


def assert_right_or_refused(t):
    score = t.s + 0 * (t.other + t.w)  # more columns, so other partitions
    assert ud.auc(t.y, score).estimate == pytest.approx(AUC)
    for labels in t.y.values, t.y.compute().to_numpy():
        for scores in score, score.values:
            try:
                assert ud.auc(labels, scores).estimate == pytest.approx(AUC)
            except ValueError as error:
                assert "persist()" in str(error)
    t = t.persist()
    assert ud.auc(t.y.values, t.s.values).estimate == pytest.approx(AUC)


@pytest.mark.parametrize("making", long_except(FROM_FILES, "merge"))
def test_columns_of_files_taken_one_by_one(making, files):
    assert_right_or_refused(FROM_FILES[making](files))


@pytest.mark.long
@pytest.mark.parametrize("making", ["merge", "sort with ties"])
def test_columns_of_files_taken_one_by_one_on_a_cluster(making, files, client):
    assert_right_or_refused(FROM_FILES[making](files))


def test_files_whose_order_is_kept_pair_with_any_array(files):
    for t in files("t"), FROM_FILES["small right"](files), files("t").sort_values("id"):
        assert ud.auc(t.y.compute().to_numpy(), t.s).estimate == pytest.approx(AUC)
