"""The ranking risk over all pairs inside groups, such as queries.

For each two classes it is the mean loss of their pairs in all groups together, and the risk is the
mean of those. A small group's pairs are visited one by one, and a large one uses the score grid.
"""

from contextlib import ExitStack
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from .._utils.errors import Undefined, present
from .._utils.hashing import numbered
from .._utils.jit import compiled, read_only, vectorised
from .._utils.sorting import grouped
from .._utils.sums import Added, merged, segment_sums
from ..engine.grouped_rows import grouped_rows
from ..engine.job import Job
from ..samples.rows import Rows
from .all_pairs import Classed, DrawnPairs, TrainingTable, on_the_grid, total_of, weight_sums
from .covariance import counted_covariance
from .objectives import check_finite
from .risks.contract import Total
from .risks.ranking import scores_of, weighted_sum

_MOST_VISITED_PAIRS = 2**16
"""Of one group. The grid costs about as much."""


class _Part(NamedTuple):
    """Whole groups, each sorted by class. Features are measured from their group's mean."""

    rows: np.ndarray
    classes: np.ndarray
    weights: np.ndarray
    edges: np.ndarray
    """Of shape (groups, classes + 1)."""
    large: np.ndarray
    """For each group, whether it uses the grid."""
    class_sums: np.ndarray
    """Of the features as they were given, weighted."""

    @property
    def masses(self) -> np.ndarray:
        """The weight of each class in each group."""
        flat = np.append(self.edges[:, :-1], len(self.rows))
        return segment_sums(self.weights, flat).reshape(len(self.edges), -1)


class _Sums(NamedTuple):
    by_name: dict[str, Added]

    def merge(self, other: "_Sums") -> "_Sums":
        return _Sums(merged(self.by_name, other.by_name))


class GroupPairs:
    """The pairs within groups, with the attributes of `AllPairs`. The covariance is inside them."""

    def __init__(self, job: Job, lifetime: ExitStack) -> None:
        table = cast(TrainingTable, job.statistic)
        self._risk, self._parts = (
            table.risk,
            grouped_rows(job, partial(_arranged, table), lifetime),
        )
        sums = {name: own.array for name, own in self._parts.reduce(_sums).by_name.items()}
        self.sizes, pairs = table.worth(sums["weights"]), np.triu(sums["pairs"], 1)
        if not pairs.any():
            raise Undefined("no group of within has rows of two classes, so there is no pair")
        self.mean = (sums["features"] / sums["weights"][0, :, None]).mean(axis=0)
        self._shares = np.divide(1 / np.count_nonzero(pairs), pairs, out=0 * pairs, where=pairs > 0)
        covariance = self._parts.reduce(partial(_covariance, self._shares)).covariance
        self.covariance = present(covariance)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self._parts.reduce(partial(_total, x, self._shares, self._risk.loss))
        check_finite(self._risk.name, x, value, gradient, "")
        return value, gradient


def _arranged(table: TrainingTable, fields: Rows, tags: np.ndarray) -> Rows:
    classed, count = table.classed(fields), len(table.labels)
    class_sums = (np.eye(count)[classed.classes].T * classed.weights) @ classed.rows
    groups, first = numbered(read_only(tags))
    keys = groups.astype(np.int64) * count + classed.classes
    (rows, classes, weights), edges = grouped(classed, keys, len(first) * count)
    centred = np.empty_like(rows)
    _centre(read_only(rows), read_only(weights), read_only(edges[::count]), centred)
    sizes = np.diff(edges).reshape(-1, count).astype(float)
    large = (sizes.sum(axis=1) ** 2 - (sizes**2).sum(axis=1)) / 2 > _MOST_VISITED_PAIRS
    by_group = np.column_stack([edges[:-1].reshape(-1, count), edges[count::count]])
    return Rows([centred, classes, weights, by_group, large, class_sums])


@vectorised
def _centre(rows: np.ndarray, weights: np.ndarray, edges: np.ndarray, centred: np.ndarray) -> None:
    """Centre each group by way of its heaviest row, so that a feature constant in it becomes 0."""
    for g in range(len(edges) - 1):
        anchor = rows[edges[g] + weights[edges[g] : edges[g + 1]].argmax()]
        mean, total = np.zeros(rows.shape[1]), weights[edges[g] : edges[g + 1]].sum()
        for i in range(edges[g], edges[g + 1]):
            for f in range(len(mean)):
                centred[i, f] = rows[i, f] - anchor[f]
                mean[f] += weights[i] * centred[i, f]
        mean /= total if total else 1.0
        for i in range(edges[g], edges[g + 1]):
            for f in range(len(mean)):
                centred[i, f] -= mean[f]


def _sums(fields: Rows) -> _Sums:
    if not fields:
        return _Sums({})
    part = _Part(*fields)
    masses = part.masses
    sums = {
        "weights": weight_sums(Classed(*part[:3]), masses.shape[1]),
        "pairs": masses.T @ masses,
        "features": part.class_sums,
    }
    return _Sums({name: Added(own) for name, own in sums.items()})


def _covariance(shares: np.ndarray, fields: Rows) -> DrawnPairs:
    """A row counts by its share of the pairs."""
    if not fields:
        return DrawnPairs(None)
    part = _Part(*fields)
    partners = (part.masses @ (shares + shares.T)).ravel().repeat(np.diff(part.edges).ravel())
    return DrawnPairs(counted_covariance(part.rows, part.weights * partners))


def _total(x: np.ndarray, shares: np.ndarray, loss: str, fields: Rows) -> Total:
    if not fields:
        return Total(0.0, np.zeros_like(x))
    part = _Part(*fields)
    scores = scores_of(read_only(part.rows), read_only(x))
    slopes = np.zeros(len(scores))
    given = map(read_only, (scores, part.weights, part.edges[~part.large], shares))
    value = _add_pairs(*given, loss == "hinge", slopes)
    total = Total(value, weighted_sum(read_only(part.rows), slopes))
    for start, *_, stop in part.edges[part.large]:
        classed = Classed(*(own[start:stop] for own in part[:3]))
        sums = on_the_grid(x, np.zeros_like(x), len(shares), classed).array
        total = total.merge(total_of(sums, shares, loss))
    return total


@compiled  # in a fixed order, since it both stores and sums
def _add_pairs(
    scores: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    shares: np.ndarray,
    hinge: bool,
    slopes: np.ndarray,
) -> float:
    """Returns the loss, and adds its slope in each score to `slopes`."""
    total = 0.0
    for own in edges:
        for high in range(1, len(shares)):
            for low in range(high):
                for i in range(own[high], own[high + 1]):
                    factor, summed = shares[low, high] * weights[i], 0.0
                    for j in range(own[low], own[low + 1]):
                        margin = scores[i] - scores[j]
                        if hinge:
                            loss, slope = max(1 - margin, 0.0), 1.0 * (margin < 1)
                        else:
                            tail = np.exp(-abs(margin))
                            loss = np.log(1 + tail) + max(-margin, 0.0)
                            slope = (tail if margin > 0 else 1.0) / (1 + tail)
                        total += factor * weights[j] * loss
                        slopes[j] += factor * weights[j] * slope
                        summed += weights[j] * slope
                    slopes[i] -= factor * summed
    return total
