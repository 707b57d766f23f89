import gc
import os
from contextlib import nullcontext
from pathlib import Path

# The two forms of a loop may round differently, and some tests compare the bits of two processes.
os.environ.setdefault("USTAT_COMPILE_AFTER", "0")

import both_forms
import dask
import pytest
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context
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

DISTRIBUTED = {
    # By default, a cluster gives up on a worker that dies twice within 15 seconds.
    "deploy.lost-worker-timeout": "1h",
    "worker.multiprocessing-method": "forkserver",
    "worker.preload": ["import gc\ngc.freeze()\ngc.set_threshold(20_000)"],
    # The shared cluster is idle for most of the run, and these would keep it polling.
    "worker.profile.enabled": False,
    "worker.memory.monitor-interval": "1s",
    "admin.tick.interval": "1s",
    "admin.system-monitor.interval": "5s",
}
# Not the package itself: each process still has to import what it uses of that.
PRELOADED = [
    "dask.array",
    "dask.dataframe",
    "distributed",
    "networkx",
    "numba",
    "pytest",
    "scipy.stats",
    "sklearn.utils.validation",
    "xarray",
    "zarr",
]


def pytest_addoption(parser):
    parser.addoption("--both-forms", action="store_true", help="compare the forms of each loop")


@pytest.fixture(autouse=True)
def forms(request):
    with both_forms.compared() if request.config.getoption("--both-forms") else nullcontext():
        yield


def pytest_collection_finish():
    """Collect garbage less often, and without a walk through all that has been imported."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def quick_processes():
    """Workers are forked from a server that has spent the seconds of importing, once."""
    with dask.config.set({f"distributed.{key}": value for key, value in DISTRIBUTED.items()}):
        get_mp_context().set_forkserver_preload(PRELOADED)
        yield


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
    """Shared, since a new worker has to load the package and its machine code."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard": False}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2, timeout=60)
        yield connected
