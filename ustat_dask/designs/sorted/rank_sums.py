"""Classes of values on a line, where a row's projection depends on its value and class alone."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from ..._utils.errors import Undefined
from ..._utils.sorting import group_by, sort_order
from ..._utils.sums import merged, run_edges, segment_numbers
from ...inference.dependence import Dependence
from ...inference.estimate import Estimate
from ...inference.no_association import of_two_classes, spread_of
from ...inference.statistic import BoundStatistic
from ...inference.summaries import Centred, Summary, weighted_direction, weighted_summary
from ...inference.tag_sums import Influence
from ...samples.records import Records, picked, without
from ..exact.base import Exact
from .algorithm import Algorithm, Context, is_point, keys_of


class ClassSums(NamedTuple):
    total: np.ndarray
    """The statistics, up to a factor."""
    plain: dict[int, Summary]
    """Of each class's projections, if the rows have no weights."""
    weighted: dict[int, Centred]
    """The same, if they have. Rows of weight 0 are left out."""
    spread: np.ndarray | float = 0.0
    """Of each score's ranks, if the statistic has a variance under no association."""

    def merge(self, other: "ClassSums") -> "ClassSums":
        return ClassSums(
            self.total + other.total,
            merged(self.plain, other.plain),
            merged(self.weighted, other.weighted),
            self.spread + other.spread,
        )


class Projected(NamedTuple):
    projections: np.ndarray
    total: np.ndarray | None = None
    """The rows' part of the statistic, if it is not the sum of the last class's projections."""
    ties: np.ndarray | None = None
    """How many rows share each row's score, if that is needed."""


