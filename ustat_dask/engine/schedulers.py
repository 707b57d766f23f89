"""Which scheduler runs a graph, also when the caller is itself a Dask task."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import dask
import dask.threaded
from dask.base import get_scheduler

from .._utils.compat import client_behind

if TYPE_CHECKING:
    from distributed import Client, Worker

_inline_only = ContextVar("inline_only", default=False)


@contextmanager
def inline() -> Iterator[None]:
    """Run graphs in this thread, so that no row reaches a cluster."""
    token = _inline_only.set(True)
    try:
        yield
    finally:
        _inline_only.reset(token)


def current_worker() -> "Worker | None":
    """The worker whose task this thread is running, if any."""
    if "distributed" in sys.modules:
        from distributed import get_worker

        with suppress(ValueError):
            return get_worker()
    return None


def active_client(lazy: bool = True) -> "Client | None":
    """The client behind the active scheduler. A task keeps input that is not `lazy` to itself."""
    if _inline_only.get() or (not lazy and current_worker() is not None):
        return None
    return client_behind(get_scheduler())


def local_scheduler() -> Callable[..., Any] | None:
    """The scheduler for a graph without a client. None if the user has chosen none."""
    # On a worker, asking for the scheduler would open a client there.
    if _inline_only.get() or current_worker() is not None:
        return dask.get
    get = get_scheduler()
    return None if client_behind(get) else get


@contextmanager
def waiting_for_cluster() -> Iterator[None]:
    """A task that waits gives up its place, or tasks like it could fill every thread for good."""
    from distributed import rejoin, secede

    seceded = False
    if current_worker() is not None:
        with suppress(KeyError, AttributeError):  # it has seceded already, or is in no pool
            secede()
            seceded = True
    try:
        yield
    finally:
        if seceded:
            rejoin()
