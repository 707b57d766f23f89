"""The loss "neighbours" of `MetricLearner` (Goldberger, Roweis, Hinton and Salakhutdinov 2004).

Each row of a random block picks another, the nearer the likelier. The loss is the chance that it
picks one of another label. It belongs to the whole block, so it is no kernel for `ustat`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._utils.errors import Undefined
from .._utils.sums import Added
from ..samples.rows import Picked
from ..samples.values import Role
from .covariance import Covariance
from .risks.contract import Total
from .risks.metric import Mahalanobis
from .sgd import State

MAX_BATCH = 2048
_LEAST_FRIENDS = 4
_SHARPNESSES = 2.0 ** np.arange(-1, 5, 0.5)
_STRIDE = 0.005


class Neighbours(Mahalanobis):
    """A block is the rows of a batch of random pairs."""

    name = "neighbours"
    degrees = (2,)
    roles: tuple[Role, ...] = ("vector", "class")
    factored = True

    def _block(self, slots: Sequence[Picked]) -> tuple[np.ndarray, np.ndarray]:
        """Each row once, or it would be its own neighbour; and which rows share a label."""
        rows = np.concatenate([self.floats(slot)[0] for slot in slots])
        marks = np.einsum("if,f->i", rows, np.random.default_rng(0).random(rows.shape[1]))
        once = np.unique(marks, return_index=True)[1]
        labels = np.unique(np.concatenate([slot.field(1) for slot in slots])[once], False, True)[1]
        return rows[once] - rows.mean(axis=0), labels[:, None] == labels

    def total(self, x: np.ndarray, slots: Sequence[Picked]) -> Total:
        rows, alike = self._block(slots)
        rows = rows if self.basis is None else rows * self.basis
        if len(rows) < 2:
            return Total(0.0, np.zeros_like(x))
        mapped = (rows @ x.T).astype(np.float32)
        picks = _picks(mapped)
        right = np.einsum("ij,ij->i", picks, alike)
        picks *= alike - right[:, None]  # the loss's slope in each squared distance
        pulls = picks.sum(axis=0)[:, None] * mapped - picks @ mapped - picks.T @ mapped
        pairs = len(slots[0].at)
        return Total(pairs * (1 - float(right.mean())), 2 * pairs / len(rows) * pulls.T @ rows)

    def losses(self, maps: Sequence[np.ndarray], slots: Sequence[Picked]) -> Added:
        """The loss of each map and sharpness.

        The logarithm punishes a map that is sure and wrong.
        """
        (rows, alike), losses = self._block(slots), np.zeros((len(maps), len(_SHARPNESSES)))
        for m, s in np.ndindex(losses.shape) if len(rows) > 1 else ():
            picks = _picks((rows @ maps[m].T * _SHARPNESSES[s]).astype(np.float32))
            losses[m, s] = -np.log(np.einsum("ij,ij->i", picks, alike) + 1e-3).sum()
        return Added(losses)


class PairedNeighbours(Neighbours):
    """Neighbours for so many labels that a random block would seldom hold two rows of one."""

    roles = ("vector", "label")
    support = "same label"


def neighbours_for(rows_by_label: np.ndarray, batch_size: int) -> Neighbours:
    rows = rows_by_label.astype(float)
    friends = 2 * batch_size * (rows @ (rows - 1)) / rows.sum() ** 2
    return Neighbours() if friends >= _LEAST_FRIENDS else PairedNeighbours()


def _picks(mapped: np.ndarray) -> np.ndarray:
    """The chance that row i picks row j."""
    picks = (2 * mapped) @ mapped.T
    picks -= np.einsum("jr,jr->j", mapped, mapped)
    np.fill_diagonal(picks, -np.inf)
    picks -= picks.max(axis=1, keepdims=True)
    np.exp(np.maximum(picks, -40, out=picks), out=picks)  # tinier numbers are slow
    picks /= picks.sum(axis=1, keepdims=True)
    return picks


def starts(covariance: Covariance, rank: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The features' scales and the leading principal components: as given, and standardised.

    Whitening would start far worse, as it blows up the directions that hold only noise.
    """
    standardising, correlations = covariance.standardised()
    if not standardising.any():
        raise Undefined("every feature of X is constant, so no metric tells its rows apart")
    varies, found = standardising > 0, []
    for scales in varies * standardising[varies].min(), standardising:
        deviations = np.divide(scales, standardising, out=np.zeros(len(scales)), where=varies)
        values, vectors = np.linalg.eigh(correlations * np.outer(deviations, deviations))
        found.append(
            (scales * np.sqrt(rank / values[-rank:].sum()), vectors.T[::-1][:rank] / np.sqrt(rank))
        )
    return found


def best_start(
    candidates: Sequence[tuple[np.ndarray, np.ndarray]], losses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    m, s = divmod(int(losses.argmin()), len(_SHARPNESSES))
    return candidates[m][0] * _SHARPNESSES[s], candidates[m][1]


@dataclass(frozen=True)
class Paced:
    """Steps of a set length for a gradient of the usual size. They fall to nearly 0 at the end."""

    steps: int

    def __call__(self, state: State) -> float:
        usual = np.sqrt(state.squares / state.step) or 1.0
        return _STRIDE * (self.steps + 1 - state.step) / self.steps / usual