class RankSums(Algorithm[Context, ClassSums]):
    """An algorithm on rank sums. Its records have keys, classes and maybe weights.

    Each score has a stage and a statistic, except that a baseline comes last and is subtracted.
    """

    counts: np.ndarray
    weights: np.ndarray

    def __init__(self, statistic: BoundStatistic, exact: Exact, dependence: Dependence) -> None:
        super().__init__(statistic, exact, dependence)
        self.classes = len(statistic.degrees)
        self.sent_bytes = 8 * self.stages + 1 + self.tag_bytes + (8 if statistic.weighted else 0)
        self.working_bytes = 64 + 4 * self.sent_bytes + 24 * self.classes

    def project(
        self, keys: np.ndarray, records: Records, point: bool, context: Context | None
    ) -> Projected:
        """The projections of a key range's records, which are in the order of their keys."""
        raise TypeError("this algorithm solves a key range in its own way")

    @abstractmethod
    def value_and_factors(
        self, total: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The statistic, and what turns each class's mean projection into its influence."""

    def totals(self, records: Records) -> np.ndarray:
        counts = _masses(records["classes"], None, self.classes)
        return np.array([counts, self.masses(records) if "weights" in records else counts])

    def masses(self, records: Records) -> np.ndarray:
        """The weight of each class."""
        return _masses(records["classes"], records.get("weights"), self.classes)

    def prepared(self, totals: np.ndarray, keys: np.ndarray) -> Self:
        prepared = copy.copy(self)
        prepared.counts, prepared.weights = totals
        return prepared

    def in_order(self, stage: int, key_range: int, records: Records) -> tuple[np.ndarray, Records]:
        """The stage's keys in order, and the rest of the records in that order."""
        keys, rest = records[keys_of(stage)], without(records, keys_of(stage))
        if is_point(key_range):
            return keys, rest
        order, keys = sort_order(keys)
        return keys, picked(rest, order)

    def solve(
        self, stage: int, key_range: int, records: Records, context: Context | None
    ) -> Records | ClassSums:
        keys, records = self.in_order(stage, key_range, records)
        projections, total, ties = self.project(keys, records, is_point(key_range), context)
        own = {"projections": projections} | ({} if ties is None else {"ties": ties})
        records |= {f"{name} {stage}": values for name, values in own.items()}
        if stage + 1 < self.stages:
            return records
        scores = [{name: records[f"{name} {j}"] for name in own} for j in range(self.stages)]
        sums = self.summed(records, scores)
        return sums if total is None else sums._replace(total=total)

    @property
    def scores_apart(self) -> int:
        return self.stages if self.stages > 1 else 0

    def solve_score(self, j: int, records: Records) -> Records:
        order, keys = sort_order(records[keys_of(j)])
        projections = np.empty(len(keys))
        projections[order], _, ties = self.project(keys, labelled(records, order), False, None)
        # Only the sum over the rows counts, so the ties can stay in the order of the keys.
        return {"projections": projections} | ({} if ties is None else {"ties": ties})

    @np.errstate(over="ignore", invalid="ignore")
    def summed(self, records: Records, scores: Sequence[Records]) -> ClassSums:
        order, edges = group_by(records["classes"], self.classes)
        total, plain, weighted = np.zeros(self.statistic.means_shape[0]), {}, {}
        for k in range(self.classes):
            rows, weights = order[edges[k] : edges[k + 1]], None
            if "weights" in records:
                weights = records["weights"].take(rows)
                if not weights.all():
                    rows, weights = rows[weights > 0], weights[weights > 0]
            if not len(rows):
                continue
            own = np.empty((len(scores), len(rows)))
            for score, out in zip(scores, own):
                score["projections"].take(rows, out=out, mode="clip")
            own = against_baseline(self.statistic, own)
            tags = records["tags"].take(rows) if "tags" in records else None
            if weights is None:
                plain[k] = Summary.of(self.dependence, k, own.T[:, :, None], tags)
            else:
                weighted[k] = weighted_summary(self.dependence, k, own, weights, tags)
            if k == self.classes - 1:
                total = (own if weights is None else own * weights).sum(axis=1)
        spreads = [spread_of(own["ties"], self.counts.sum()) for own in scores if "ties" in own]
        return ClassSums(total, plain, weighted, np.array(spreads or [0.0]))

    def _solved(self, state: ClassSums) -> tuple[np.ndarray, list[np.ndarray]]:
        """The statistic, and each class's direction."""
        classes = range(self.classes)
        if not state.weighted:
            value, factors = self.value_and_factors(state.total, self.counts)
            return value, [np.full((len(value), 1), factors[k] / self.counts[k]) for k in classes]
        weights = np.array([state.weighted[k].weight for k in classes])
        value, factors = self.value_and_factors(state.total, weights)
        return value, [factors[k] * weighted_direction(state.weighted[k]) for k in classes]

    def finish(self, state: ClassSums) -> Estimate:
        value, directions = self._solved(state)
        summaries = state.plain or {k: own.summary for k, own in state.weighted.items()}
        weighted, classes = self.statistic.weighted, range(self.classes)
        influence = [summaries[k].powers(directions[k], weighted) for k in classes]
        sizes = [int(count) for count in self.counts]
        worth = [summaries[k].moments.effective_size for k in classes] if weighted else None
        found = Estimate.complete(value, influence, sizes, self.statistic.degrees, worth)
        squares = np.divide(1, worth or sizes).sum()
        return replace(
            found, null_variance=of_two_classes(np.asarray(state.spread), sum(sizes), squares)
        )

    def influence(self, part: ClassSums, whole: ClassSums) -> Influence:
        _, directions = self._solved(whole)
        plain = {k: own.influence(whole.plain[k], directions[k]) for k, own in part.plain.items()}
        return plain | {
            k: own.influence(whole.weighted[k], directions[k], 0)
            for k, own in part.weighted.items()
        }

    def tally(self, keys: np.ndarray, records: Records) -> tuple[np.ndarray, np.ndarray]:
        """Each row's rank among the distinct keys, and the weight of each key and class."""
        return tally_of(run_edges(keys), records, self.classes)


def check_weights(statistic: BoundStatistic, counts: np.ndarray, weights: np.ndarray) -> None:
    """Refuse a class without rows, or whose weights have no sum above 0."""
    for name, count, weight in zip(statistic.sample_names, counts, weights):
        if not count:
            raise Undefined(f"{name} has no rows, so the statistic is undefined")
        if not 0 < weight < np.inf:
            cause = "too large to add up" if weight else "all zero"
            raise Undefined(f"the weights of {name} are {cause}")


def labelled(records: Records, order: np.ndarray) -> Records:
    """The records with just the classes and any weights, in this order."""
    return picked({n: own for n, own in records.items() if n in ("classes", "weights")}, order)


def against_baseline(statistic: BoundStatistic, by_score: np.ndarray) -> np.ndarray:
    """An entry for each statistic, from one for each score: any baseline's is subtracted.

    If a score has several values, the entries are those of all scores for each value in turn.
    """
    if not statistic.traits.paired:
        return by_score
    each = [own[:-1] - own[-1] for own in np.split(by_score, statistic.values_a_score)]
    return each[0] if len(each) == 1 else np.concatenate(each)


def _masses(classes: np.ndarray, weights: np.ndarray | None, n_classes: int) -> np.ndarray:
    if weights is None and n_classes == 2:
        positives = np.count_nonzero(classes)
        return np.array([len(classes) - positives, positives], float)
    return np.bincount(classes, weights, n_classes).astype(float)


def tally_of(runs: np.ndarray, records: Records, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """The number of each row's run of ties, and the weight of each run and class."""
    ranks, cells = segment_numbers(runs), (len(runs) - 1) * n_classes
    masses = np.bincount(ranks * n_classes + records["classes"], records.get("weights"), cells)
    return ranks, masses.astype(float, copy=False).reshape(-1, n_classes)
