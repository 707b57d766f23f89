"""Bounds that hold at every size, for tuples drawn with or without replacement.

They follow Clemencon, Robbiano and Tressou (2013), with Hoeffding's inequality applied to the
width of the kernel's range, which their constants understate for kernels of both signs.

A class of kernels has either `n_kernels` members or a `vc_dimension`. Sauer's lemma counts only
indicator kernels, so for other infinite classes the constants are a guide.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .._utils.messages import positive_integer, positive_number


@dataclass(frozen=True)
class _Setting:
    width: float
    magnitude: float
    kappa: int | None
    """The most disjoint tuples that the samples hold."""
    log_count: float
    """Of the kernels that the tuples can tell apart."""
    vc_dimension: float | None

    def log_term(self, delta: float) -> float:
        return self.log_count + math.log(2 / delta)

    def monte_carlo(self, n_tuples: int, delta: float) -> float:
        return self.width * math.sqrt(self.log_term(delta) / (2 * n_tuples))

    def data(self, delta: float) -> float:
        if self.kappa is None:
            raise ValueError("a bound about the population value needs sizes and degrees")
        if self.vc_dimension is None:
            return self.monte_carlo(self.kappa, delta)
        richness = math.sqrt(2 * self.vc_dimension * math.log1p(self.kappa) / self.kappa)
        chance = math.sqrt(math.log(2 / delta) / (2 * self.kappa))
        return 2 * self.magnitude * richness + self.width * chance


def _setting(
    kernel_range: tuple[float, float],
    sizes: Sequence[int] | None,
    degrees: Sequence[int] | None,
    n_kernels: int | None,
    vc_dimension: float | None,
    delta: float,
    about: str,
) -> _Setting:
    if about not in ("complete", "population"):
        raise ValueError(f"about must be 'complete' or 'population', not {about!r}")
    if not positive_number("delta", delta) < 1:
        raise ValueError(f"delta is the chance that the bound fails, so below 1, not {delta!r}")
    low, high = kernel_range
    width = positive_number("the width of kernel_range", high - low)
    if n_kernels is not None and vc_dimension is not None:
        raise ValueError("give n_kernels or vc_dimension, not both")
    kappa, n_total = None, 0
    if sizes is not None or degrees is not None or vc_dimension is not None:
        if sizes is None or degrees is None or not len(sizes) == len(degrees) > 0:
            raise ValueError("sizes and degrees are needed, each with one number per sample")
        sizes = [positive_integer("each of the sizes", n) for n in sizes]
        degrees = [positive_integer("each of the degrees", d) for d in degrees]
        kappa = min(n // d for n, d in zip(sizes, degrees))
        if not kappa:
            raise ValueError(f"the sizes {sizes} hold no tuple of the degrees {degrees}")
        n_total = math.prod(map(math.comb, sizes, degrees))
    if vc_dimension is None:
        log_count = math.log(positive_integer("n_kernels", 1 if n_kernels is None else n_kernels))
    else:
        log_count = positive_number("vc_dimension", vc_dimension) * math.log(1 + n_total)
    return _Setting(width, max(abs(low), abs(high)), kappa, log_count, vc_dimension)


def deviation(
    n_tuples: int | None,
    *,
    kernel_range: tuple[float, float],
    about: str = "complete",
    sizes: Sequence[int] | None = None,
    degrees: Sequence[int] | None = None,
    n_kernels: int | None = None,
    vc_dimension: float | None = None,
    delta: float = 0.05,
) -> float:
    """An error that no kernel of a class exceeds, except with probability `delta`.

    Parameters
    ----------
    n_tuples : int or None
        The tuples drawn, with or without replacement. None stands for the complete statistic.
    kernel_range : (float, float)
        The least and the greatest value of the kernels.
    about : {"complete", "population"}, default "complete"
        "complete" bounds the error of the draw alone, and "population" that of the data too.
    sizes, degrees : sequence of int, optional
        Per sample, its rows and how many a tuple takes. "population" and `vc_dimension` need them.
    n_kernels : int, optional
        The size of a finite class. The default is one kernel.
    vc_dimension : float, optional
        In place of `n_kernels`, the Vapnik-Chervonenkis dimension of an infinite class.
    delta : float, default 0.05
        The chance that the bound fails.

    Returns
    -------
    float
        The bound on the absolute error, in the kernel's units.

    Examples
    --------
    >>> round(ud.bounds.deviation(10_000, kernel_range=(0, 1)), 4)
    0.0136
    """
    setting = _setting(kernel_range, sizes, degrees, n_kernels, vc_dimension, delta, about)
    if n_tuples is None:
        return setting.data(delta) if about == "population" else 0.0
    n_tuples = positive_integer("n_tuples", n_tuples)
    if about == "complete":
        return setting.monte_carlo(n_tuples, delta)
    return setting.data(delta / 2) + setting.monte_carlo(n_tuples, delta / 2)


def excess_risk(
    n_tuples: int | None,
    *,
    kernel_range: tuple[float, float],
    sizes: Sequence[int],
    degrees: Sequence[int],
    n_kernels: int | None = None,
    vc_dimension: float | None = None,
    delta: float = 0.05,
) -> float:
    """A bound on the excess of the true risk of the kernel that does best on the tuples.

    Parameters
    ----------
    n_tuples, kernel_range, sizes, degrees, n_kernels, vc_dimension, delta
        As for `deviation`. One of `n_kernels` and `vc_dimension` is needed.

    Returns
    -------
    float
        Twice the `deviation` from the population value.

    Examples
    --------
    >>> data = {"sizes": [100_000], "degrees": [2]}
    >>> round(ud.bounds.excess_risk(100_000, kernel_range=(0, 1), n_kernels=20, **data), 3)
    0.029
    """
    if n_kernels is None and vc_dimension is None:
        raise ValueError("the excess risk needs the size of the class: n_kernels or vc_dimension")
    return 2 * deviation(
        n_tuples,
        kernel_range=kernel_range,
        about="population",
        sizes=sizes,
        degrees=degrees,
        n_kernels=n_kernels,
        vc_dimension=vc_dimension,
        delta=delta,
    )


def tuples_needed(
    error: float,
    *,
    kernel_range: tuple[float, float],
    about: str = "complete",
    sizes: Sequence[int] | None = None,
    degrees: Sequence[int] | None = None,
    n_kernels: int | None = None,
    vc_dimension: float | None = None,
    delta: float = 0.05,
) -> int:
    """The fewest tuples whose `deviation` is at most `error`.

    Parameters
    ----------
    error : float
        The absolute error to stay within.
    kernel_range, about, sizes, degrees, n_kernels, vc_dimension, delta
        As for `deviation`.

    Returns
    -------
    int
        The number of tuples.

    Raises
    ------
    ValueError
        If no number suffices, because the data alone allow a larger error.

    Examples
    --------
    >>> ud.bounds.tuples_needed(0.01, kernel_range=(0, 1))
    18445
    """
    setting = _setting(kernel_range, sizes, degrees, n_kernels, vc_dimension, delta, about)
    error = positive_number("error", error)
    if about == "population":
        delta /= 2
        if (data := setting.data(delta)) >= error:
            raise ValueError(
                f"no number of tuples suffices: with these sizes the data alone allow an error "
                f"of {data:.4g}, and {error:g} was asked for"
            )
        error -= data
    return math.ceil(setting.log_term(delta) / 2 * (setting.width / error) ** 2)
