"""Whether a cluster can run our tasks."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from dask.utils import format_bytes

from .. import __version__
from .._utils import memory, sources
from .._utils.errors import PastLimit
from .._utils.messages import listed

if TYPE_CHECKING:
    from distributed import Client

_ANSWER_SECONDS = 5.0
_SCHEDULER = "the scheduler"
_OURS = f"{__version__} (code {sources.DIGEST})"

_answers: WeakKeyDictionary["Client", dict[str, str | None]] = WeakKeyDictionary()
"""Per client and address, the code that is there: empty if none is, and None until it answers."""


def check_cluster(client: "Client") -> None:
    """Refuse a scheduler or workers whose copy of the package is not the code that runs here.

    Each is asked once. One that is slow to answer may be busy or dead, so it holds up only one
    call; `check_answers` judges it later.
    """
    if _SCHEDULER not in _answers.setdefault(client, {}):
        _check(client, [_SCHEDULER])
    if not (workers := client.nthreads()):
        # A task, since an adaptive cluster starts no worker before it has one.
        client.submit(_code_finder(), pure=False).result()
        workers = client.nthreads()
    _check(client, list(workers))


def check_room(client: "Client | None", chunk_bytes: int, name: str) -> None:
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


def _check(client: "Client", places: list[str]) -> None:
    answers = _answers[client]
    if new := [place for place in places if place not in answers]:
        client.sync(_ask, client, new, answers)
    check_answers(client)


def check_answers(client: "Client") -> None:
    """Judge the answers that have come so far. It asks nothing, so a wait can repeat it."""
    answers = _answers.get(client, {})
    wrong = {place: found for place, found in answers.copy().items() if found not in (_OURS, None)}
    if not wrong:
        return
    for place in wrong:  # it may have been mended by the next call
        answers.pop(place, None)
    found = next(iter(wrong.values()))
    places = [place for place in wrong if wrong[place] == found]
    where = _SCHEDULER if _SCHEDULER in places else f"the workers {listed(places, 3)}"
    state = f"is at version {found}" if found else "is not installed"
    raise ImportError(
        f"ustat_dask {state} on {where}, but this process runs {_OURS}; install the same code "
        "everywhere, and restart every process that began before that"
    )


async def _ask(client: "Client", places: list[str], answers: dict[str, str | None]) -> None:
    """Fill in the answers. Those that are late still arrive after this has returned."""

    async def ask(place: str) -> None:
        answers.setdefault(place, None)
        with suppress(Exception):  # it has died, and the scheduler will drop it
            if place == _SCHEDULER:
                answers[place] = await client.run_on_scheduler(_code_finder())
            else:
                answers[place] = (await client.run(_code_finder(), workers=[place]))[place]

    await asyncio.wait([asyncio.create_task(ask(at)) for at in places], timeout=_ANSWER_SECONDS)


def _code_finder() -> Callable[[], str]:
    """A local function is pickled whole, so it also runs where this module is missing."""

    def ustat_code() -> str:
        import sys

        try:
            version = __import__("ustat_dask").__version__
        except Exception:  # a broken copy may raise anything
            return ""
        digest = getattr(sys.modules.get("ustat_dask._utils.sources"), "DIGEST", "unknown")
        return f"{version} (code {digest})"

    return ustat_code
