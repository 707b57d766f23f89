"""Parquet where it lies, on a disk and on a local S3 server; and digests."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import replace

import dask
import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Workers, main, race, report, scratch, timed

import ustat_dask as ud

MODELS = ["a", "b", "c"]


def log(seed, rows, users=10**6, models=MODELS):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.1
    scores = {name: rng.normal(y * (1 + k / 10)) for k, name in enumerate(models)}
    return {"y": y, "user": rng.integers(users, size=rows), **scores}


def sort_and_search(folder):
    table = pq.read_table(folder, columns=["y", "a"])
    y, score = table["y"].to_numpy(), table["a"].to_numpy()
    negatives, positives = np.sort(score[~y]), np.sort(score[y])
    below = sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right"))
    return below / 2 / len(negatives) / len(positives)


def parquet(scale):
    rows = int(2e6 * scale)
    with scratch() as folder:
        for day in range(20):
            (part := folder / f"day={day}").mkdir()
            pq.write_table(pa.table(log(day, rows)), part / "part.parquet")
        held = pq.read_table(folder, columns=["y", "a"]).to_pandas()
        (peer, value), (exact, found), (memory, _), (binned, _), (summed, _), (one, _) = race(
            lambda: sort_and_search(folder),
            lambda: ud.auc("y", "a", data=folder),
            lambda: ud.auc("y", "a", data=held),
            lambda: ud.auc("y", "a", data=folder, design="binned", rng=0),
            lambda: dd.read_parquet(folder, columns=["y", "a"]).sum().compute(),
            lambda: ud.auc("y", "a", data=ud.open(folder, filters=[("day", "==", 3)])),
        )
    report(
        f"auc of {20 * rows:,} rows in 20 Parquet parts",
        seconds=exact,
        times_as_fast_as_pyarrow_and_numpy=peer / exact,
        over_in_memory=exact / memory,
        binned_in_dask_sums=binned / summed,
        one_part_over_all=one / exact,
        difference=abs(found.estimate - value),
    )


@contextlib.contextmanager
def s3_server():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    program = shutil.which("moto_server", path=f"{sys.prefix}/bin{os.pathsep}{os.environ['PATH']}")
    command = program, "-H", "127.0.0.1", "-p", str(port)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            time.sleep(5)
            yield {"key": "key", "secret": "secret", "endpoint_url": f"http://127.0.0.1:{port}"}
        finally:
            server.terminate()


def s3(scale):
    """Every part has the same rows but for a shift of its users, so one part gives the answer."""
    import s3fs

    rows, parts = 2**22, max(round(120 * scale), 2)
    part = log(0, rows, 40_000, ["a"])
    part["a"] = part["a"].round(3)
    expected = ud.auc("y", "a", data=part, within="user", average="rows").estimate
    with s3_server() as options, scratch() as folder:
        files = s3fs.S3FileSystem(**options)
        files.mkdir("bucket")
        for number in range(parts):
            with files.open(f"bucket/log/{number}.parquet", "wb") as file:
                pq.write_table(pa.table(part | {"user": part["user"] + number * 40_000}), file)
        with Workers("1GB") as workers, dask.config.set(temporary_directory=str(folder)):
            data = ud.open("s3://bucket/log", options)
            seconds, found = timed(
                lambda: ud.auc("y", "a", data=data, within="user", average="rows")
            )
            report(
                f"GAUC of {data.nbytes / 1e9:.1f} GB on S3, two workers of 1 GB",
                seconds=seconds,
                difference=abs(found.estimate - expected),
                restarts=workers.restarts,
                peak_MB=workers.peak // 10**6,
                files_on_the_client=len(list(folder.rglob("*"))),
            )


def digest(scale):
    rows = log(0, int(1e7 * scale))
    (ours, made), (exact, _) = race(
        lambda: ud.digest("y", MODELS, data=rows, cluster="user"),
        lambda: ud.auc("y", MODELS, data=rows, cluster="user"),
    )
    with scratch() as folder:
        made.save(folder / "day.digest")
        size = (folder / "day.digest").stat().st_size
    report("a digest of three models", seconds=ours, over_exact=ours / exact, MB=size / 1e6)


def month(scale):
    """Users differ in how well they are ranked, and come back every day."""
    skill = np.random.default_rng(0).normal(0, 0.5, 10**5)
    for cluster in None, "user":
        days = [log(day, int(5e5 * scale), len(skill), ["a", "b"]) for day in range(30)]
        for day in days if cluster else ():
            day["a"] += day["y"] * skill[day["user"]]
        rows = {name: np.concatenate([day[name] for day in days]) for name in days[0]}
        merged = ud.Digest.merge(
            ud.digest("y", ["a", "b"], data=d, cluster=cluster, rng=0) for d in days
        )
        for name in "auc", "average_precision":
            ours, exact = (
                getattr(merged, name)(),
                getattr(ud, name)("y", ["a", "b"], data=rows, cluster=cluster),
            )
            report(
                f"{name} of 30 merged days, cluster={cluster}",
                standard_errors_off=float(
                    abs((ours.estimate - exact.estimate) / exact.standard_error).max()
                ),
                error_off_by=float(abs(ours.standard_error / exact.standard_error - 1).max()),
            )


def year(scale):
    """The days are one day's digest, with the last bits of its scores moved."""
    with scratch() as folder:
        for part in range(20):
            pq.write_table(pa.table(log(part, int(5e6 * scale))), folder / f"{part}.parquet")
        one_day, _ = timed(lambda: ud.digest("y", MODELS, data=folder, cluster="user"))
    for count in int(1e6 * scale), int(1e7 * scale):
        made = ud.digest("y", MODELS, data=log(0, count), cluster="user")
        with scratch() as folder:
            for day in range(365):
                for model in made._table.models:
                    model.keys[:] += np.random.default_rng(day).integers(2**40, dtype=np.uint64)
                replace(made, _parts=(day,)).save(folder / f"{day}.digest")
            seconds, _ = timed(lambda: ud.Digest.merge(folder.iterdir()).auc())
        report(
            f"merging 365 digests of {count:,} rows, and the AUC",
            seconds=seconds,
            over_a_digest_of_1e8_rows=seconds / one_day,
        )


if __name__ == "__main__":
    main(__doc__, parquet, s3, digest, month, year)
