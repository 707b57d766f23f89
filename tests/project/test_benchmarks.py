"""The benchmarks run, at a small size."""

import pytest
from helpers import ROOT, python


@pytest.mark.long
@pytest.mark.parametrize(
    "line",
    [
        "bench_accuracy.py coverage monte_carlo_error",
        "bench_engine.py auto complete degree_three wide_rows",
        "bench_change.py level power stores flights trend_map",
        "bench_embeddings.py functions kid silhouette verification coverage",
        "bench_errors.py",
        "bench_ranks.py small clusters_and_weights out_of_core sorted_store level",
        "bench_gossip.py simulator bound",
        "bench_learn.py five_gaussians mq2008",
        "bench_scale.py graphs",
        "bench_sources.py parquet digest month",
        "bench_start.py large",
        "bench_tables.py",
    ],
)
def test_benchmarks(line):
    script, *parts = line.split()
    assert ":" in python(ROOT / "benchmarks" / script, "--scale", "0.002", *parts)
