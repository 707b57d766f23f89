"""The first answer of a fresh process with an empty cache, in CPU seconds."""

import os
import resource
import subprocess
import sys

import numpy as np
import pandas as pd
from harness import main, report, scratch

DATA = """
import numpy as np
rng = np.random.default_rng(0)
y, user = rng.integers(2, size={rows}), rng.integers({rows} // 50, size={rows})
x, score = rng.normal(y, size=(2, {rows}))
"""
PEER = "import pandas; from sklearn.metrics import roc_auc_score; roc_auc_score(y, score)"
CALLS = {
    "auc": "ud.auc(y, score)",
    "auc, cluster": "ud.auc(y, score, cluster=user)",
    "auc, groupby": "ud.auc(y, score, groupby=user)",
    "kendall_tau": "ud.kendall_tau(x, score)",
    "roc_curve": "ud.roc_curve(y, score)",
    "trend": "ud.trend(x[:{points}], np.arange({points}))",
    "distance": "ud.ustat('distance', rng.normal(size=({vectors}, 64)))",
}
TIMING_THE_COMPILER = """
import atexit, time, numba.core.event as event
timer = event.TimingListener()
event.register("numba:compiler_lock", timer)
atexit.register(lambda: print(timer.duration if timer.done else 0))
"""


def _fresh(*arguments):
    """The CPU seconds of a process, and what it prints."""
    with scratch() as folder:
        settings = os.environ | {"NUMBA_CACHE_DIR": str(folder), "USTAT_COMPILE_AFTER": ""}
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, *arguments]
        printed = subprocess.check_output(command, env=settings, cwd=folder, text=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2]), printed


def _script(call, **sizes):
    return f"{DATA}\nimport ustat_dask as ud\nstr({call})".format(**sizes)


def _against(work, ours, peer):
    mine, theirs = np.min([[_fresh(*own)[0] for own in (ours, peer)] for _ in range(2)], axis=0)
    report(work, CPU_seconds=mine, of_the_peer=mine / theirs)


def small(scale):
    sizes = {"rows": max(int(100_000 * scale), 1000), "points": 500, "vectors": 2000}
    for work, call in CALLS.items():
        _against(work, ["-c", _script(call, **sizes)], ["-c", DATA.format(**sizes) + PEER])
    with scratch() as folder:
        y = np.random.default_rng(0).integers(2, size=sizes["rows"])
        table = pd.DataFrame({"y": y, "s": np.random.default_rng(1).normal(y)})
        table.to_csv(path := str(folder / "log.csv"), index=False)
        peer = PEER.replace("(y, score)", f"(*pandas.read_csv({path!r}).to_numpy().T)")
        command = ["-m", "ustat_dask", "run", "auc", path, "--by", "y", "--score", "s"]
        _against("ustat run auc", command, ["-c", peer])


def large(scale):
    sizes = {"rows": 5e6, "points": 1e5, "vectors": 1e6}
    sizes = {name: max(int(size * scale), 100) for name, size in sizes.items()}
    for work, call in CALLS.items():
        seconds, printed = _fresh("-c", TIMING_THE_COMPILER + _script(call, **sizes))
        report(f"the first large {work}", CPU_seconds=seconds, compiling=float(printed))


def demo(scale):
    report("ustat demo", CPU_seconds=_fresh("-m", "ustat_dask", "demo")[0])


if __name__ == "__main__":
    main(__doc__, small, large, demo)
