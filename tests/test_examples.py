"""The examples, the benchmarks at a small size, and the code in the manual all run."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import pairwise_distances

import ustat_dask as ud
from ustat_dask.cli import main

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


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
    results = [run("--design", "balanced", "--seed", str(seed)) for seed in range(20)]
    scores = np.array([(r["estimate"] - exact) / r["monte_carlo_error"] for r in results])
    spread = np.sqrt(np.mean(scores**2))
    print(f"exact {exact}, root mean square score {spread}")
    assert 0.6 < spread < 1.6


def test_own_kernel():
    assert "95% interval" in python(ROOT / "examples/own_kernel.py")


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


@pytest.mark.parametrize(
    "line",
    [
        "bench_accuracy.py",
        "bench_engine.py auto complete",
        "bench_ranks.py auc kendall_tau small out_of_core coverage level",
    ],
)
def test_benchmarks(line):
    script, *parts = line.split()
    assert ":" in python(ROOT / "benchmarks" / script, "--scale", "0.002", *parts)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.stem
)
def test_manual(page, tmp_path):
    text = page.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    if code:
        python("-W", "error::UserWarning", "-c", code, cwd=tmp_path, env=os.environ)
