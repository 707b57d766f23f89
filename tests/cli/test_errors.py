"""--cluster, --serial, --adjusted and --influence give what Python does."""

import json

import numpy as np
import pandas as pd
import pytest

import ustat_dask as ud
from ustat_dask.cli import main

RNG = np.random.default_rng(0)
T = pd.DataFrame(
    {"ill": RNG.integers(2, size=80), "user": [f"u{i}" for i in RNG.integers(20, size=80)]}
)
T["new"], T["old"], T["weight"] = *RNG.normal(T.ill, size=(2, 80)), RNG.uniform(size=80)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    T.to_csv("t.csv", index=False)
    T.to_xarray().to_zarr("t.zarr", consolidated=False)

    def printed(line, status=0):
        assert main(["run", *line.split()]) == status
        return "".join(capsys.readouterr())

    return printed


@pytest.mark.parametrize(
    ("line", "call"),
    [
        (
            "auc t.csv --value new --by ill --baseline old --weight weight --cluster user",
            lambda: ud.auc(T.ill, T.new, baseline=T.old, sample_weight=T.weight, cluster=T.user),
        ),
        ("auc t.zarr --value new --by ill --serial", lambda: ud.auc(T.ill, T.new, serial=True)),
        (
            "kendall_tau t.zarr --value new --value old --cluster user",
            lambda: ud.kendall_tau(T.new, T.old, cluster=T.user),
        ),
        (
            "auc t.csv t.zarr --value ill --cluster user",
            lambda: ud.ustat("auc", T.ill, T.ill, cluster=[T.user, T.user]),
        ),
    ],
)
def test_the_errors_are_those_of_python(run, line, call):
    found, expected = json.loads(run(f"{line} --adjusted --json")), call()
    assert found["error_from"] == expected.to_dict()["error_from"]
    assert found["confidence_interval"] == pytest.approx(
        expected.confidence_interval(0.95, "adjusted")
    )
    if "--baseline" in line:
        assert found["pvalue"] == pytest.approx(expected.test(0, method="adjusted").pvalue)


def test_the_rows_of_the_most_influence(run):
    line = "auc t.zarr --value new --by ill --influence 3"
    influence = ud.auc(T.ill, T.new, influence=True).influence
    listed = json.loads(run(f"{line} --json"))["influence"]
    assert [abs(own["influence"]) for own in listed] == pytest.approx(
        np.sort(abs(influence))[:-4:-1]
    )
    assert all(own["influence"] == pytest.approx(influence[own["row"]]) for own in listed)
    assert f"{listed[0]['influence']:+.3g}  row {listed[0]['row']}\n" in run(line)


def test_refusals_and_plans(run):
    line = "gini t.csv --value new --cluster user"
    assert "give --cluster or --serial, not both" in run(f"{line} --serial", 1)
    assert "--influence must be a positive whole number" in run(f"{line} --influence 0", 1)
    assert "from clusters of rows" in run(f"{line} --plan")
