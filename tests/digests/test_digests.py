"""Digests against scikit-learn and the exact calls on all their rows."""

from pathlib import Path
from unittest.mock import Mock

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics

import ustat_dask as ud
from ustat_dask.inference import saving

MODELS = ["old", "new"]


def day(seed, rows=20_000, users=500):
    """The same users come every day, and the models rank some of them better."""
    rng, skill = np.random.default_rng(seed), np.random.default_rng(0).normal(1, 0.5, users)
    user, y = rng.integers(users, size=rows), rng.random(rows) < 0.3
    old = rng.normal(y * skill[user])
    table = {"y": y, "old": old, "new": old + rng.normal(0.3 * y, 0.5), "user": user}
    table |= {"w": rng.lognormal(size=rows), "town": rng.choice(["Lyon", "Nice"], rows)}
    return pd.DataFrame(table)


def digest(table, models=MODELS, **options):
    return ud.digest("y", models, data=table, rng=0, **options)


@pytest.mark.parametrize("weight", [None, "w"])
def test_few_distinct_scores_are_exact(weight):
    days = [day(seed).round({"old": 1, "new": 0}) for seed in range(3)]
    merged, t = ud.Digest.merge(digest(d, sample_weight=weight) for d in days), pd.concat(days)
    for name in MODELS:
        given = {"y_true": t.y, "y_score": t[name], "sample_weight": weight and t.w}
        for ours, peer in (
            (merged.auc(), metrics.roc_auc_score(**given)),
            (merged.auc(max_fpr=0.2), metrics.roc_auc_score(**given, max_fpr=0.2)),
            (merged.average_precision(), metrics.average_precision_score(**given)),
        ):
            assert ours.estimate.sel(model=name) == pytest.approx(peer, abs=1e-9)
        height = np.interp(0.1, *metrics.roc_curve(**given)[:2])
        assert merged.roc_curve(0.1, models=name).tpr.item() == pytest.approx(height)


@pytest.fixture(scope="module")
def month():
    days = [day(seed) for seed in range(30)]
    return days, pd.concat(days, ignore_index=True)


@pytest.mark.parametrize("cluster", [None, "user"])
@pytest.mark.parametrize("one_by_one", [False, True])
def test_thirty_days_are_as_good_as_their_rows(month, cluster, one_by_one):
    digests, rows = [digest(own, cluster=cluster) for own in month[0]], month[1]
    merged = ud.Digest.merge(digests[:1] if one_by_one else digests)
    for own in digests[1:] if one_by_one else ():
        merged = ud.Digest.merge([own, merged])
    exact = {"data": rows, "cluster": cluster}
    for ours, theirs in (
        (merged.auc(), ud.auc("y", MODELS, **exact)),
        (merged.auc(baseline="old"), ud.auc("y", "new", baseline="old", **exact)),
        (merged.auc().pairwise(), ud.auc("y", MODELS, **exact).pairwise()),
        (merged.average_precision(), ud.average_precision("y", MODELS, **exact)),
    ):
        error = np.ravel(theirs.standard_error)
        assert (abs(np.ravel(ours.estimate) - np.ravel(theirs.estimate)) < 0.25 * error).all()
        np.testing.assert_allclose(np.ravel(ours.standard_error), error, rtol=0.15)
    assert merged.auc().sizes == ((~rows.y).sum(), rows.y.sum())
    for name, height in ("roc_curve", "tpr"), ("pr_curve", "precision"):
        ours, theirs = (
            getattr(merged, name)([0.05, 0.5]),
            getattr(ud, name)("y", MODELS, [0.05, 0.5], **exact),
        )
        assert (abs(ours[height] - theirs[height]) < theirs.standard_error).all()
        np.testing.assert_allclose(ours.standard_error, theirs.standard_error, rtol=0.25)
        assert ours.positives == theirs.positives


