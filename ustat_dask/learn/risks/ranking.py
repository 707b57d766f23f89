"""A convex stand-in for one minus the VUS of a linear score."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from ..._utils.jit import compiled, read_only, vectorised
from ..._utils.messages import listed
from ...samples.rows import Picked
from ...samples.sample import Sample
from ...tuples.arithmetic import ArithmeticKernel
from .contract import Differentiable, Total

LOSSES = "logistic", "hinge"


class Ranking(Differentiable, ArithmeticKernel):
    """The mean loss of the margins of all pairs in a tuple, on K classes, lowest first.

    The parameters x are the weights of a linear score, and the margin of two rows is
    `x @ (higher - lower)`.

    Parameters
    ----------
    loss : {"logistic", "hinge"}, default "logistic"
        log(1 + exp(-margin)), or max(0, 1 - margin).

    Examples
    --------
    >>> y = np.arange(200) % 2
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
    >>> risk, classes = ud.learn.risks.Ranking(), ud.split(X, y)
    >>> fit = ud.learn.minimize(risk, *classes, x0=np.zeros(2), penalty=0.1, rng=0)
    >>> print(f"{ud.auc(y, X @ fit.x):.1f}")
    1.0
    """

    name = "ranking"
    degrees: tuple[int, ...] = ()
    roles = ("vector",)
    usage = "features per class, lowest class first"
    bounds = (0.0, math.inf)

    def __init__(self, loss: str = "logistic") -> None:
        if loss not in LOSSES:
            raise ValueError(f"loss must be one of {listed(LOSSES)}, not {loss!r}")
        self.loss = loss

    def __repr__(self) -> str:
        return f"Ranking({self.loss!r})"

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        if len(samples) < 2:
            raise ValueError(f"ranking takes 2 samples or more ({self.usage}), not {len(samples)}")
        if not self.degrees:
            return self._with(degrees=(1,) * len(samples)).bind(samples)
        risk, bound = super().bind(samples)
        features = math.prod(samples[0].fields[0].row_shape)
        if self.x.shape != (features,):
            raise ValueError(f"ranking needs {features} parameters, not the shape {self.x.shape}")
        return risk, bound

    def floats(self, slot: Picked) -> tuple[np.ndarray, np.ndarray]:
        """A slot's rows, or just those in use if that is fewer."""
        rows, at = slot.rows[0], slot.at
        if len(rows) > len(at):
            rows, at = slot.field(0), np.arange(len(at))
        if self.origin is not None or rows.dtype not in (np.float32, np.float64):
            rows = self.as_float(rows)
        return read_only(rows), read_only(at)

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        return self._losses(self.x, [self.floats(slot) for slot in slots])[0]

    def total(self, x: np.ndarray, slots: Sequence[Picked]) -> Total:
        """A row is scored once, however many tuples hold it."""
        held = [self.floats(slot) for slot in slots]
        losses, slopes = self._losses(x, held)
        gradient = np.zeros_like(x)
        for (rows, at), own in zip(held, slopes):
            gradient += weighted_sum(rows, np.bincount(at, own, len(rows)))
        return Total(losses.sum(), gradient)

    def _losses(
        self, x: np.ndarray, held: Sequence[tuple[np.ndarray, np.ndarray]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each tuple's loss, and per slot and tuple the loss's slope in the score."""
        x = read_only(x)
        scores = np.array([scores_of(rows, x).take(at) for rows, at in held])
        losses, slopes = np.zeros(scores.shape[1]), np.zeros_like(scores)
        for high in range(1, len(scores)):
            margins = scores[high] - scores[:high]
            if self.loss == "hinge":
                _add_hinge(margins, losses, slopes)
            else:  # NumPy's exp and log are vectorised, and Numba's are not
                tails = np.exp(-np.abs(margins))
                _add_logistic(margins, tails, np.log(1 + tails), losses, slopes)
        pairs = math.comb(len(scores), 2)
        return losses / pairs, slopes / pairs


@vectorised
def scores_of(rows: np.ndarray, x: np.ndarray) -> np.ndarray:
    scores = np.empty(len(rows))
    for i in range(len(rows)):
        score = 0.0
        for f in range(len(x)):
            score += rows[i, f] * x[f]
        scores[i] = score
    return scores


@vectorised
def weighted_sum(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = np.zeros(rows.shape[1])
    for i in range(len(rows)):
        if weights[i]:
            for f in range(len(total)):
                total[f] += weights[i] * rows[i, f]
    return total


@compiled
def _add_hinge(margins: np.ndarray, losses: np.ndarray, slopes: np.ndarray) -> None:
    high = len(margins)
    for low in range(high):
        for t in range(len(losses)):
            short = 1 - margins[low, t]
            losses[t] += (short + abs(short)) / 2  # unlike max, it keeps a NaN
            slopes[low, t] += short > 0
            slopes[high, t] -= short > 0


@compiled
def _add_logistic(
    margins: np.ndarray, tails: np.ndarray, logs: np.ndarray, losses: np.ndarray, slopes: np.ndarray
) -> None:
    high = len(margins)
    for low in range(high):
        for t in range(len(losses)):
            margin, tail = margins[low, t], tails[low, t]
            slope = (tail if margin > 0 else 1.0) / (1 + tail)
            losses[t] += logs[low, t] + max(-margin, 0.0)
            slopes[low, t] += slope
            slopes[high, t] -= slope
