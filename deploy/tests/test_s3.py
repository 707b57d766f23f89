"""Workers read a store from a local S3 server, and its keys show nowhere."""

import traceback
import urllib.request

import dask
import numpy as np
import pandas as pd
import pytest
import s3fs
from distributed import Client

import ustat_dask as ud

ENDPOINT = "http://127.0.0.1:5555"
KEY, SECRET = "DUMMYKEYID", "dummy/secret+value"
OPTIONS = {"key": KEY, "secret": SECRET, "endpoint_url": ENDPOINT}
URL, ADDRESS = "s3://bucket/rows.zarr", "tcp://127.0.0.1:8786"


@pytest.fixture
def bucket(job, serve):
    serve("moto_server", "-H", "127.0.0.1", "-p", "5555", port=5555)
    files = s3fs.S3FileSystem(**OPTIONS, skip_instance_cache=True)
    files.mkdir("bucket")
    files.put(str(job.store), URL, recursive=True)
    return files


def cluster(serve, env=None):
    local = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"
    logs = [serve("dask", "scheduler", *local, port=8786)]
    return [*logs, serve("dask", "worker", ADDRESS, "--nthreads", "1", *local, env=env)]


def test_keys_in_the_environment(job, serve, bucket):
    env = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_ENDPOINT_URL": ENDPOINT}
    cluster(serve, env)
    job.check(job.run("ustat", "run", source=URL, flags=["--scheduler", ADDRESS], env=env))


def test_keys_in_storage_options(job, serve, bucket):
    def failure(function, message):
        with pytest.raises((ValueError, OSError), match=message) as caught:
            function()
        return "".join(traceback.format_exception(caught.value))

    logs = cluster(serve)
    with Client(ADDRESS) as client:
        dataset = ud.open(URL, OPTIONS)
        plan = ud.plan("distance", dataset.X, dim="row", rng=0)
        result = plan.run()
        assert result.to_dict() == job.expected
        shown = [dataset, dataset._repr_html_(), dict(dataset.X.data.dask), plan, plan.to_dict()]
        shown += [result, client.get_events()]

        bucket.pipe(f"{URL}/X/c/1/0", b"not a chunk")
        shown.append(failure(plan.run, "cannot be read"))
        bucket.rm(f"{URL}/X/c/1/0")
        shown.append(failure(plan.run, "is absent here"))
        shown.append(failure(lambda: ud.open("s3://nowhere/x.zarr", OPTIONS), "nowhere/x.zarr"))
        inline = f"s3://{KEY}:{SECRET}@bucket/rows.zarr"
        shown.append(failure(lambda: ud.open(inline, OPTIONS), URL))

        # From here on the server checks keys, and knows none.
        headers = {"Content-Type": "text/plain"}
        request = urllib.request.Request(f"{ENDPOINT}/moto-api/reset-auth", b"0", headers)
        urllib.request.urlopen(request, timeout=10).close()
        shown.append(failure(plan.run, "cannot be read"))
        shown.append(failure(lambda: ud.open(URL, OPTIONS), "cannot be opened"))
    assert "Compute Failed" in logs[1].read_text()
    for text in *map(repr, shown), *(log.read_text() for log in logs):
        assert KEY not in text and SECRET not in text


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_tables_for_workers_that_share_no_disk(serve, bucket, tmp_path, suffix):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"y": rng.integers(2, size=10**6), "user": rng.integers(999, size=10**6)})
    log["score"], log["day"] = rng.normal(log.y), np.arange(10**6) // 250_000
    for day, rows in log.groupby("day"):
        with bucket.open(f"s3://bucket/log/{day}.{suffix}", "wb") as file:
            getattr(rows, f"to_{suffix}")(file, index=False)
    (scratch := tmp_path / "client").mkdir()
    local = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"
    serve("dask", "scheduler", *local, port=8786)
    hide = f'mount -t tmpfs tmpfs {scratch} && exec "$@"'
    worker = "dask", "worker", ADDRESS, "--nthreads", "1", *local
    logs = serve("unshare", "--mount", "sh", "-c", hide, "-", *worker)
    with Client(ADDRESS) as client, dask.config.set(temporary_directory=str(scratch)):
        client.wait_for_workers(1)
        data = ud.open(f"s3://bucket/log/*.{suffix}", OPTIONS, filters=[("day", ">=", 1)])
        found = ud.auc("y", "score", data=data, within="user", average="rows")
        assert suffix == "csv" or not list(scratch.iterdir())
    expected = ud.auc("y", "score", data=log[log.day >= 1], within="user", average="rows")
    assert found.estimate == pytest.approx(expected.estimate)
    assert SECRET not in repr(data) + repr(found) + logs.read_text()
