"""`drift`, and the two-sample test by landmarks."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import chunked, small_memory
from scipy import signal, stats

import ustat_dask as ud
from ustat_dask.cli import main


def table(seed, n):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "price": rng.lognormal(size=n),
            "count": rng.poisson(1, n),
            "town": rng.choice(["a", "b", "c", None], n, p=[0.6, 0.3, 0.08, 0.02]),
            "paid": rng.random(n) < 0.1,
            "day": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(99, size=n), "D"),
            "vector": list(rng.normal(size=(n, 3))),
        }
    )


def test_every_kind_of_column_counts():
    before, after = table(0, 4000), table(1, 3000)
    assert (ud.drift(after, before).pvalue_adjusted > 0.05).all()
    after.price *= 1.3
    after.loc[:59, "town"] = "new"
    after["count"] = after["count"].mask(after.index < 90)
    after["vector"] = [own + np.array([0, 0.3, 0]) for own in after.vector]
    found = ud.drift(after, before)
    assert list(found.index[found.pvalue_adjusted < 1e-4]) == ["price", "count", "town", "vector"]
    distance = stats.ks_2samp(after.price, before.price).statistic
    assert found.effect["price"] == pytest.approx(distance, abs=0.01)
    assert (found.missing["count"], found.effect["count"]) == pytest.approx((0.03, 0.03))
    paid = [[own.paid.sum(), (~own.paid).sum()] for own in (after, before)]
    tails = [stats.fisher_exact(paid, side).pvalue for side in ("less", "greater")]
    assert found.pvalue["paid"] == pytest.approx(min(2 * min(tails), 1))
    assert ud.plot.drift(found).get_yticklabels()[0].get_text() == "price"


def test_groups_of_a_lazy_table_and_of_files(client, tmp_path, capsys):
    frame = table(0, 3000).drop(columns="vector").assign(week=np.arange(3000) // 1000)
    frame.loc[2000:, "price"] += 1
    found = ud.drift(frame, 0, groupby="week")
    assert list(found.index[found.pvalue_adjusted < 0.01]) == [(2, "price")]
    with small_memory(2**14):
        pd.testing.assert_frame_equal(ud.drift(dd.from_pandas(frame, 4), 0, groupby="week"), found)
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    assert main(f"drift {path} --groupby week --reference 0 --json".split()) == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    np.testing.assert_allclose([row["pvalue"] for row in rows], found.pvalue)
    frame[:1000].to_parquet(first := tmp_path / "first.parquet")
    assert main(f"drift {path} {first} --groupby week --output {tmp_path}/out.csv".split()) == 0
    assert "p-value (holm)" in capsys.readouterr().out
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").missing[5:], found.missing)
    both = ud.drift(frame, (0, True), ["week", "paid"], ["price"])
    assert both.n.sum() == 3000 - frame.paid[:1000].sum() and both.index.names[1] == "paid"


@pytest.mark.parametrize("option", [None, "cluster", "serial"])
def test_drift_holds_its_level(option):
    rng, n, rejected = np.random.default_rng(0), 3000, []
    for _ in range(10):
        noise = rng.normal(size=(n, 20))
        if option == "cluster":
            noise += rng.normal(size=(n // 10, 20)).repeat(10, axis=0)
        if option == "serial":
            noise = signal.lfilter([1], [1, -0.7], noise, axis=0)
        frame = pd.DataFrame(noise).add_prefix("x")
        frame[frame.columns[10:]] = frame[frame.columns[10:]].round().astype("category")
        frame = frame.assign(part=np.arange(n) >= 1000)
        given = {"cluster": {"cluster": np.arange(n) // 10}, "serial": {"serial": True}}
        rejected += list(ud.drift(frame, False, "part", **given.get(option, {})).pvalue < 0.05)
    assert 0.015 <= np.mean(rejected) < 0.1


def test_it_finds_the_cancellations_of_february(data):
    path = data / "tables" / "flights.csv.gz"
    flights = pd.read_csv(path, usecols=["month", "dep_time", "distance"])
    found = ud.drift(flights, 1, groupby="month").loc[2]
    assert found.missing["dep_time"] == pytest.approx(1261 / 24951)
    assert found.pvalue_adjusted["dep_time"] < 1e-50 and found.pvalue_adjusted["distance"] > 0.5


def test_notes_tell_what_an_effect_leaves_out():
    x = np.arange(5000.0)
    after = {"id": np.char.add("a", x.astype(str)), "x": np.where(x % 10, x, np.nan)}
    notes = ud.drift(after, {"id": x.astype(str), "x": x}).note
    assert notes["id"].startswith("many categories") and "the share missing" in notes["x"]


def test_bad_input_to_drift():
    frame = pd.DataFrame({"a": np.arange(40.0), "b": 1, "c": np.nan, "g": np.arange(40) % 2})
    found = ud.drift(frame, frame.assign(c=1.0))
    assert found.note.tolist() == ["", "constant", "no values", ""]
    assert np.isnan(found.pvalue["b"]) and found.effect["c"] == 1
    for arguments, message in [
        (({"z": [1, 2]},), "share none of the columns"),
        ((frame, None, ["a", "z"]), "neither data nor the reference has a column 'z'"),
        ((7, "g"), "7 is not one of the groups"),
        ((0,), "a group's label needs groupby"),
        ((1, "b"), "at least one other group"),
    ]:
        with pytest.raises(ValueError, match=message):
            ud.drift(frame, *arguments)


@pytest.mark.parametrize("kernel", ["energy", "mmd"])
def test_with_every_row_a_landmark_the_statistic_is_exact(kernel):
    X = np.random.default_rng(0).normal(size=(60, 4))
    found = ud.two_sample_test(X[:20] + 2, X[20:], kernel=kernel, rng=0)
    assert found.statistic == pytest.approx(ud.ustat(kernel, X[:20] + 2, X[20:]).estimate, rel=1e-4)
    assert (found.method, found.sizes) == ("landmarks", (20, 40)) and found.pvalue < 1e-6


def test_the_landmarks_use_every_row_of_sorted_stores(client):
    x, y = np.sort(np.random.default_rng(0).normal(size=(2, 100_000)))
    with small_memory(2**17):
        shifted, same = (
            ud.two_sample_test(chunked(x, 8000), chunked(y + by, 8000), rng=0) for by in (0.04, 0)
        )
    assert shifted.pvalue < 1e-6 < 0.01 < same.pvalue and shifted.n_resamples == 0


def test_rare_values_count():
    x, y = np.zeros((2, 200_000))
    x[:5], y[:60] = 1, 1
    assert max(ud.two_sample_test(x, y, rng=seed).pvalue for seed in range(5)) < 1e-6


@pytest.mark.parametrize("case", ["unequal", "cluster", "serial"])
def test_the_landmarks_hold_their_level(case):
    rng, rejected, ids = np.random.default_rng(0), [], np.arange(600) // 6
    for seed in range(200):
        x, y, options = rng.lognormal(size=100), rng.lognormal(size=5000), {}
        if case == "cluster":
            x, y = rng.normal(size=(2, 100))[:, ids] + rng.normal(size=(2, 600))
            options = {"cluster": [ids, ids + 100]}
        if case == "serial":
            x, y = signal.lfilter([1], [1, -0.6], rng.normal(size=(2, 1000)))
            options = {"serial": True}
        rejected.append(ud.two_sample_test(x, y, rng=seed, **options).pvalue < 0.05)
    assert 0.015 <= np.mean(rejected) < 0.095


def test_which_test_is_taken(tmp_path, capsys):
    x, y = np.random.default_rng(0).normal(size=(2, 300, 300))
    assert ud.two_sample_test(x, y, rng=0).method == "cyclic"
    x, y = x[:, 0], y[:, 0]
    assert ud.two_sample_test(x, y, n_tuples=900, rng=0).method == "cyclic"
    with pytest.raises(ValueError, match="needs independent rows"):
        ud.two_sample_test(x, y, n_tuples=900, serial=True)
    pd.DataFrame({"v": [*x, *y], "k": np.arange(600) // 300}).to_csv(
        tmp_path / "t.csv", index=False
    )
    assert main(f"run two_sample_test {tmp_path}/t.csv --by k --seed 0 --json".split()) == 0
    assert json.loads(capsys.readouterr().out)["pvalue"] == ud.two_sample_test(x, y, rng=0).pvalue


@pytest.mark.parametrize(
    ("one", "other", "effect"),
    [
        (np.float32([0.1, 0.2, 0.3] * 40), np.array([0.1, 0.2, 0.3] * 40), 0),
        (["other"] + ["1", "2"] * 50, [1, 2] * 50, 1 / 101),
        ([str(i + 100) for i in np.linspace(0, 1, 5000)], np.linspace(0, 1, 5000), 1),
        (["0.1", "NA"] * 50, np.float32([0.1, np.nan] * 50), 0),
        (pd.Categorical([1, 2] * 50), ["1", "2"] * 50, 0),
        (["t", "N"] * 50, [True, False] * 50, 0),
        (["1 days", "0 days 01:00:00"] * 50, pd.to_timedelta([24, 1] * 50, "h"), 0),
        (["True", "false"] * 50, [True, False] * 50, 0),
        (["2024-01-01", "2024-01-02"] * 50, pd.to_datetime(["2024-01-01", "2024-01-02"] * 50), 0),
    ],
    ids=range(9),
)
def test_a_column_of_two_types(one, other, effect):
    for a, b in (one, other), (other, one):
        assert ud.drift({"x": a}, {"x": b}).effect["x"] == pytest.approx(effect, abs=1e-12)


def test_columns_that_come_and_go():
    before, after = table(0, 200), table(1, 200).drop(columns="paid").assign(new=1)
    for columns in None, ["price", "paid", "new"]:
        found = ud.drift(after, before, groupby=np.arange(200) % 2, columns=columns).loc[1]
        assert set(found.index[found.effect == 1]) == {"paid", "new"}
        assert found.note[["paid", "new"]].tolist() == [
            "only in the reference",
            "not in the reference",
        ]
        assert set(found.index[found.pvalue_adjusted < 1e-3]) == {"paid", "new"}


@pytest.mark.parametrize("options", [{}, {"cluster": "day"}, {"serial": True}])
def test_a_few_wild_values(options):
    rng = np.random.default_rng(0)
    before, after = (
        pd.DataFrame({"x": rng.normal(size=50_000), "day": np.arange(50_000) // 500 + first})
        for first in (0, 100)
    )
    assert ud.drift(after, before, columns=["x"], **options).pvalue["x"] > 0.05
    after.loc[rng.choice(50_000, 150, False), "x"] = -9999
    found = ud.drift(dd.from_pandas(after, 5), before, columns=["x"], **options).loc["x"]
    assert found.outside == pytest.approx(1 - after.x.between(*before.x.agg(["min", "max"])).mean())
    assert found.pvalue_adjusted < 1e-4 and "outside the reference's range" in found.note


def test_the_test_of_the_range_is_exact():
    reference, ranks = np.arange(20.0), np.random.default_rng(0).random((100_000, 30)).argsort()
    inside = (ranks[:, 20:] > ranks[:, :20].min(1)[:, None]) & (
        ranks[:, 20:] < ranks[:, :20].max(1)[:, None]
    )
    found = ud.drift({"x": [-1, -2, 25, *range(5, 12)]}, {"x": reference}).loc["x"]
    assert found.pvalue_outside == pytest.approx(((~inside).sum(axis=1) >= 3).mean(), abs=0.004)
