"""`ustat demo`: three models on a click log, and a mean distance against its true value."""

import math
import shlex
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import zarr

from .._utils.messages import warn
from ..io import chunks, opening
from ..statistics.general import ustat
from . import demo_log

ROWS, FEATURES, CHUNK_ROWS = 1_000_000, 16, 50_000
_JOB = "--by click --score old --score new --score wide --cluster user --pairwise"


def main(run: Callable[[list[str]], str]) -> None:
    """`run` answers the words of a command."""
    _compare_models(run)
    print()
    _check_known_value()


def _compare_models(run: Callable[[list[str]], str]) -> None:
    with tempfile.TemporaryDirectory(prefix="ustat-demo-") as folder:
        path = Path(demo_log.NAME)
        try:
            demo_log.write_log(path)
        except OSError as error:
            warn(f"{path} is not written ({error.strerror or error}); a temporary copy is used")
            demo_log.write_log(path := Path(folder, path))
        print(f"{path} is a made-up log of {demo_log.ROWS:,} rows from {demo_log.USERS:,} users.")
        print("In truth, old and wide are equally good and new is better.\n")
        words = ["run", "auc", str(path), *_JOB.split()]
        print(f"$ ustat {shlex.join(words)}", flush=True)
        print(run(words))


def _check_known_value() -> None:
    rows = np.random.default_rng(1).standard_normal((ROWS, FEATURES), np.float32)
    with tempfile.TemporaryDirectory(prefix="ustat-demo-") as folder:
        path = Path(folder, "rows.zarr")
        print(f"Writing {ROWS:,} x {FEATURES} Gaussian rows to Zarr, sorted by their first column.")
        zarr.create_array(
            path,
            data=rows[np.argsort(rows[:, 0])],
            chunks=(CHUNK_ROWS, FEATURES),
            attributes={chunks.FORMAT_ATTRIBUTE: chunks.FORMAT_VERSION},
            config={"write_empty_chunks": True},
        )
        print("Estimating the mean distance between rows.\n")
        started = time.perf_counter()
        result = ustat("distance", opening.open(path), rng=0)
        seconds = time.perf_counter() - started
    # The distance is sqrt(2) times a chi variable.
    truth = 2 * math.gamma((FEATURES + 1) / 2) / math.gamma(FEATURES / 2)
    print(result)
    print(f"{'true value':<18} {truth:.7g}")
    print(f"{'time':<18} {seconds:.1f} s")
