"""A user's loss and gradient as a risk."""

import math
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...kernels.user import UserKernel, checked_degrees
from ...samples.rows import Picked, Rows
from ...tuples.contract import slots_of
from .contract import Differentiable, Total

_REACHES = 1e-5, 1e-5, 1e-3, 1e-7, 1e-9, 1e-12
_CHECKED_TUPLES = 7


class Risk(Differentiable, UserKernel):
    """A loss of your own over tuples of rows, with its gradient.

    Both functions take the parameters `x`, then a batch of b rows for each row of a tuple, as a
    kernel does.

    Parameters
    ----------
    loss : callable
        Returns shape (b,).
    gradient : callable
        Returns one gradient per tuple, of shape `(b, *x.shape)`, or their mean, shaped as `x`.
    degrees : int or sequence of int
        The number of rows that a tuple takes from each sample.
    symmetric : bool, default False
        A promise that swapping rows of one sample changes nothing. It saves work.
    check : bool, default True
        Compare the gradient with finite differences on a few tuples, before any work.

    Examples
    --------
    The shift from one sample to another, by least squares over their pairs:

    >>> def loss(x, a, b):
    ...     return (b - a - x[0]) ** 2
    >>> def gradient(x, a, b):
    ...     return -2 * (b - a - x[0])[:, None]
    >>> risk, a = ud.learn.Risk(loss, gradient, degrees=(1, 1)), np.linspace(0, 1, 50)
    >>> print(ud.learn.minimize(risk, a, a + 3, x0=[0.0], rng=0).x.round(1))
    [3.]
    """

    def __init__(
        self,
        loss: Callable[..., ArrayLike],
        gradient: Callable[..., ArrayLike],
        *,
        degrees: int | Sequence[int],
        symmetric: bool = False,
        check: bool = True,
    ) -> None:
        if not callable(loss) or not callable(gradient):
            raise TypeError("a Risk takes two functions: the loss and its gradient")
        self._loss, self._gradient, self._check = loss, gradient, check
        of_rows = update_wrapper(partial(loss, None), loss)
        del of_rows.__wrapped__
        super().__init__(of_rows, checked_degrees(degrees), symmetric, False, (-math.inf, math.inf))

    def __call__(self, *batches: object) -> Any:
        return self._loss(self.x, *batches)

    def __repr__(self) -> str:
        return f"<risk {self.name}, degrees {self.degrees}>"

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        try:
            risk = super().calibrate(rows)
        except Exception as error:
            shapes = [[field.shape[1:] for field in own] for own in rows]
            error.add_note(
                f"The loss was tried with parameters of the shape {self.x.shape}, on samples whose "
                f"rows have the shapes {shapes}. For a sample per class, pass *split(X, y)."
            )
            raise
        if risk.shape:
            raise ValueError(f"the loss {self.name} must return one number a tuple, of shape (b,)")
        # A count that is no axis of x tells a gradient per tuple from a mean of the wrong shape.
        tuples = np.arange(_CHECKED_TUPLES + (len(self.x) == _CHECKED_TUPLES))
        slots = [
            Picked(rows[k], (tuples + s) % len(rows[k][0]))
            for s, k in enumerate(slots_of(self.degrees))
        ]
        if not np.isfinite(risk.batch_total(self.x, slots).gradient).all():
            raise ValueError(f"the gradient of {self.name} is NaN or infinite at the start")
        if self._check:
            risk._check_gradient(slots)
        return risk

    def _check_gradient(self, slots: Sequence[Picked]) -> None:
        """Near the start and not at it, where a hinge often has its kink."""
        rng, scale, slopes = np.random.default_rng(0), np.abs(self.x).max() or 1.0, []
        for reach in _REACHES:
            aside, way = rng.normal(size=(2, *self.x.shape))
            near, step = self.x + 100 * reach * scale * aside, reach * scale
            with np.errstate(all="ignore"):
                low, here, high = (
                    self.batch_total(near + s * step * way, slots) for s in (-1, 0, 1)
                )
            found, claimed = (high.loss - low.loss) / (2 * step), np.vdot(here.gradient, way)
            if not abs(found - claimed) > 0.02 * abs(found):
                return
            slopes.append(f"{claimed:.4g} where the loss has {found:.4g}")
        raise ValueError(
            f"the gradient of {self.name} does not match its loss: on a few tuples it gives a "
            f"slope of {slopes[0]}. It must be one gradient per tuple, or their mean and not their "
            "sum; Risk(..., check=False) accepts a surrogate"
        )

    def batch_total(self, x: np.ndarray, slots: Sequence[Picked]) -> Total:
        batches, count = self.batches(slots), len(slots[0].at)
        x = x.view()
        x.flags.writeable = False
        losses = self.checked(self._loss(x, *batches), count)
        gradient = np.asarray(self._gradient(x, *batches), np.float64)
        if gradient.shape not in (x.shape, (count, *x.shape)):
            raise ValueError(
                f"the gradient of {self.name} has the shape {gradient.shape} for {count} tuples; "
                f"it must be {(count, *x.shape)}, one per tuple, or {x.shape}, their mean"
            )
        summed = count * gradient if gradient.shape == x.shape else gradient.sum(axis=0)
        return Total(float(losses.sum(dtype=np.float64)), summed)
