"""Several kernels on one common set of tuples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from ..designs.policy import Verdict
from ..designs.scheme import Estimate
from ..inference.conclusion import conclude
from ..inference.result import Result
from ..kernels.contract import Kernel
from ..samples.rows import Picked, Rows
from ..samples.sample import Sample
from .joint import Joint, JointDraws


class Stacked(Kernel):
    """A column for each of some kernels of one shape."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self.kernels = list(kernels)
        first = kernels[0]
        self.name, self.degrees, self.shape = first.name, first.degrees, (len(kernels),)
        self.symmetric = all(kernel.symmetric for kernel in kernels)
        self.row_bytes = first.row_bytes
        self.bounds = min(k.bounds[0] for k in kernels), max(k.bounds[1] for k in kernels)
        if all(kernel.support == first.support for kernel in kernels):
            self.support = first.support

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernels, bound = zip(*(kernel.bind(samples) for kernel in self.kernels))
        if len({kernel.degrees for kernel in kernels}) > 1:
            raise ValueError("the candidates differ in their degrees, so they can share no tuple")
        if len({tuple(sample.roles for sample in own) for own in bound}) > 1:
            raise ValueError("the candidates take different kinds of rows; write all as functions")
        return type(self)(kernels), bound[0]

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        self._asked = [kernel.pilot(sizes) for kernel in self.kernels]
        wanted = [numbers for numbers in self._asked if numbers is not None]
        return [np.concatenate(own) for own in zip(*wanted)] if wanted else None

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        kernels, starts = [], np.zeros(len(rows), int)
        for kernel, numbers in zip(self.kernels, self._asked):
            if numbers is not None:
                stops = starts + [len(own) for own in numbers]
                own = [
                    tuple(f[a:b] for f in r) * int(b > a) for r, a, b in zip(rows, starts, stops)
                ]
                kernel, starts = kernel.calibrate(own), stops
            if kernel.width > 1:
                raise ValueError(f"the candidate {kernel.name} must give one number a tuple")
            kernels.append(kernel)
        return type(self)(kernels)

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        return np.hstack([kernel.evaluate(slots) for kernel in self.kernels])


class Comparison:
    """The columns of a run, and their paired differences."""

    def __init__(self, scheme: Joint, state: JointDraws) -> None:
        self._scheme, self._state = scheme, state

    def result(self, a: int) -> Result:
        return self._result(self._scheme.column(self._state, a))

    def difference(self, a: int, b: int) -> Result:
        name, (low, high) = self._scheme.kernel.name, self._scheme.kernel.bounds
        found = self._scheme.difference(self._state, a, b)
        if a == b:
            found = replace(found, rare=np.zeros(1, bool))
        return self._result(found, name=f"{name} difference", bounds=(low - high, high - low))

    def _result(self, found: Estimate, **facts: object) -> Result:
        problem = self._scheme.problem
        problem = replace(problem, kernel=problem.kernel._with(shape=(), **facts))
        return conclude(problem, "replacement", found, Verdict(np.zeros(1, bool), True), None)[0]
