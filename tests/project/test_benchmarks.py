"""The benchmarks run, at a small size."""

import pytest
from helpers import ROOT, python


@pytest.mark.long
@pytest.mark.parametrize(
    "line",
    [
        "bench_accuracy.py coverage monte_carlo_error",
        "bench_engine.py auto complete",
        "bench_errors.py",
        "bench_ranks.py auc kendall_tau small out_of_core coverage level",
        "bench_gossip.py simulator bound",
        "bench_learn.py five_gaussians mq2008",
        "bench_scale.py graphs",
        "bench_tables.py",
    ],
)
def test_benchmarks(line):
    script, *parts = line.split()
    assert ":" in python(ROOT / "benchmarks" / script, "--scale", "0.002", *parts)
