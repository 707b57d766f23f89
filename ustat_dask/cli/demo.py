"""`ustat demo`: the mean distance in a sorted Gaussian store, against its true value."""

import math
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr

from ..io import chunks, opening
from ..statistics.general import ustat

ROWS, FEATURES, CHUNK_ROWS = 1_000_000, 16, 50_000


def main() -> None:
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
        print("Estimating the mean distance between rows (a first run also compiles).\n")
        started = time.perf_counter()
        result = ustat("distance", opening.open(path), rng=0)
        seconds = time.perf_counter() - started
    # The distance is sqrt(2) times a chi variable.
    truth = 2 * math.gamma((FEATURES + 1) / 2) / math.gamma(FEATURES / 2)
    print(result)
    print(f"{'true value':<18} {truth:.7g}")
    print(f"{'time':<18} {seconds:.1f} s")
