"""The answer to a run."""

import math
import numbers
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._utils.messages import counted
from .._utils.views import Lines, as_html


class Interval(NamedTuple):
    low: Any
    high: Any


@dataclass(frozen=True)
class TestResult:
    __test__ = False  # not for pytest to collect

    statistic: Any
    pvalue: Any


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """A U-statistic with its errors. They are arrays of shape (q,) for a vector-valued kernel.

    With `preserve_dims` they are DataArrays, and the counts are those of the fullest cell.

    Attributes
    ----------
    estimate : unbiased, and never clipped.
    standard_error : about the population value, from the data and the draw together.
    monte_carlo_error : about the complete statistic; 0 when every tuple was used.
    kernel, design : their names. `design` is what `auto` chose.
    n_tuples : the tuples behind the estimate.
    n_total : the product of the binomials C(n_k, d_k).
    sizes : the rows of each sample.
    seed : pass it as `rng` to replay the run.
    converged : false if the run stopped short of the Monte Carlo error that it aimed at.
    approximate : true if the kernel looks degenerate, so that the errors are only a guide.
    """

    estimate: Any
    standard_error: Any
    monte_carlo_error: Any
    kernel: str
    design: str
    n_tuples: int
    n_total: int
    sizes: tuple[int, ...]
    seed: int
    converged: bool
    approximate: bool
    _freedom: Any = field(default=math.inf)
    _bounds: tuple[float, float] = (-math.inf, math.inf)
    _degenerate_at_zero: bool = False

    def confidence_interval(self, confidence_level: float = 0.95) -> Interval:
        """A two-sided interval for the population value, clipped to the kernel's range."""
        if not isinstance(confidence_level, numbers.Real) or not 0 < confidence_level < 1:
            raise ValueError(f"confidence_level must lie between 0 and 1: {confidence_level!r}")
        reach = special.stdtrit(self._freedom, (1 + confidence_level) / 2) * self.standard_error
        least, most = self._bounds
        low, high = (
            np.minimum(np.maximum(self.estimate + sign * reach, least), most) for sign in (-1, 1)
        )
        return Interval(_named(low, "low"), _named(high, "high"))

    def test(self, null: Any, alternative: str = "two-sided") -> TestResult:
        """Test that the population value is `null`, against 'two-sided', 'less' or 'greater'."""
        if alternative not in ("two-sided", "less", "greater"):
            raise ValueError(
                f"alternative must be 'two-sided', 'less' or 'greater', not {alternative!r}"
            )
        if not np.isfinite(null).all():
            raise ValueError(f"the null value must be finite, not {null!r}")
        if self._degenerate_at_zero and np.any(np.equal(null, 0)):
            raise ValueError(
                f"{self.kernel} is degenerate when the distributions are equal, so its error bar "
                "gives no test of 0; use ustat_dask.two_sample_test"
            )
        with np.errstate(divide="ignore", invalid="ignore"):
            gap = np.subtract(self.estimate, null)
            # No gap is no evidence, even where the error is 0 too.
            statistic = np.divide(
                gap, self.standard_error + ((gap == 0) & (self.standard_error == 0))
            )
        tail = {"less": statistic, "greater": -statistic}.get(alternative, -abs(statistic))
        pvalue = special.stdtr(self._freedom, tail) * (2 if alternative == "two-sided" else 1)
        return TestResult(_named(statistic, "statistic"), _named(pvalue, "pvalue"))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None for NaN. The interval is the 95% one."""
        return {
            "kernel": self.kernel,
            "estimate": _json(self.estimate),
            "standard_error": _json(self.standard_error),
            "monte_carlo_error": _json(self.monte_carlo_error),
            "confidence_interval": [_json(end) for end in self.confidence_interval()],
            "design": self.design,
            "n_tuples": self.n_tuples,
            "n_total": self.n_total,
            "sizes": list(self.sizes),
            "seed": self.seed,
            "converged": self.converged,
            "approximate": self.approximate,
            **_axes(self.estimate),
        }

    def __float__(self) -> float:
        if np.size(self.estimate) != 1:
            raise TypeError(f"this result holds {np.size(self.estimate)} statistics; use .estimate")
        return float(np.ravel(self.estimate)[0])

    def __format__(self, spec: str) -> str:
        """With a format, such as ".3f", the estimate alone."""
        if not spec:
            return repr(self)
        if np.size(self.estimate) == 1:
            return format(float(self), spec)
        return f"[{', '.join(format(value, spec) for value in np.ravel(self.estimate))}]"

    def __rmul__(self, sign: int) -> float:
        """A scikit-learn scorer multiplies by 1 or -1, and gets the estimate."""
        return sign * float(self) if isinstance(sign, int) and abs(sign) == 1 else NotImplemented

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.kernel, self.design, self.sizes, self.seed))

    def __repr__(self) -> str:
        return "\n".join(f"{name:<18} {text}" for name, text in self._lines())

    def _repr_html_(self) -> str:
        (kernel, estimate), *rest = self._lines()
        return as_html(kernel, [("estimate", estimate), *rest])

    def _lines(self) -> Lines:
        low, high = self.confidence_interval()
        digits = _digits(self.estimate, self.standard_error)
        marks = ["approximate"] * self.approximate + ["not converged"] * (not self.converged)
        tuples = counted(self.n_tuples, "tuple")
        if self.n_tuples != self.n_total:
            tuples = f"{tuples.rpartition(' ')[0]} of {counted(self.n_total, 'tuple')}"
        lines = {
            self.kernel: _text(self.estimate, digits) + "".join(f"  ({mark})" for mark in marks),
            "95% interval": f"{_text(low, digits)} to {_text(high, digits)}",
            "standard error": _text(self.standard_error, 3),
            "Monte Carlo error": _text(self.monte_carlo_error, 3),
            "design": f"{self.design}, {tuples}",
            "rows": " + ".join(f"{n:,}" for n in self.sizes),
            "seed": str(self.seed),
        }
        if hasattr(self.estimate, "dims"):
            lines["cells"] = " x ".join(f"{n:,} {dim}" for dim, n in self.estimate.sizes.items())
        return list(lines.items())


def _named(values: Any, name: str) -> Any:
    """A float, an array, or a DataArray of this name."""
    if np.ndim(values) == 0:
        return float(values)
    return values.rename(name) if hasattr(values, "dims") else values


def _axes(values: Any) -> dict[str, Any]:
    if not hasattr(values, "dims"):
        return {}
    coords = {str(dim): values[dim].values for dim in values.dims}
    texts = {
        dim: v.tolist() if v.dtype.kind in "biuf" else v.astype(str).tolist()
        for dim, v in coords.items()
    }
    return {"coords": texts}


def _json(values: Any) -> Any:
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _digits(estimate: Any, error: Any) -> int:
    """Enough significant digits to show the error."""
    with np.errstate(divide="ignore", invalid="ignore"):
        needed = np.atleast_1d(np.log10(np.abs(np.divide(np.ravel(estimate), np.ravel(error))))) + 3
    return int(np.clip(needed[np.isfinite(needed)].max(initial=6), 6, 16))


def _text(values: Any, digits: int) -> str:
    texts = [f"{value:.{digits}g}" for value in np.ravel(values)]
    if np.ndim(values) == 0:
        return texts[0]
    return f"[{', '.join(texts if len(texts) <= 8 else [*texts[:6], '...', texts[-1]])}]"
