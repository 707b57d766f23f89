"""Stochastic gradient descent: a pure step, and the legs of many steps that the engine runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._utils.messages import listed, positive_number
from ..engine.progress import bar
from ..samples.rows import Picked
from .batches import Steps
from .checkpoints import Checkpoint
from .erm import Path, Report
from .objectives import Constraints, Training, check_finite
from .risks.contract import Differentiable

MAX_STEPS = 10**9
MAX_BATCH = 10**7
_POWERS = {"constant": 0.0, "sqrt": 0.5, "inverse": 1.0}
_HISTORY = 100
_LEAST_LEG = 1000
_BYTES_A_STEP = 2**15
"""Reading this much takes about as long as a small step."""


class State(NamedTuple):
    step: int
    x: np.ndarray
    mean: np.ndarray
    reach: float
    """The farthest that x has been from its start."""
    squares: float
    """The sum of the gradients' squared norms."""
    window: float
    """The sum of the objective since the last entry of the history."""
    history: tuple[tuple[int, float], ...]


Rate = Callable[[State], float]


@dataclass(frozen=True)
class Schedule:
    size: float | Callable[[int], float]
    power: float = 0.0

    def __call__(self, state: State) -> float:
        if callable(self.size):
            return positive_number("the step from step_size", self.size(state.step))
        return self.size / state.step**self.power


def distance_over_gradients(state: State) -> float:
    """The rule of Ivgi, Hinder and Carmon (2023), which has nothing to tune."""
    return state.reach / (np.sqrt(state.squares) or 1.0)


def rate_of(step_size: Any, schedule: str | None) -> Rate:
    if step_size is None or callable(step_size):
        if schedule is not None:
            raise ValueError("schedule needs a number as step_size")
        return distance_over_gradients if step_size is None else Schedule(step_size)
    if schedule not in (None, *_POWERS):
        raise ValueError(f"schedule must be one of {listed(_POWERS)}, not {schedule!r}")
    return Schedule(positive_number("step_size", step_size), _POWERS[schedule or "sqrt"])


@dataclass(frozen=True)
class Descent:
    risk: Differentiable
    constraints: Constraints
    rate: Rate
    steps: int
    averaged: bool
    """Whether the result is the mean over the second half of the steps."""
    stride: float = np.inf
    """The longest step, as a share of the parameters' norm."""

    @property
    def settings(self) -> dict[str, Any]:
        """What a checkpoint must agree in."""
        probes = [State(t, *self.start()[1:]) for t in (1, self.steps // 2 + 1, self.steps)]
        rates = [float(f"{self.rate(state):.6g}") for state in probes]
        return {"steps": self.steps, "average": self.averaged, "step_size": rates}

    def start(self) -> State:
        x = self.risk.x
        return State(0, x, x, 1e-4 * (1 + float(np.linalg.norm(x))), 0.0, 0.0, ())

    @np.errstate(all="ignore")
    def step(self, state: State, slots: Sequence[Picked], scale: float) -> State:
        t, (loss, gradient) = state.step + 1, self.risk.total(state.x, slots)
        value, gradient = self.constraints.penalised(state.x, scale * loss, scale * gradient)
        square = float(np.vdot(gradient, gradient))
        if not np.isfinite(value + square):
            check_finite(self.risk.name, state.x, value, gradient, f" at step {t:,}")
        state = state._replace(step=t, squares=state.squares + square, window=state.window + value)
        rate = self.rate(state)
        if self.stride < np.inf:
            rate = min(rate, self.stride * float(np.linalg.norm(state.x) / np.sqrt(square)))
        x = self.constraints.projected(state.x - rate * gradient)
        since = t - self.steps // 2
        mean = state.mean + (x - state.mean) / since if self.averaged and since > 1 else x
        state = state._replace(x=x, mean=mean)
        if self.rate is distance_over_gradients:
            state = state._replace(reach=max(state.reach, float(np.linalg.norm(x - self.risk.x))))
        if t == self.steps or t % -(-self.steps // _HISTORY) == 0:
            entry = t, float(state.window / (t - (state.history[-1][0] if state.history else 0)))
            state = state._replace(window=0.0, history=(*state.history, entry))
        return state


def descend(
    training: Training,
    descent: Descent,
    design: str,
    batch_size: int,
    checkpoint: Checkpoint,
    stored: Any,
    report: Report,
) -> Path:
    """A leg is one pass over the samples, with enough steps to be worth the reading."""
    problem, show = training.problem, training.job.progress
    leg = max(int(np.dot(problem.sizes, problem.row_bytes)) // _BYTES_A_STEP, _LEAST_LEG)
    state = descent.start() if stored is None else State(*stored)
    several = descent.steps > leg
    with bar(f"{descent.risk.name}, SGD", several and show) as draw:
        while state.step < descent.steps:
            count, number = min(leg, descent.steps - state.step), 2 + state.step // leg
            steps = Steps(training.round(number), design, batch_size, count)
            label = f"{descent.risk.name}, SGD"
            state = training.job.run(steps.starting(state, descent.step), label, quiet=several)
            checkpoint.save(tuple(state), now=state.step == descent.steps)
            draw(state.step / descent.steps)
            report(state.mean, state.step)
    check_finite(descent.risk.name, state.mean, 0.0, state.mean, "")
    marks, values = map(list, zip(*state.history))
    return Path(descent.constraints.projected(state.mean), marks, values, True)