@pytest.mark.long
@pytest.mark.parametrize("users", [None, 400])
def test_the_intervals_of_thirty_days_cover(users):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        skill, days = rng.normal(1, 0.5, users or 1), []
        for _ in range(30):
            y, user = rng.random(2000) < 0.3, rng.integers(users or 1, size=2000)
            score = rng.normal(y * (skill[user] if users else rng.normal(1, 0.5, 2000)))
            days.append(ud.digest(y, score, cluster=user if users else None, rng=0))
        low, high = ud.Digest.merge(days).auc().confidence_interval()
        covered.append(low <= special.ndtr(2.25**-0.5) <= high)
    assert 0.93 <= np.mean(covered) <= 0.97, np.mean(covered)


def test_any_order_gives_the_same_bits_and_many_merge_in_a_tree():
    digests = [digest(day(seed, 3000)) for seed in range(70)]
    one, other = (ud.Digest.merge(own).auc().estimate for own in (digests[:30], digests[29::-1]))
    assert (one == other).all()
    found = ud.Digest.merge(digests).auc()
    exact = ud.auc(
        "y", MODELS, data=pd.concat([day(s, 3000) for s in range(70)], ignore_index=True)
    )
    assert found.sizes == exact.sizes
    assert (abs(found.estimate - exact.estimate) < 0.25 * exact.standard_error).all()


def test_groups_that_come_and_go(tmp_path):
    days = [
        day(seed, 2000).assign(day=pd.Timestamp(2026, 1, 1 + seed, tz="CET")) for seed in (2, 1)
    ]
    days[0] = days[0][days[0].town == "Nice"]
    for number, own in enumerate(days):
        digest(own, groupby=["town", "day"]).save(tmp_path / f"{number}.digest")
    merged, rows = ud.Digest.merge(tmp_path.iterdir()), pd.concat(days, ignore_index=True)
    for keys in None, "day", []:
        exact = ud.auc(
            "y", MODELS, data=rows, groupby=["town", "day"] if keys is None else keys or None
        )
        ours, theirs = (
            own.to_frame()[["estimate", "n", "positives"]]
            for own in (merged.auc(groupby=keys), exact)
        )
        pd.testing.assert_frame_equal(ours, theirs, check_index_type=False)
    assert merged.pr_curve(0.5).n.values.tolist() == rows.groupby(["town", "day"]).size().tolist()


def test_chunks_files_and_gaps(tmp_path, client):
    rows = day(0, 3000).assign(user=lambda t: "user " + t.user.astype(str))
    rows.loc[:9, "new"] = np.nan
    rows.to_parquet(tmp_path / "day.parquet", row_group_size=500)
    with pytest.raises(ValueError, match="new"):
        digest(rows)
    each = [
        digest(own, cluster="user", nan_policy="omit").auc()
        for own in (rows, dd.from_pandas(rows, 4), tmp_path / "day.parquet")
    ]
    for found in each:
        np.testing.assert_allclose(found.standard_error, each[0].standard_error)
        assert "10 rows" in str(found) and found.counts["n"] == 2990


def test_a_quiet_day_has_one_class():
    quiet, busy = (
        ud.digest(y, s, pos_label="ill") for y, s in ((["ill"], [2]), (["well", "ill"], [3, 4]))
    )
    with pytest.raises(ValueError, match="no negative row"):
        quiet.auc()
    with pytest.warns(UserWarning):
        assert ud.Digest.merge([quiet, busy]).auc().estimate == 0.5
    with pytest.raises(ValueError, match="classes"):
        ud.Digest.merge([quiet, busy, ud.digest(["dead", "ill"], [3, 4], pos_label="ill")])


def test_a_rare_flag_is_no_discovery():
    y, flag = np.arange(5000) < 250, np.arange(5000) >= 4980
    assert ud.digest(y, flag).auc().test(0.5).pvalue > 0.9 * ud.auc(y, flag).test(0.5).pvalue > 0.2


