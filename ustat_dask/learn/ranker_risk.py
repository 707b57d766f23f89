"""The risk that a ranker minimises, as its options ask for it, and the axes on which it does."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from typing import TypeAlias, cast

import numpy as np

from ..engine.job import Job
from ..samples.sample import Extras, Sample
from .all_pairs import AllPairs, TrainingTable
from .covariance import covariance_of
from .group_pairs import GroupPairs
from .objectives import Constraints, Objective, Training
from .risks import Ranking

_CURVATURE = 0.4
"""Roughly that of the loss in a margin, times the two rows of a pair."""
_LEAST_VARIANCE = 1e-10
"""Of a combination of standardised features. Less is not scaled up any further."""
_NO_VARIANCE = 1e-13
"""Less is rounding, and gets no weight."""


class _DrawnTuples:
    """The risk on tuples that are drawn once, with what `AllPairs` tells of the rows."""

    def __init__(self, training: Training, objective: Objective) -> None:
        self._objective, self.sizes = objective, np.array(training.problem.sizes)
        self.covariance = objective.tuples.reduce(covariance_of, training.risk)
        self.mean = self.covariance.mean

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        return self._objective(x)


_Risk: TypeAlias = _DrawnTuples | AllPairs | GroupPairs


def job_of(training: Training, table: Sample, labels: Sequence[Hashable]) -> Job:
    """The whole table, with its weights and its keys."""
    return Job(
        TrainingTable(cast(Ranking, training.risk), labels),
        [table],
        training.problem.seed,
        training.job.progress,
    )


def risk_of(training: Training, job: Job, n_tuples: int | None, lifetime: ExitStack) -> _Risk:
    if n_tuples is not None:
        objective = Objective(training, "replacement", n_tuples, Constraints())
        return _DrawnTuples(training, lifetime.enter_context(objective))
    if job.samples[0].keys:
        return GroupPairs(job, lifetime)
    return AllPairs(job, training.problem.sizes)


def outline(risk: _Risk, extras: Extras) -> str | None:
    """What tells a checkpoint that the weights or the groups have changed."""
    if extras.weights is None and not extras.within:
        return None
    return f"{risk(risk.covariance.standardised()[0])[0]:.7g}"


def whitened_axes(
    correlations: np.ndarray, alpha: float, eased: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Axes along which the penalised risk curves alike, and the penalty's weight on each.

    A plain ridge would erase a signal that lies in the difference of two nearly equal features.
    """
    variances, axes = np.linalg.eigh(correlations)
    axes = axes * (variances > _NO_VARIANCE)
    variances = np.maximum(variances, _LEAST_VARIANCE)
    weights = alpha * (np.minimum(len(variances) ** 0.5 * variances, 1) if eased else 1)
    curvatures = _CURVATURE * variances + weights
    return axes / np.sqrt(curvatures), weights / curvatures
