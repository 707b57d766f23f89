"""`--scheduler`: where a command computes."""

import json
import re
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import dask
import dask.threaded

from .._utils.messages import warn

_CONNECT_SECONDS = 10


def connected(address: str | None) -> AbstractContextManager[object]:
    if address is None:  # left open, Dask would import all of its cluster code to look for a client
        return dask.config.set(scheduler=dask.config.get("scheduler", None) or dask.threaded.get)
    from distributed import Client

    address = _address(address)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, TypeError) as error:  # the TypeError is for want of a TLS context
        hint = "; it needs a certificate in Dask's settings" if address.startswith("tls:") else ""
        raise OSError(f"no Dask scheduler answers at {address}{hint}") from error
    if not client.nthreads():
        warn(f"the scheduler at {address} has no worker yet; the run waits for one")
    return client


def _address(given: str) -> str:
    """An address, or the one in a scheduler file. Dask would wait for that file without end."""
    path = Path(given).expanduser()
    if "://" in given or (re.search(r":\d+$", given) and not path.is_file()):
        return given
    deadline = time.monotonic() + _CONNECT_SECONDS  # a job script may just have started it
    while True:
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            if isinstance(address := json.loads(path.read_bytes())["address"], str):
                return address
        if time.monotonic() > deadline:
            break
        time.sleep(0.1)
    if path.exists():
        raise ValueError(f"the file {given!r} holds no scheduler's address")
    raise OSError(f"there is no scheduler file {given!r}, and an address is like tcp://host:8786")
