"""Tuple blocks that are drawn once and visited many times."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TypeVar

from .._utils import memory
from .._utils.sums import Mergeable
from ..engine.job import Job
from ..engine.parts import Parts, states_of
from ..samples.rows import Picked
from .batches import Batches

_State = TypeVar("_State", bound=Mergeable)


class KeptTuples:
    """A local scheduler cannot spill, so past a limit it draws all tuples again for each visit."""

    def __init__(self, job: Job, scheme: Batches) -> None:
        self._job, self._scheme, self._closed = job, scheme, False
        self._blocks: Parts[list[Picked]] | None = None
        with ExitStack() as lifetime:
            if job.graph().client is not None or scheme.kept_bytes <= memory.KEPT_BYTES:
                self._blocks = states_of(job, scheme, "draw tuples", lifetime)
            self._lifetime = lifetime.pop_all()

    def reduce(self, function: Callable[..., _State], *arguments: object) -> _State:
        """The merged `function(*arguments, block)` of all blocks."""
        if self._closed:
            raise ValueError("these tuples have been released")
        if self._blocks is None:
            return self._job.run(self._scheme.visited(partial(function, *arguments)), quiet=True)
        return self._blocks.reduce(partial(function, *arguments))

    def close(self) -> None:
        self._closed, self._blocks = True, None
        self._lifetime.close()
