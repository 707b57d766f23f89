"""`Work`: a statistic with its rows, whether those lie in a store or in a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from .._utils.errors import BadValue, Undefined
from .._utils.messages import counted
from ..inference.dependence import Dependence
from ..inference.result_rows import SMALLEST_ROOT
from ..inference.statistic import BoundStatistic
from ..samples.form import Form
from ..samples.layout import Layout
from ..samples.rows import Rows
from ..samples.values import Magnitude, magnitude
from .runner import Immediate, Ref, Runner
from .scheme import Problem, Scheme

_Value = TypeVar("_Value")


class Work(ABC):
    statistic: BoundStatistic
    seed: int

    @property
    @abstractmethod
    def forms(self) -> Sequence[Form]: ...

    @abstractmethod
    def layouts(self, thorough: bool) -> list[Layout]: ...

    @abstractmethod
    def dependence(self, statistic: BoundStatistic) -> Dependence: ...

    @abstractmethod
    def compute(
        self, problem: Problem, passes: Callable[[Runner], Ref[_Value]], label: str
    ) -> _Value:
        """The result of some passes over the rows, which need not have their tags."""

    def problem(self, thorough: bool = True) -> Problem:
        """The statistic with its rows counted. Unless `thorough`, rows with NaN are among them."""
        statistic, layouts, forms = self.statistic, self.layouts(thorough), self.forms
        for form, layout, degree in zip(forms, layouts, statistic.degrees):
            if layout.size < degree:
                raise Undefined(
                    f"{form.cleaner.name} has {counted(layout.size, 'row')}"
                    f"{' without NaN' if form.cleaner.omit else ''}, but {statistic.name} needs "
                    f"at least {degree}: the statistic is undefined"
                )
        row_bytes = tuple(form.row_bytes for form in forms)
        return Problem(
            statistic, tuple(layouts), row_bytes, self.seed, 0, self.dependence(statistic)
        )

    def calibrated(self, problem: Problem) -> Problem:
        numbers = problem.statistic.pilot(problem.sizes)
        if numbers is None:
            return problem
        statistic = self.rows(problem, numbers, problem.statistic.calibrate)
        return replace(problem, statistic=statistic, dependence=self.dependence(statistic))

    def rows(
        self, problem: Problem, numbers: Sequence[np.ndarray], use: Callable[[list[Rows]], _Value]
    ) -> _Value:
        """What a task makes of a few rows of each sample. Only their blocks are read."""

        def pilot(on: Runner) -> Ref[_Value]:
            return on.task(_calibrate, use, on.take(list(numbers)), multiplies=False)

        return self.compute(problem, pilot, f"{problem.statistic.name}, pilot")

    def check_underflow(
        self,
        value: np.ndarray | float,
        variance: np.ndarray | float,
        problem: Problem | None = None,
    ) -> None:
        """A result that is 0, or has no error, may come from differences too small to square."""
        vanished = (np.abs(value) < SMALLEST_ROOT) & ~(np.asarray(variance) > SMALLEST_ROOT**2)
        for k, form in enumerate(self.forms) if vanished.any() else ():
            if not form.subtracted:
                continue
            problem, passes = problem or self.problem(), partial(_widest, k, form.subtracted)
            if self.compute(problem, passes, "check the scale") == Magnitude.TINY:
                raise BadValue(
                    f"{self.statistic.name} underflows float64 on these samples; rescale them"
                )


class InTask(Work):
    """Rows that a task holds, such as those of one group."""

    def __init__(
        self,
        statistic: BoundStatistic,
        forms: Sequence[Form],
        samples: Sequence[Rows],
        dependence: Dependence,
        seed: int,
    ) -> None:
        self.statistic, self._forms, self._dependence, self.seed = (
            statistic,
            forms,
            dependence,
            seed,
        )
        self._samples = [form.cleaner.in_label_order(rows) for form, rows in zip(forms, samples)]

    @property
    def forms(self) -> Sequence[Form]:
        return self._forms

    def layouts(self, thorough: bool) -> list[Layout]:
        return [form.layout([form.counted(rows)]) for form, rows in zip(self._forms, self._samples)]

    def dependence(self, statistic: BoundStatistic) -> Dependence:
        return self._dependence.for_width(statistic.width)

    def compute(
        self, problem: Problem, passes: Callable[[Runner], Ref[_Value]], label: str
    ) -> _Value:
        on = Immediate(self._samples, problem.layouts)
        return on.value(passes(on))

    def run(self, scheme: Scheme) -> object:
        """The scheme's merged state."""
        return self.compute(scheme.problem, lambda on: on.total(scheme.run(on)), scheme.name)


def _calibrate(use: Callable[[list[Rows]], _Value], rows: list[Rows]) -> _Value:
    return use(rows)


def _widest(k: int, places: Sequence[int], on: Runner) -> Ref[Magnitude]:
    """How far apart the numbers in some fields of sample k lie."""
    ends = on.scan(_find_ends, places, blocks=on.blocks_of([k]))
    return on.task(_Ends.widest, on.merge(ends))


def _find_ends(places: Sequence[int], k: int, block: int, rows: Rows) -> "_Ends":
    floats = [rows[f] for f in places if rows[f].dtype.kind == "f" and len(rows[f])]
    if not floats:
        return _Ends(np.array(np.inf), np.array(-np.inf))
    values = np.hstack([field.reshape(len(field), -1) for field in floats])
    return _Ends(values.min(axis=0), values.max(axis=0))


class _Ends(NamedTuple):
    """The least and the greatest of each feature of floats."""

    low: np.ndarray
    high: np.ndarray

    def merge(self, other: "_Ends") -> "_Ends":
        return _Ends(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    @np.errstate(over="ignore", invalid="ignore")
    def widest(self) -> Magnitude:
        return magnitude(np.atleast_1d(self.high - self.low))
