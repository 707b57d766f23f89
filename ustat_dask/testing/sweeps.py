"""What the core relies on in a sweep, tried on a few rows."""

from collections.abc import Hashable, Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from .._utils.aliases import Array
from .._utils.messages import listed
from ..ranks.keys import order_keys
from ..ranks.sorted_rows import NOTHING_KNOWN, Outside, SortedRows
from ..ranks.sweep import BY_SUMS, COLUMN, EQUALLY_OFTEN
from ..statistics.definition import Statistic

_ROWS = 60
_STEP = 1e-6
_PATH_STEPS = 1024


def sorted_rows(score: ArrayLike, /, weight: ArrayLike = 1.0, **columns: ArrayLike) -> SortedRows:
    """Rows as a sweep gets them, to try one by hand.

    Parameters
    ----------
    score : array
        The rows are put in its order.
    weight : array, optional
        Their weights.
    **columns : array
        The inputs that the sweep reads, as numbers.

    Returns
    -------
    SortedRows
        Of one group.

    Examples
    --------
    >>> ud.testing.sorted_rows([3, 1, 2], x=[30, 10, 20])["x"]
    array([10., 20., 30.])
    """
    _, keys = np.unique(score, return_inverse=True)
    order = np.argsort(keys, kind="stable")

    def in_order(values: ArrayLike) -> np.ndarray:
        return np.broadcast_to(np.asarray(values, float), keys.shape)[order]

    inputs = {name: in_order(own) for name, own in columns.items()}
    return SortedRows(keys[order], inputs, in_order(weight), np.array([0, len(keys)]))


