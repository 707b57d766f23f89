"""A risk is a kernel with parameters and a gradient."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ...samples.rows import Picked
from ...tuples.contract import Kernel, Traits, batch_of


class Total(NamedTuple):
    """Sums over some tuples."""

    loss: float
    gradient: np.ndarray

    def merge(self, other: "Total") -> "Total":
        return Total(self.loss + other.loss, self.gradient + other.gradient)


class Differentiable(Kernel):
    traits = Traits(not_finite="the loss {name} gave NaN or infinity on some tuple")
    _x: np.ndarray | None = None

    def at(self, parameters: ArrayLike) -> Self:
        """Fix the parameters.

        Parameters
        ----------
        parameters : array
            Finite numbers, in the shape that the loss takes.

        Returns
        -------
        kernel
            The loss at these parameters, for `ustat`, `select` or gossip. The risk is not changed.

        Examples
        --------
        >>> kernel = ud.learn.risks.Ranking("hinge").at([0.5])
        >>> print(f"{ud.ustat(kernel, [[0], [1]], [[2], [3]]):.3f}")
        0.125
        """
        return self._with(_x=as_parameters(parameters, "the parameters"))

    @property
    def x(self) -> np.ndarray:
        if self._x is None:
            raise ValueError(f"the risk {self.name} needs its parameters: pass risk.at(parameters)")
        return self._x

    def total(self, x: np.ndarray, slots: Sequence[Picked]) -> Total:
        """The loss and its gradient, summed over any number of tuples."""
        batch = batch_of(self)
        parts = (
            self.batch_total(x, [Picked(rows, at[i : i + batch]) for rows, at in slots])
            for i in range(0, len(slots[0].at), batch)
        )
        total = next(parts)
        for part in parts:
            total = total.merge(part)
        return total

    def batch_total(self, x: np.ndarray, slots: Sequence[Picked]) -> Total:
        raise TypeError(f"{type(self).__name__} does not define its gradient")


def as_parameters(given: object, name: str) -> np.ndarray:
    x = np.array(given, np.float64, order="C")
    if not x.ndim or not x.size or not np.isfinite(x).all():
        raise ValueError(f"{name} must be an array of finite numbers, with at least one axis")
    x.flags.writeable = False
    return x


def as_risk(risk: object) -> Differentiable:
    if not isinstance(risk, Differentiable):
        raise TypeError(
            "the risk must be an object from ustat_dask.learn.risks, or "
            f"ustat_dask.learn.Risk(loss, gradient, degrees=...), not a {type(risk).__name__}"
        )
    return risk
