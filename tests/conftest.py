import os
from pathlib import Path

import dask
import pytest
from distributed import Client, LocalCluster
from helpers import small_memory
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=6,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("USTAT_DATA"):
        pytest.skip("USTAT_DATA does not name the folder of real data")
    return Path(os.environ["USTAT_DATA"])


@pytest.fixture
def out_of_core():
    """Memory limits so small that a few thousand rows take the out-of-core paths."""
    with small_memory(4096):
        yield


@pytest.fixture(scope="session")
def cluster():
    """Shared, since a new worker takes seconds to import what it needs."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    # By default, a cluster gives up on a worker that dies twice within 15 seconds.
    settings = {"deploy.lost-worker-timeout": "1h", "worker.profile.enabled": False}
    patient = dask.config.set({f"distributed.{key}": value for key, value in settings.items()})
    with patient, LocalCluster(n_workers=2, threads_per_worker=1, **options) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2, timeout=60)
        yield connected