def check_statistic(statistic: Statistic, *columns: Array, pos_label: Hashable = None) -> None:
    """Check that the sweep of a `Statistic` gives the right errors, under every option.

    It takes up to 60 rows, gives them weights, and tries them as they are and with tied scores.
    Each influence value must be the derivative of the value by the logarithm of that row's weight.
    The results must not change with the scale of the weights, with the order of tied rows, beside
    other groups, or where tasks share out the rows, and the value must not jump as weights change.
    It cannot know whether the value is the one that you meant.

    Parameters
    ----------
    statistic : Statistic
        The one to check.
    *columns : array
        One for each of its inputs, in memory and without gaps.
    pos_label : hashable, optional
        Of an input of two labels, the one that counts as 1. As in a call.

    Returns
    -------
    None
        If every check passes.

    Raises
    ------
    AssertionError
        If a check fails. The message names it. Input that a call refuses raises as it does there.

    Examples
    --------
    This influence value lacks the row's weight:

    >>> def sweep(rows):
    ...     total, mass = rows.totals(rows.weight * rows["x"], rows.weight)
    ...     return total / mass, (rows["x"] - total / mass) / mass
    >>> ud.testing.check_statistic(ud.Statistic("mean", sweep, {"x": "number"}), [1, 2, 4, 8])
    Traceback (most recent call last):
    AssertionError: mean: the results depend on the scale of the weights
    """
    if not isinstance(statistic, Statistic):
        raise TypeError(f"check_statistic takes a Statistic, not a {type(statistic).__name__}")
    arrays = dict(zip(statistic.inputs, map(np.asarray, columns)))
    shapes = {own.shape for own in arrays.values()}
    if len(columns) != len(statistic.inputs) or [len(own) for own in shapes] != [1]:
        raise TypeError(f"pass one array for each of {listed(statistic.inputs)}, of one length")
    statistic._plan(*columns, pos_label=pos_label, progress=False)._quietly()  # it checks the input
    *_, score = arrays
    few = _few_rows(statistic, arrays, pos_label)
    for run in 1, 4:
        tied = few[score][np.arange(len(few[score])) // run * run]
        if run == 1 or tied[0] != tied[-1]:
            _Trial(statistic, few | {score: tied}).check()


def _few_rows(
    statistic: Statistic, arrays: dict[str, np.ndarray], pos_label: Hashable
) -> dict[str, np.ndarray]:
    """A few rows as floats, in the order of their scores. Each label has half, however rare."""
    *_, score = arrays
    labels = np.zeros(len(arrays[score]), bool)
    for name, role in statistic.inputs.items():
        if role in ("binary", "class"):
            labels = arrays[name] == (
                np.unique(arrays[name])[-1] if pos_label is None else pos_label
            )
            arrays = arrays | {name: labels}
    if statistic.inputs[score] == "order":
        arrays = arrays | {score: np.unique(arrays[score], return_inverse=True)[1]}
    rng, halves = np.random.default_rng(0), map(np.flatnonzero, (labels, ~labels))
    rows = np.concatenate([rng.permutation(own)[: _ROWS // 2] for own in halves])
    rows = rows[np.argsort(arrays[score][rows])]
    return {name: own[rows].astype(float) for name, own in arrays.items()}


class _Trial:
    def __init__(self, statistic: Statistic, columns: Mapping[str, np.ndarray]) -> None:
        *_, score = columns.values()
        self.statistic, self.sweep, self.size = statistic, statistic._as_sweep(), len(score)
        self.keys = order_keys(score, np.dtype(float), statistic.name)
        self.columns, self.rng = columns, np.random.default_rng(0)
        self.weights = self.rng.uniform(0.5, 2, self.size)
        self.value, self.influence = self._solved(self.weights)

    def _records(self, weights: np.ndarray, rows: np.ndarray | slice) -> dict[str, np.ndarray]:
        columns = {COLUMN + name: own[rows] for name, own in self.columns.items()}
        return columns | {"weights": weights[rows]}

    def _solved(
        self, weights: np.ndarray, rows: np.ndarray | slice = slice(None), *starts: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sweep on some rows, as one group unless others have their `starts`."""
        keys = self.keys[rows]
        edges = np.array([0, *starts, len(keys)])
        (values,), (influence,) = self.sweep.solved(keys, self._records(weights, rows), edges)
        return values, influence

    def _fail(self, fault: str) -> AssertionError:
        return AssertionError(f"{self.statistic.name}: {fault}")

    def _require(
        self, values: np.ndarray, influence: np.ndarray, rows: np.ndarray | slice, fault: str
    ) -> None:
        reach = 1e-9 * (np.abs(self.influence).max() + abs(self.value.item()))
        gaps = np.append(values - self.value, influence - self.influence[rows])
        if not (np.abs(gaps) <= reach).all():
            raise self._fail(fault)

    def check(self) -> None:
        if not np.isfinite(np.append(self.value, self.influence)).all():
            raise self._fail(
                f"the value, or an influence value, is not finite on {self.size} of these rows, "
                "drawn at random; if it is undefined on so few, pass rows that vary more"
            )
        low, high = self.statistic.bounds
        if not low - 1e-9 <= self.value.item() <= high + 1e-9:
            raise self._fail(f"the value {self.value.item():g} lies outside its bounds")
        self._check_groups()
        self._check_ranges()
        self._check_ties()
        self._check_scale()
        self._check_influence()
        self._check_jumps()

    def _check_groups(self) -> None:
        before, everyone = np.arange(0, self.size, 3), np.arange(self.size)
        values, influence = self._solved(self.weights, np.append(before, everyone), len(before))
        fault = f"the results of a group change beside another group; {BY_SUMS}"
        self._require(values[1], influence[len(before) :], everyone, fault)

    def _check_ranges(self) -> None:
        """Each distinct score is a range, as where tasks share out the rows."""
        starts = np.unique(self.keys, return_index=True)[1].tolist()
        ranges = [slice(*own) for own in pairwise([*starts, self.size])]
        parts = [(self.keys[own], self._records(self.weights, own)) for own in ranges]
        outside = [NOTHING_KNOWN] * len(parts)
        for _ in range(self.sweep.passes):
            sums = [self.sweep.summed(*part, own) for part, own in zip(parts, outside)]
            if len(set(map(len, sums))) > 1:
                raise self._fail(EQUALLY_OFTEN)
            outside = Outside.of_ranges(np.array(sums), [False] * len(parts))
        fault = f"the results change where tasks share out the rows; {BY_SUMS}"
        for rows, (keys, records), own in zip(ranges, parts, outside):
            (value,), (moves,) = self.sweep.solved(keys, records, np.array([0, len(keys)]), own)
            found = value, moves
            self._require(*found, rows, fault)

    def _check_ties(self) -> None:
        rows = np.lexsort([self.rng.random(self.size), self.keys])
        fault = "the results depend on the order of tied rows, or the rows' values differ"
        self._require(*self._solved(self.weights, rows), rows, fault)

    def _check_scale(self) -> None:
        fault = "the results depend on the scale of the weights"
        self._require(*self._solved(3 * self.weights), slice(None), fault)
        for name in (name for name, role in self.statistic.inputs.items() if role == "class"):
            fault = (
                f"the results depend on the shares of the labels of {name}; its role is 'binary'"
            )
            self._require(
                *self._solved(self.weights * (1 + self.columns[name])), slice(None), fault
            )

    def _check_influence(self) -> None:
        steps = np.exp(_STEP * np.eye(self.size))
        rises = [
            self._solved(self.weights * s)[0] - self._solved(self.weights / s)[0] for s in steps
        ]
        slopes = np.ravel(rises) / (2 * _STEP)
        worst = np.abs(slopes - self.influence).argmax()
        reach = 1e-5 * np.abs(slopes).max() + 1e-8 * abs(self.value.item())
        if abs(slopes[worst] - self.influence[worst]) > reach:
            raise self._fail(
                f"an influence value is {self.influence[worst]:.6g}, but the derivative by the "
                f"logarithm of that row's weight ({self.weights[worst]:.6g}) is {slopes[worst]:.6g}"
            )

    def _check_jumps(self) -> None:
        """Weight moves from low scores to high ones, which carries rows over any cut-off."""
        tilt = np.linspace(-3, 3, self.size) / _PATH_STEPS
        path = range(-_PATH_STEPS // 2, _PATH_STEPS // 2)
        solved = [self._solved(self.weights * np.exp(step * tilt)) for step in path]
        values, influence = map(np.array, zip(*solved))
        reach = np.abs(influence) @ np.abs(tilt) + 1e-9 * np.abs(values[:, 0])
        if (np.abs(np.diff(values[:, 0])) > 2 * (reach[1:] + reach[:-1])).any():
            raise self._fail(
                "the value jumps as the weights change, so its influence values miss part of its "
                "error; a row at a cut-off must count in part"
            )
