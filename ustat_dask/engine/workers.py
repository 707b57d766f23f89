"""Whether a cluster can run our tasks."""

import asyncio
import math
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from dask.utils import format_bytes

from .. import __version__
from .._utils import memory
from .._utils.errors import PastLimit
from .._utils.messages import listed

_ANSWER_SECONDS = 5.0
_SCHEDULER = "the scheduler"

_asked: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()
"""Per client, the addresses that raised no objection."""


def check_cluster(client: Any) -> None:
    """Refuse a scheduler or workers that lack this version of the package.

    Each is asked once. One that is too slow to answer is let be: it may be busy, and if it is dead
    the scheduler will drop it.
    """
    asked = _asked.setdefault(client, set())
    if _SCHEDULER not in asked:
        _judge(client.sync(_versions, client, [_SCHEDULER]), asked)
    workers = client.nthreads()
    if not workers:
        # A task, since an adaptive cluster starts no worker before it has one.
        client.submit(_version_finder(), pure=False).result()
        workers = client.nthreads()
    if new := [address for address in workers if address not in asked]:
        _judge(client.sync(_versions, client, new), asked)


def check_room(client: Any, chunk_bytes: int, name: str) -> None:
    """Refuse a chunk that no worker could read, before it has killed one after another."""
    if chunk_bytes <= memory.CHUNK_BYTES:
        return
    from distributed.system import MEMORY_LIMIT

    room, holder = float(MEMORY_LIMIT), "this machine"
    if client is not None:
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        room = max((worker["memory_limit"] or math.inf for worker in workers), default=math.inf)
        holder = "the largest worker"
    if (needed := memory.CHUNK_COPIES * chunk_bytes) > room:
        raise PastLimit(
            f"{name} has a chunk of {format_bytes(chunk_bytes)}, which takes "
            f"{format_bytes(needed)} to read, but {holder} has {format_bytes(int(room))}; write it "
            "in chunks of 10 to 50 MB, or give the workers more memory"
        )


def _judge(versions: dict[str, str | None], asked: set[str]) -> None:
    wrong = {place: found for place, found in versions.items() if found not in (__version__, None)}
    asked.update(versions.keys() - wrong.keys())
    if wrong:
        found = next(iter(wrong.values()))
        places = [place for place in wrong if wrong[place] == found]
        where = _SCHEDULER if _SCHEDULER in places else f"the workers {listed(places, 3)}"
        state = f"is at version {found}" if found else "is not installed"
        raise ImportError(
            f"ustat_dask {state} on {where}; install version {__version__} there, as it is here, "
            "and restart them"
        )


async def _versions(client: Any, places: list[str]) -> dict[str, str | None]:
    """Empty where the package is missing, and None where no answer came."""

    async def ask(place: str) -> str | None:
        if place == _SCHEDULER:
            return await client.run_on_scheduler(_version_finder())
        return (await client.run(_version_finder(), workers=[place], on_error="ignore")).get(place)

    answers = await asyncio.gather(
        *(asyncio.wait_for(ask(place), _ANSWER_SECONDS) for place in places), return_exceptions=True
    )
    return {p: answer if isinstance(answer, str) else None for p, answer in zip(places, answers)}


def _version_finder() -> Callable[[], str]:
    """A local function is pickled whole, so it also runs where this module is missing."""

    def ustat_version() -> str:
        try:
            return str(__import__("ustat_dask").__version__)
        except (ImportError, AttributeError):
            return ""

    return ustat_version
