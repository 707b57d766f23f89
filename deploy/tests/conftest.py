"""The sample job, its answer on one machine, and a way to start servers."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import ustat_dask as ud

DEPLOY = Path(__file__).parents[1]


def pytest_sessionstart():
    if not os.environ.get("USTAT_ISOLATED"):
        pytest.exit("these tests start servers; run them with `make test-deploy`")
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


class Job:
    def __init__(self, store):
        self.store = store
        subprocess.run([sys.executable, DEPLOY / "make_store.py", store, "20000"], check=True)
        self.expected = ud.ustat("distance", ud.open(store).X, dim="row", rng=0).to_dict()

    def run(self, *launcher, source=None, flags=(), env=None):
        job = ["distance", source or self.store, "--value", "X", "--dim", "row", "--seed", "0"]
        return subprocess.run(
            [*launcher, *job, "--json", *flags],
            env={**os.environ, **(env or {})},
            cwd=self.store.parent,
            capture_output=True,
            text=True,
            timeout=180,
        )

    def check(self, done):
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout).items() >= self.expected.items()


@pytest.fixture(scope="session")
def deploy():
    return DEPLOY


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("job") / "rows.zarr")


@pytest.fixture(scope="session")
def certify(tmp_path_factory):
    """Make a new authority, and return the environment that uses it."""

    def certified():
        folder = tmp_path_factory.mktemp("tls") / "keys"
        subprocess.run([DEPLOY / "tls/make_certificates.sh", folder], check=True, timeout=60)
        return {"DASK_CONFIG": str(folder / "dask.yaml")}

    return certified


@pytest.fixture
def until():
    def wait(condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.2)

    return wait


@pytest.fixture
def serve(tmp_path, until):
    """Start a server until the test ends, and return the path of its log."""
    started = []

    def listening(port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def start(*command, port=None, env=None):
        log = tmp_path / f"server-{len(started)}.log"
        with log.open("w") as file:
            options = {"stdout": file, "stderr": file, "cwd": tmp_path}
            started.append(subprocess.Popen(command, env={**os.environ, **(env or {})}, **options))
        until(lambda: port is None or started[-1].poll() is not None or listening(port))
        assert started[-1].poll() is None, log.read_text()
        return log

    yield start
    for server in reversed(started):
        server.terminate()
        try:
            server.wait(15)
        except subprocess.TimeoutExpired:
            server.kill()
