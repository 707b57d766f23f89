"""Minimising an objective on fixed tuples: SciPy's L-BFGS, or projected gradients."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import optimize

from .checkpoints import Checkpoint, close
from .objectives import Constraints

Function = Callable[[np.ndarray], tuple[float, np.ndarray]]
Report = Callable[[np.ndarray, int], object]

_MEMORY = 10
_HALVINGS = 40


class Path(NamedTuple):
    """Where an optimiser ended, and how it came there."""

    x: np.ndarray
    steps: list[int]
    values: list[float]
    converged: bool


class Replay:
    """An objective that records its answers in a checkpoint, and gives recorded ones first.

    SciPy's state cannot be saved, but the same answers lead it back to the same state.
    """

    def __init__(self, function: Function, checkpoint: Checkpoint, record: list | None) -> None:
        self._function, self._checkpoint = function, checkpoint
        self.record, self._calls = list(record or ()), 0

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        if self._checkpoint.path is None:
            return self._function(x)
        if self.record and not self._calls:
            # Other chunks can draw other tuples, whose answers would not go with those recorded.
            value, gradient = self._function(x)
            if not close(np.append(*self.record[0][1:]), np.append(value, gradient)):
                self.record = []
        mark, self._calls = float(np.vdot(x, np.cos(np.arange(x.size)))), self._calls + 1
        if self._calls > len(self.record) or self.record[self._calls - 1][0] != mark:
            self.record[self._calls - 1 :] = [(mark, *self._function(x))]
            self._checkpoint.save(self.record)
        _, value, gradient = self.record[self._calls - 1]
        return value, gradient.copy()

    def finish(self) -> None:
        self._checkpoint.save(self.record, now=True)


def solve(
    function: Function,
    x0: np.ndarray,
    constraints: Constraints,
    steps: int,
    tolerance: float,
    report: Report,
) -> Path:
    """Minimise the function, until a step gains less than `tolerance` times its size."""
    start = function(x0)
    values = [start[0]]
    # SciPy's tolerances are absolute below 1, which would stop it at once on a small risk.
    unit = abs(start[0]) or 1.0

    def took(x: np.ndarray, value: float) -> None:
        if value < -1e15 * unit:
            raise ValueError(f"the fit diverged to {value:.3g}: the risk has no minimum")
        values.append(value)
        report(x, len(values) - 1)

    if constraints.project is None:
        x, converged = _quasi_newton(function, x0, start, unit, steps, tolerance, took)
        return Path(x, list(range(len(values))), values, converged)
    x = x0
    for x, value in _projected(function, x0, start, constraints):
        took(x, value)
        stalled = len(values) > 2 * _MEMORY and values[-2 * _MEMORY] - value <= tolerance * unit
        if stalled or len(values) > steps:
            break
    return Path(x, list(range(len(values))), values, len(values) <= steps)


def _quasi_newton(
    function: Function,
    x0: np.ndarray,
    start: tuple[float, np.ndarray],
    unit: float,
    steps: int,
    tolerance: float,
    took: Callable[[np.ndarray, float], None],
) -> tuple[np.ndarray, bool]:
    def flat(x: np.ndarray) -> tuple[float, np.ndarray]:
        x = x.reshape(x0.shape)
        value, gradient = start if np.array_equal(x, x0) else function(x)
        return value / unit, gradient.ravel() / unit

    def callback(intermediate_result: optimize.OptimizeResult) -> None:
        took(intermediate_result.x.reshape(x0.shape).copy(), intermediate_result.fun * unit)

    options = {"maxiter": steps, "maxfun": 50 * steps, "ftol": tolerance, "gtol": 0, "maxls": 50}
    found = optimize.minimize(
        flat, x0.ravel(), jac=True, method="L-BFGS-B", callback=callback, options=options
    )
    # A line search that finds no lower point is how a hinge ends, but not at the first step.
    stuck = found.status == 2 and not found.nit
    return found.x.reshape(x0.shape), found.status != 1 and not stuck


def _projected(
    function: Function, x: np.ndarray, start: tuple[float, np.ndarray], constraints: Constraints
) -> Iterator[tuple[np.ndarray, float]]:
    """Projected gradients with Barzilai and Borwein's steps. Yields the best point so far.

    Trial points are projected too, so that a set that is not convex is never left.
    """
    (value, gradient), values = start, [start[0]]
    best, step = (x, value), max(float(np.linalg.norm(x)), 1.0) / (np.linalg.norm(gradient) or 1.0)
    while True:
        for _ in range(_HALVINGS):
            trial = constraints.projected(x - step * gradient)
            move = trial - x
            if not move.any():
                return
            value, slope = function(trial)
            if value <= max(values[-_MEMORY:]) - 1e-4 * np.vdot(move, move) / step:
                break
            step /= 2
        else:
            return
        curvature = np.vdot(move, slope - gradient)
        step = min(np.vdot(move, move) / curvature, 100 * step) if curvature > 0 else 4 * step
        x, gradient, values = trial, slope, [*values, value]
        best = min(best, (x, value), key=lambda point: point[1])
        yield best
