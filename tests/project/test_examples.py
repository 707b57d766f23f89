"""The examples give the right values, or run at a small size."""

import json
import runpy
import sys

import numpy as np
import pytest
import xarray as xr
from helpers import ROOT, python
from sklearn.metrics import pairwise_distances

import ustat_dask as ud
from ustat_dask.cli import main


@pytest.fixture
def example(monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.long
def test_mnist_scatter_from_worker_processes(data, cluster, tmp_path, capsys):
    store = tmp_path / "mnist.zarr"
    python(ROOT / "examples/mnist_to_zarr.py", data / "mnist", store)
    digits = ud.open(store).compute()
    assert digits.images.shape == (60_000, 784)
    assert (np.diff(digits.label.values.astype(int)) >= 0).all()
    classes = (digits.images.values[digits.label.values == k].astype("f8") for k in range(10))
    exact = sum(pairwise_distances(rows).sum() for rows in classes) / (60_000 * 59_999)

    def run(*flags):
        line = ["run", "scatter", str(store), "--value", "images", "--value", "label", "--json"]
        assert main([*line, "--scheduler", cluster.scheduler_address, *flags]) == 0
        return json.loads(capsys.readouterr().out)

    assert run("--design", "complete")["estimate"] == pytest.approx(exact, rel=1e-12)
    drawn = run("--design", "balanced", "--seed", "0")
    assert abs(drawn["estimate"] - exact) < 4 * drawn["monte_carlo_error"]


def test_flights_drift(example, data, tmp_path):
    printed = example("flights_drift.py", data / "tables/flights.csv.gz", tmp_path / "drift.png")
    assert "0.0505" in printed and (tmp_path / "drift.png").exists()


def test_mq2008_rankers(example, data, tmp_path):
    printed = example("mq2008_rankers.py", data / "mq2008", tmp_path / "rankers.png")
    assert "ndcg@10    feature 39     0.701" in printed and (tmp_path / "rankers.png").exists()


def test_colon_trial(example, data, tmp_path):
    printed = example("colon_trial.py", data / "trials/colon_trial.csv", tmp_path / "wins.png")
    assert "1.468" in printed and "39,355" in printed and (tmp_path / "wins.png").exists()


def test_trend_map(example, tmp_path):
    time = xr.date_range("2000", periods=240, freq="MS")
    values = np.random.default_rng(0).normal(size=(240, 2, 3))
    values[:, 0] += np.arange(240)[:, None] / 40
    grid = xr.DataArray(values, {"time": time, "lat": [0, 1], "lon": [0, 1, 2]})
    grid.to_dataset(name="air").to_zarr(tmp_path / "air.zarr", consolidated=False)
    printed = example("trend_map.py", tmp_path / "air.zarr", "air", tmp_path / "map.png")
    assert printed[:6] in ("3 of 6", "4 of 6")  # three have one, and a fourth may seem to


def test_own_kernel(example):
    assert "95% interval" in example("own_kernel.py")


@pytest.mark.long
def test_the_number_of_clusters(example):
    assert example("number_of_clusters.py").startswith("best: 5")


@pytest.mark.long
def test_ranking_tables(example, data, tmp_path):
    flags = "--mq2008", data / "mq2008", "--figure", tmp_path / "f.png", "--repeats", 1
    lines = [line.split() for line in example("ranking_tables.py", *flags).splitlines()]
    ours = [float(line[-1]) for line in lines if line[:1] == ["VUS"]]
    assert ours == pytest.approx([0.149, 0.214, 0.411], abs=0.012)


@pytest.mark.long
def test_metric_learning(example, data, tmp_path):
    small = "--rows", 2000, "--features", 10, "--seeds", 2, "--steps", 30, "--sizes", 10
    shown = example("metric_mnist.py", data / "mnist", "--figure", tmp_path / "f.png", *small)
    assert "SGD: test risk over 2 seeds" in shown
    assert (tmp_path / "f.png").exists()


def test_fair_crps(data):
    example = runpy.run_path(str(ROOT / "examples/ensemble_crps.py"))
    forecast, observed = example["anomalies"](data / "netcdf")
    result = example["crps_by_lead"](forecast.chunk(member=2), observed)
    assert result.estimate.lead.values.tolist() == list(range(1, 11))
    for lead in result.estimate.lead.values:
        scores = []
        for init in forecast.init.values:
            members = forecast.sel(lead=lead, init=init).values.astype(float)
            truth = observed.sel(lead=lead, init=init).item()
            spread = sum(abs(a - b) for a in members for b in members) / (2 * 10 * 9)
            scores.append(np.abs(members - truth).mean() - spread)
        assert result.estimate.sel(lead=lead).item() == pytest.approx(np.mean(scores), rel=1e-10)
