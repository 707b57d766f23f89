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
from ..inference.statistic import BoundStatistic
from ..inference.strata import MOST_UNITS, Strata
from ..samples.keys import key_name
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


class _Consumers(BoundStatistic):
    name = "survey"
    degrees = (1,)


class _Listing(Scan):
    """Lists the distinct keys of the consumers, or of those with a weight above 0."""

    name = "keys"
    task_bytes = memory.BLOCK_BYTES

    def __init__(
        self,
        problem: Problem,
        names: Sequence[str],
        empty: _Distinct,
        everyone: bool,
    ) -> None:
        self.problem, self.n_tuples = problem, problem.sizes[0]
        self._names, self._empty, self._everyone = names, empty, everyone

    def scan(self, k: int, block: int, rows: Rows) -> _Distinct:
        own = Rows(rows.named[name] for name in self._names)
        own = own if self._everyone else take(own, np.flatnonzero(rows.named["weight"]))
        return self._empty._replace(rows=own).reduced()


def _distinct(
    survey: Survey,
    names: Sequence[str],
    empty: _Distinct,
    show: bool | None,
    everyone: bool = False,
) -> Rows:
    """The distinct values of some named columns together."""
    job = Job(_Consumers(), [replace(survey, shows_keys=True, tag="id")], 0, show)
    rows = job.run(_Listing(job.problem(), names, empty, everyone)).rows
    if not len(rows[0]):
        raise Undefined("the survey's weights are all 0")
    return rows


def groups_of(survey: Survey, show: bool | None) -> tuple[pd.Index, list[tuple[Hashable, ...]]]:
    """The groups' labels in order, and for each the plain value of every key."""
    count, refusal = len(survey.groupby), (Option("groupby"), f" takes {MAX_GROUPS} groups at most")
    keys = _distinct(
        survey, list(map(key_name, range(count))), _Distinct(Rows(), MAX_GROUPS, refusal), show
    )
    places, index = group_index(keys, survey.keys[:count], survey.groupby)
    return index, list(zip(*take(keys, np.argsort(places))))


def strata_of(survey: Survey, show: bool | None) -> Strata:
    """The design, with the clusters whose weights are all 0. Without strata it is one stratum."""
    unit = "consumer" if survey.ids is None else "cluster"
    refusal = Option("strata"), f", and groups that share clusters, take {MOST_UNITS:,} {unit}s"
    of_strata = [key_name(len(survey.groupby))] if survey.stratified else []
    empty = _Distinct(Rows(), MOST_UNITS, refusal)
    tags, *labels = _distinct(survey, ["tags", *of_strata], empty, show, everyone=True)
    keys = labels[0] if labels else np.zeros(len(tags))
    names, strata, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if labels and (sizes == 1).any():
        (weighted,) = _distinct(survey, of_strata, empty, show)
        if lonely := np.intersect1d(names[sizes == 1], weighted).tolist():
            raise Undefined(
                f"the stratum {listed(lonely)} has only one {unit}, which shows no variance; "
                "join it with a similar stratum"
            )
        kept = sizes[strata] > 1  # the others have no weight, and so add nothing
        tags, strata = tags[kept], np.unique(strata[kept], return_inverse=True)[1]
    return Strata(MOST_UNITS, tags=pd.Index(tags), strata=strata, unit=unit)
