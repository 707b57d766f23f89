"""Very many scores: a few at a time, each batch by an ordinary plan."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils.errors import Option, RefusedOption, Undefined
from .._utils.messages import counted
from .._utils.options import seed_of
from ..engine.plan import Plan
from ..inference.moments import MOST_COMPARED
from ..inference.result import Result
from ..inference.stacking import assembled
from ..samples.sparse import SparseColumns, is_sparse
from .arguments import Options
from .keys import several

_AT_ONCE, _FEW_ROWS = 16, 2**17
PlanOf = Callable[[Mapping[str, Any], Options], Plan[Result]]
"""From the columns of a call, by their arguments."""


class Batch(NamedTuple):
    """Some scores, by their numbers."""

    plan_of: Callable[[Sequence[int]], Plan[Result]]
    scores: Sequence[int]
    may_have_gaps: bool = True

    def cut(self, size: int) -> list["Batch"]:
        tops = range(0, len(self.scores), size)
        return [self._replace(scores=self.scores[top : top + size]) for top in tops]


def batch_size(plan: Plan[Result]) -> int:
    """Out of core, every score of a batch would travel through the shuffle of each."""
    (sample,) = plan._run.job.samples
    return _AT_ONCE if sample.in_memory or sample.length < _FEW_ROWS else 1


def with_one_seed(options: Options) -> Options:
    """If batches may draw, they take one seed, which replays them all."""
    if options.rng is None and options.design is None and options.tolerance is None:
        return options
    return replace(options, rng=seed_of(options.rng))


class Solver:
    """Solves batches such that a gap or a fault in one score does not touch another."""

    def __init__(self, scores_can_fail: bool) -> None:
        self._scores_can_fail = scores_can_fail
        self._warnings: list[str] = []
        self._failures: list[Undefined] = []
        self._solved = 0

    def __call__(self, batch: Batch) -> Iterator[tuple[Sequence[int], Result]]:
        try:
            result, warnings = batch.plan_of(batch.scores)._solve()
        except Undefined as error:
            if len(batch.scores) == 1:
                self._failures.append(error)
                return
        else:
            fails = self._scores_can_fail and np.isnan(result.estimate).any()
            loses = batch.may_have_gaps and np.any(result.counts.get("dropped", 0))
            if len(batch.scores) == 1 or not (fails or loses):
                self._warnings += warnings
                self._solved += 1
                yield batch.scores, result
                return
        for single in batch.cut(1):
            yield from self(single)

    def warnings(self, noun: str) -> list[str]:
        if not self._solved:
            raise self._failures[0]
        count = counted(len(self._failures), noun)
        failed = [
            f"the statistic is undefined, and NaN, for {count}; in the first, {own}"
            for own in self._failures[:1]
        ]
        return [*list(dict.fromkeys(self._warnings))[:8], *failed]


def of_any_width(
    columns: Mapping[str, Any],
    argument: str,
    options: Options,
    plan_of: PlanOf,
    scores_can_fail: bool,
    takes_sparse: bool = False,
) -> Plan[Result]:
    """The plan of a call whose `argument` may have more scores than can be compared.

    If `plan_of` `takes_sparse` scores, it gets batches of them as they are.
    """
    given = columns[argument]
    if not is_sparse(given) and _count(given, options) <= MOST_COMPARED:
        return plan_of(columns, options)
    named = {name: own for name, own in columns.items() if own is not None and own is not given}
    named |= {} if is_sparse(given) else {argument: given}
    resolved, options = options.resolved(named, [argument, "baseline", "sample_weight"])
    columns, options = {**columns, **resolved}, replace(options, data=None)
    scores = (
        SparseColumns(given, argument) if is_sparse(given) else several(columns[argument], argument)
    )
    if scores is None or len(scores) <= MOST_COMPARED:
        return plan_of(
            {**columns, argument: columns[argument] if scores is None else dict(scores)}, options
        )
    if options.influence:
        raise RefusedOption(Option("influence"), f" takes up to {MOST_COMPARED} scores at a time")
    names, options = list(scores), with_one_seed(options)

    def plan_for(numbers: Sequence[int]) -> Plan[Result]:
        return plan_of(
            {**columns, argument: {names[j]: scores[names[j]] for j in numbers}}, options
        )

    def batches() -> Iterator[Batch]:
        whole = Batch(plan_for, range(len(names)))
        if not (takes_sparse and isinstance(scores, SparseColumns)):
            yield from whole.cut(batch_size(first))
            return
        for batch in whole.cut(scores.width):
            stored = scores.stored(batch.scores[0])
            if np.isnan(stored.data).any():  # the ordinary checks know what to do with gaps
                yield from batch.cut(batch_size(first))
            else:
                yield Batch(partial(plan_stored, stored, batch.scores[0]), batch.scores, False)

    def plan_stored(stored: sparse.csc_array, top: int, numbers: Sequence[int]) -> Plan[Result]:
        own = stored if len(numbers) > 1 else stored[:, [numbers[0] - top]]
        return plan_of({**columns, argument: own}, options)

    def solve() -> tuple[Result, list[str]]:
        solver = Solver(scores_can_fail)
        parts = [((at,), result) for batch in batches() for at, result in solver(batch)]
        warnings = solver.warnings("score")
        return assembled(parts, {"model": names}), warnings

    first = plan_for([0])
    return Plan(first._run, solve)


def _count(given: object, options: Options) -> int:
    """How many scores it may be."""
    if isinstance(given, list):
        return (
            len(given)
            if options.data is not None and isinstance(given[0] if given else 0, str)
            else 1
        )
    return len(given) if isinstance(given, Mapping) else len(getattr(given, "columns", [0]))
