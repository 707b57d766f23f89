"""Digests, filters and exit codes, as a daily monitor uses them."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from ustat_dask.cli import main

RNG, ROWS = np.random.default_rng(0), 3000
LOG = pd.DataFrame({"click": RNG.integers(2, size=ROWS), "user": RNG.integers(200, size=ROWS)})
LOG["day"], LOG["town"] = np.arange(ROWS) // 1000, RNG.choice(["Lyon", "Nice"], ROWS)
LOG["old"], LOG["new"] = RNG.normal(np.outer([1, 2], LOG.click))
LOG["age"] = RNG.normal(LOG.day == 2)
COLUMNS = "--by click --score old --score new --cluster user"


@pytest.fixture
def ustat(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    LOG.to_parquet("log", partition_cols=["day"])

    def printed(line, status=0):
        assert main(shlex.split(line)) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in line else out

    for day in range(3):
        printed(f"digest log --where day=={day} {COLUMNS} --groupby town --output {day}.digest")
    return printed


def estimates(found):
    return [row["estimate"] for row in found["rows"]]


def test_days_merge_in_any_way(ustat):
    expected = [roc_auc_score(LOG.click, LOG[name]) for name in ("old", "new")]
    assert estimates(ustat("run auc '*.digest' --pooled --json")) == pytest.approx(expected)
    ustat("digest 0.digest 1.digest --output all.digest")
    ustat("digest all.digest 2.digest --output all.digest")
    found = ustat("run auc all.digest --pooled --baseline old --json")
    assert found["estimate"] == pytest.approx(expected[1] - expected[0])
    found = ustat("run average_precision all.digest --score new --json")
    towns = [average_precision_score(own.click, own.new) for _, own in LOG.groupby("town")]
    assert estimates(found) == pytest.approx(towns)
    found = ustat("run auc all.digest --pooled --score old --max-fpr 0.1 --json")
    assert found["estimate"] == pytest.approx(roc_auc_score(LOG.click, LOG.old, max_fpr=0.1))
    assert "count twice" in ustat("run auc all.digest 1.digest", 1)
    assert "along model" in ustat("run auc all.digest --pairwise")
    assert "along town" in ustat("run auc all.digest --pairwise --along town")


@pytest.mark.parametrize("source", ["0.digest 1.digest 2.digest --pooled", f"log {COLUMNS}"])
def test_curves(ustat, source):
    assert "its fpr" in ustat(f"run roc_curve {source} --fpr 0.1")
    ustat(f"run pr_curve {source} --recall 0.5 --no-adjusted --output pr.csv")
    best = LOG.sort_values("new", ascending=False).click.cumsum().to_numpy()
    half = best[-1] / 2
    expected = half / (half + np.searchsorted(best, half) + 1 - np.ceil(half))
    assert pd.read_csv("pr.csv").precision.iloc[-1] == pytest.approx(expected)


def test_exit_codes(ustat):
    ustat("run auc 0.digest --fail-below 0.7")
    said = ustat("run auc 0.digest --fail-below 0.85 --output table.csv", 3)
    assert "2 of 4" in said and "old" in said and "new" not in said
    assert Path("table.csv").exists()
    ustat("run auc log --by click --score new --baseline old --fail-below -0.01")
    ustat("run auc log --by click --score old --baseline new --fail-below -0.01", 3)
    drift = "drift log --groupby day --reference 0 --value age --value old"
    assert "age" in ustat(f"{drift} --fail-above 0.1", 3)
    ustat(f"{drift} --fail-above 0.9")
    ustat(f"{drift} --where 'day<2' --fail-above 0")


def test_a_day_without_a_click(ustat):
    ustat(f"digest log --where click==0 {COLUMNS} --output none.digest")
    ustat(f"digest log --where click==1 {COLUMNS} --labels 0,1 --output every.digest")
    assert "no positive row" in ustat("run auc none.digest", 1)
    found = ustat("run auc none.digest every.digest --score old --json")
    assert found["estimate"] == pytest.approx(roc_auc_score(LOG.click, LOG.old))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run gini 0.digest", "a digest gives"),
        ("run auc 0.digest --cluster user", "--cluster does not apply to digests"),
        ("run auc 0.digest log", "some sources are digests"),
        ("run auc 9.digest", "9.digest"),
        ("run auc 0.digest --groupby day", "--groupby names 'day'"),
        ("run auc 0.digest --score old --pairwise", "several models"),
        ("run auc log --by click --value old --pooled", "applies to digests"),
        ("run roc_curve 0.digest --fail-below 0.5", "does not apply"),
        (f"digest log {COLUMNS} --output day.csv", "end in .digest"),
        (f"digest log {COLUMNS} --where day==7 --output 7.digest", "no row"),
        (f"digest log {COLUMNS} --output log/7.digest", "would change the source"),
        ("run gini 'log/*/*.parquet' --value old --output log/day=0/x.parquet", "would change"),
        (f"digest log {COLUMNS} --where 'town!=Nice and day==1' --output 7.digest", "repeat"),
        (f"digest log {COLUMNS} --where day== --output 7.digest", "not one condition"),
        ("digest log --output 7.digest", "needs --by"),
    ],
)
def test_refusals(ustat, line, message):
    assert message in ustat(line, 1)
    assert not Path("7.digest").exists()
