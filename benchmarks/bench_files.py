"""`ustat convert` beside DuckDB's conversion to Parquet, and the time to start."""

import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from harness import main, report, scratch

CSV_BYTES = 2e9
DUCKDB = "import duckdb, sys; duckdb.read_csv(sys.argv[1]).write_parquet(sys.argv[2])"
# A child's peak memory starts from its parent's, so a small process stands in between.
MEASURED = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)"""


def python(*arguments):
    """Seconds, CPU seconds and peak MB of one command."""
    started = time.perf_counter()
    command = [sys.executable, "-c", MEASURED, sys.executable, *arguments]
    cpu, peak = map(float, subprocess.check_output(command).split())
    return time.perf_counter() - started, cpu, peak / (1e6 if sys.platform == "darwin" else 1e3)


def measurements(rng, rows):
    return {"label": rng.integers(2, size=rows)} | {
        f"x{i}": rng.standard_normal(rows).round(6) for i in range(16)
    }


def records(rng, rows):
    def words(count):
        return pa.array([f"w{i:x}" for i in range(count)]).take(rng.integers(count, size=rows))

    def gappy():
        return pa.array(rng.integers(-50, 2400, rows), mask=rng.random(rows) < 0.03)

    return {
        "time": rng.integers(1.5e9, 1.6e9, rows).astype("M8[s]"),
        **{f"name{count}": words(count) for count in (3, 20, 100, 4000)},
        **{f"count{i}": rng.integers(1, 10 ** (i + 1), rows) for i in range(5)},
        **{f"delay{i}": gappy() for i in range(4)},
        "score": rng.random(rows),
    }


def write_csv(path, size, make):
    rng, rows = np.random.default_rng(0), int(min(size / 200, 200_000))
    with open(path, "wb") as file:
        while file.tell() < size:
            options = pa.csv.WriteOptions(include_header=not file.tell(), quoting_style="none")
            pa.csv.write_csv(pa.table(make(rng, rows)), file, options)


def convert(scale):
    for make in measurements, records:
        with scratch() as folder:
            table = folder / "table.csv"
            write_csv(table, CSV_BYTES * scale, make)
            os.sync()
            ours = python("-m", "ustat_dask", "convert", table, folder / "table.zarr")
            os.sync()
            peer = python("-c", DUCKDB, table, folder / "table.parquet")
            report(
                f"convert {table.stat().st_size / 1e9:.2g} GB of {make.__name__}",
                seconds=ours[0],
                duckdb_seconds=peer[0],
                ratio=ours[0] / peer[0],
                cpu_ratio=ours[1] / peer[1],
                peak_MB=round(ours[2]),
                duckdb_peak_MB=round(peer[2]),
            )


def start(scale):
    commands = {
        "help_seconds": ("-m", "ustat_dask", "--help"),
        "import_seconds": ("-c", "import ustat_dask"),
        "dask_and_xarray_seconds": ("-c", "import dask.array, xarray"),
    }
    repeats = range(max(round(5 * scale), 1))
    report("start", **{k: min(python(*c)[0] for _ in repeats) for k, c in commands.items()})


SCRIPT = """
import sys, pandas
from sklearn.metrics import roc_auc_score
table = pandas.read_csv(sys.argv[1])
print(roc_auc_score(table.y, table.score))
"""


def small_run(scale):
    """The first run compiles, and is not counted."""
    with scratch() as folder:
        table, rng = folder / "table.csv", np.random.default_rng(0)
        labels = rng.integers(2, size=1000)
        pd.DataFrame({"y": labels, "score": rng.normal(labels)}).to_csv(table, index=False)
        ours = "-m", "ustat_dask", "run", "auc", table, "--by", "y", "--value", "score"
        times = [(python(*ours)[0], python("-c", SCRIPT, table)[0]) for _ in range(6)]
        seconds, script = np.min(times, axis=0)
        report("ustat run auc, 1,000 rows", seconds=seconds, times_a_script=script / seconds)


if __name__ == "__main__":
    main(__doc__, convert, start, small_run)