def test_models_merge_by_name_and_equal_ones_do_not_differ():
    rows = day(0, 100_000).assign(new=lambda t: t.old)
    assert digest(rows).auc(baseline="old").estimate == pytest.approx(0, abs=1e-12)
    days = [day(seed, 500) for seed in (1, 2)]
    merged = ud.Digest.merge([digest(days[0]), digest(days[1], MODELS[::-1])])
    assert merged.auc(models="new").estimate == pytest.approx(
        metrics.roc_auc_score(*pd.concat(days)[["y", "new"]].values.T.astype(float))
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["old", "w"]}, "models differ"),
        ({"pos_label": False}, "classes"),
        ({"groupby": "town"}, "groups differ"),
        ({"cluster": "town"}, "clusters differ"),
        ({"cluster": None}, "clusters differ"),
        ({"sample_weight": "w"}, "weights differ"),
    ],
)
def test_other_columns_do_not_merge(options, message):
    other = digest(day(1, 50), **{"cluster": "user"} | options)
    with pytest.raises(ValueError, match=message):
        ud.Digest.merge([digest(day(0, 50), cluster="user"), other])


def test_ids_that_became_text_do_not_merge():
    days = day(0, 50), day(1, 50).astype({"user": str})
    with pytest.raises(ValueError, match=r"numbers.*text"):
        ud.Digest.merge(digest(own, cluster="user") for own in days)


def test_a_day_cannot_count_twice():
    one, two = digest(day(0, 50)), digest(day(1, 50))
    again = ud.digest("y", MODELS, data=dd.from_pandas(day(0, 50), 3), rng=7)
    for given in [one, one], [ud.Digest.merge([one, two]), two], [one, again]:
        with pytest.raises(ValueError, match="count twice"):
            ud.Digest.merge(given)


def test_limits_and_wrong_names():
    with pytest.raises(ValueError, match="1,024 groups"):
        digest(day(0, 5000, 5000), groupby="user")
    with pytest.raises(ValueError, match="crossed"):
        digest(day(0, 50), cluster=ud.crossed("user", "town"))
    with pytest.raises(ValueError, match="'old', 'new'"):
        digest(day(0, 50)).auc(baseline="older")
    with pytest.raises(ValueError, match="no digest"):
        ud.Digest.merge([])


def test_a_file_holds_no_id_and_damage_is_noticed(tmp_path, monkeypatch):
    rows, path = day(0, 2000).assign(user=lambda t: "patient-" + t.user.astype(str)), tmp_path / "d"
    digest(rows, cluster="user").save(path)
    whole = path.read_bytes()
    assert b"patient" not in whole
    flipped = whole[:30_000] + bytes([whole[30_000] ^ 1]) + whole[30_001:]
    for damaged in b"", whole[: len(whole) // 2], flipped:
        (tmp_path / "damaged").write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            ud.Digest.merge([tmp_path / "damaged"])
    with monkeypatch.context() as full, pytest.raises(OSError, match="full"):
        full.setattr(np, "savez", Mock(side_effect=OSError("full")))
        digest(day(1, 50)).save(path)
    assert path.read_bytes() == whole
    monkeypatch.setattr(saving, "FORMAT_VERSION", 0)
    with pytest.raises(ValueError, match="format version 1"):
        ud.Digest.load(path)


def stored_rows(first):
    numbers = np.arange(first, first + 300)
    rows = {"y": numbers % 3 == 0, "old": numbers * 7 % 11, "new": numbers * 5 % 13 - numbers % 3}
    rows |= {
        "user": [f"u{own}" for own in numbers % 20],
        "town": np.where(numbers % 7, "Lyon", "Nice"),
    }
    return pd.DataFrame(rows)


def test_a_digest_of_format_1_merges_with_a_new_one():
    """Its users must fall in the buckets, and its towns in the groups, that they fall in today."""
    options = {"cluster": "user", "groupby": "town"}
    old, new = Path(__file__).with_name("format-1.digest"), digest(stored_rows(300), **options)
    found = ud.Digest.merge([old, new]).auc()
    rows = pd.concat([stored_rows(0), stored_rows(300)], ignore_index=True)
    np.testing.assert_allclose(found.estimate, ud.auc("y", MODELS, data=rows, **options).estimate)
    np.testing.assert_allclose(found.standard_error, digest(rows, **options).auc().standard_error)
    with pytest.raises(ValueError, match="count twice"):
        ud.Digest.merge([old, digest(stored_rows(0), **options)])
