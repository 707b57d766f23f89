"""One scan that lists a survey's groups, or its clusters with their strata."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._utils import memory
from .._utils.errors import Option, PastLimit, Undefined
from .._utils.messages import listed
from ..designs.scheme import Problem, Scan
from ..engine.job import Job
from ..inference.statistic import Statistic
from ..inference.strata import MOST_UNITS, Strata
from ..samples.labels import group_index
from ..samples.rows import Rows, concatenate, take
from .survey import Survey

MAX_GROUPS = 256
"""Each takes passes of its own over the survey."""


class _Distinct(NamedTuple):
    rows: Rows
    most: int
    refusal: tuple[str | Option, ...]

    def reduced(self) -> "_Distinct":
        repeated = pd.DataFrame(dict(enumerate(self.rows))).duplicated().to_numpy()
        if np.count_nonzero(~repeated) > self.most:
            raise PastLimit(*self.refusal)
        return self._replace(rows=take(self.rows, np.flatnonzero(~repeated)))

    def merge(self, other: "_Distinct") -> "_Distinct":
        return self._replace(rows=concatenate([self.rows, other.rows])).reduced()


class _Consumers(Statistic):
    name = "survey"
    degrees = (1,)


class _Listing(Scan):
    """Of the consumers with a weight above 0."""

    name = "keys"
    task_bytes = memory.BLOCK_BYTES

    def __init__(self, problem: Problem, weights: int, places: Sequence[int], empty: _Distinct):
        self.problem, self.n_tuples = problem, problem.sizes[0]
        self._weights, self._places, self._empty = weights, places, empty

    def visit(self, pool: None, k: int, block: int, rows: Rows) -> _Distinct:
        own = tuple(rows[self._weights + 1 :][place] for place in self._places)
        return self._empty._replace(rows=take(own, np.flatnonzero(rows[self._weights]))).reduced()


def _distinct(survey: Survey, places: Sequence[int], empty: _Distinct, show: bool | None) -> Rows:
    """`places` count through the keys, and then the tag."""
    job = Job(_Consumers(), [replace(survey, shows_keys=True, tag="id")], 0, show)
    rows = job.run(_Listing(job.problem(), len(survey.columns) - 1, places, empty)).rows
    if not len(rows[0]):
        raise Undefined("the survey's weights are all 0")
    return rows


def groups_of(survey: Survey, show: bool | None) -> tuple[pd.Index, list[tuple[Hashable, ...]]]:
    """Their labels in order, and for each the plain value of every key."""
    count, refusal = len(survey.groupby), (Option("groupby"), f" takes {MAX_GROUPS} groups at most")
    keys = _distinct(survey, range(count), _Distinct((), MAX_GROUPS, refusal), show)
    places, index = group_index(keys, survey.keys[:count], survey.groupby)
    return index, list(zip(*take(keys, np.argsort(places))))


def strata_of(survey: Survey, show: bool | None) -> Strata:
    """A survey without strata is one stratum."""
    unit = "consumer" if survey.ids is None else "cluster"
    refusal = Option("strata"), f", and groups that share clusters, take {MOST_UNITS:,} {unit}s"
    places = [-1, -2] if survey.stratified else [-1]
    tags, *labels = _distinct(survey, places, _Distinct((), MOST_UNITS, refusal), show)
    keys = labels[0] if labels else np.zeros(len(tags))
    names, strata, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if labels and (sizes == 1).any():
        raise Undefined(
            f"the stratum {listed(names[sizes == 1].tolist())} has only one {unit}, which shows "
            "no variance; join it with a similar stratum"
        )
    return Strata(MOST_UNITS, tags=pd.Index(tags), strata=strata, unit=unit)
