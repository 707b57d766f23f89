"""The answer to a run."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from .._utils.aliases import Json
from .._utils.views import Lines, as_html
from . import frames, printing
from .contrasts import pairwise_frame
from .delta_method import OfValues, applied
from .equality import wald_test
from .estimates import Estimates, Interval, TestResult, check_level, named
from .families import Families, labelled_covariance
from .intervals import Method
from .multiplicity import Adjustment
from .printing import as_printed

__all__ = ["Interval", "Result", "TestResult"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Estimates):
    """An estimate with its errors.

    They are floats, arrays of shape (q,) for a kernel with q values, or DataArrays with several
    scores, `groupby` or `preserve_dims`. Several estimates print as a table. A grid's `n_tuples`,
    `n_total` and `sizes` are those of the cell with the most tuples.

    Attributes
    ----------
    estimate : float, ndarray or DataArray
        Never clipped. It is unbiased, except that weighted statistics, tau-b and the concordance
        are ratios of unbiased estimates.
    standard_error : float, ndarray or DataArray
        About the population value, from the data and the draw of tuples together.
    monte_carlo_error : float, ndarray or DataArray
        About the mean over all tuples. It is 0 when every tuple was used.
    kernel, design : str
        Their names. `design` is what "auto" chose.
    n_tuples, n_total : int
        The tuples behind the estimate, and all the tuples that the samples have.
    sizes : tuple of int
        The rows of each sample or class.
    seed : int
        Pass it as `rng` to replay the run.
    converged : bool
        False if the run stopped short of the Monte Carlo error that it aimed at.
    approximate : bool
        True if the kernel looks degenerate, so that the errors are only a guide.
    influence : array, tuple of arrays or None
        With `influence=True`, about what the estimate would lose without each row, in the rows'
        stored order. It is NaN for a dropped row, and lazy for lazy input. Separate samples have
        one array each.
    counts : mapping
        What the statistic counts, by name: "n" rows, then such as classes, events, clusters and
        groups used, and under "omit" the rows "dropped".
        With `groupby` or `preserve_dims` they are DataArrays.
    covariance : DataArray
        Between the models, or a kernel's values, if there are up to 64. It has the estimate's
        dimensions, and then "other".

    Examples
    --------
    >>> result = ud.auc([0, 0, 0, 1, 1, 1], [1, 2, 4, 3, 5, 6])
    >>> print(f"{result:.3f} +- {result.standard_error:.3f}")
    0.889 +- 0.157
    """

    @property
    def covariance(self) -> xr.DataArray:
        """The covariance between the models, or a kernel's values."""
        return labelled_covariance(self)

    def pairwise(
        self,
        along: Hashable = "model",
        adjust: Adjustment = "holm",
        confidence_level: float = 0.95,
        method: Method = "adjusted",
    ) -> pd.DataFrame:
        """Compare every two models, or every two groups.

        Parameters
        ----------
        along : str, default "model"
            "model" compares the scores, or a kernel's values. A key of `groupby` compares the
            groups that agree in any other keys. With several keys, "group" compares them all.
        adjust : {"holm", "bonferroni", "fdr", None}, default "holm"
            How `pvalue_adjusted` allows for all the p-values in the frame. "fdr" is Benjamini and
            Hochberg's rule.
        confidence_level : float, default 0.95
            Of each interval on its own.
        method : {"adjusted", "normal"}, default "adjusted"
            Of the intervals and the p-values, as for `confidence_interval`.

        Returns
        -------
        DataFrame
            Indexed by any other dimensions, then "first" and "second". It has first minus second
            as `estimate`, with `standard_error`, `low`, `high`, `pvalue`, `pvalue_adjusted` and
            `note`. The p-values are NaN where the error is 0, as for two scores that rank alike.
            Of two ratios, as from `wins`, it has first over second.

        Examples
        --------
        >>> scores = {"old": [1, 5, 4, 3, 2, 6], "new": [1, 2, 4, 3, 5, 6]}
        >>> pairs = ud.auc([0, 0, 0, 1, 1, 1], scores).pairwise()
        >>> print(pairs.loc["old", "new"][["estimate", "pvalue"]].astype(float).round(3).to_dict())
        {'estimate': -0.333, 'pvalue': 0.369}
        """
        check_level(confidence_level)
        return pairwise_frame(Families(self, along, method), adjust, confidence_level)

    def test_equal(self, along: Hashable = "model", method: Method = "adjusted") -> TestResult:
        """Test that all models, or all groups, have the same population value.

        It is Wald's chi-square on their differences (DeLong et al. 1988). Where the errors rest on
        few units, such as clusters, the p-value is from Hotelling's F, or from Welch's for
        independent groups. Undefined estimates are left out, and a `baseline` is not compared.

        Parameters
        ----------
        along : str, default "model"
            As for `pairwise`.
        method : {"adjusted", "normal"}, default "adjusted"
            "adjusted" allows for few or uneven rows or clusters. "normal" is DeLong's own test.

        Returns
        -------
        TestResult
            With `statistic` and `pvalue`, as DataArrays over any other dimensions. They are NaN,
            with a warning, if all rank alike or if a difference has an error of 0.

        Examples
        --------
        >>> scores = {"old": [1, 5, 4, 3, 2, 6], "new": [1, 2, 4, 3, 5, 6]}
        >>> round(ud.auc([0, 0, 0, 1, 1, 1], scores).test_equal().pvalue, 3)
        0.335
        """
        families = Families(self, along, method)
        statistic, pvalue = map(families.labelled, wald_test(families))
        return TestResult(named(statistic, "statistic"), named(pvalue, "pvalue"))

    def apply(self, function: OfValues, name: str | None = None) -> "Result":
        """A smooth function of the values, such as a ratio or a logarithm, with its error.

        The error is by the delta method, so the function should be nearly straight within a few
        standard errors. The Monte Carlo error of a function of several values is an upper bound.
        A monotone function of one value takes the ends of its interval along.

        Parameters
        ----------
        function : callable
            It takes one argument for each model, or for each of a kernel's values. With groups or
            cells, the arguments are arrays. It returns one value, a tuple of several, or a mapping
            of labels to values. One of a mapping that is not finite is NaN, and marked.
        name : str, optional
            What the new result is called.

        Returns
        -------
        Result
            It keeps any groups and cells.

        Examples
        --------
        >>> spread = ud.ustat("variance", np.arange(100)).apply(np.sqrt)
        >>> print(f"{spread:.1f} +- {spread.standard_error:.1f}")
        29.0 +- 1.3
        """
        return Result(**vars(applied(self, function, name)))

    def to_frame(self, confidence_level: float = 0.95, method: Method = "adjusted") -> pd.DataFrame:
        """A row for each model, group or cell.

        Parameters
        ----------
        confidence_level : float, default 0.95
            Of the interval.
        method : {"adjusted", "normal"}, default "adjusted"
            Of the interval and of any p-value.

        Returns
        -------
        DataFrame
            It has `estimate`, `standard_error`, `low`, `high`, the `counts`, `monte_carlo_error` if
            tuples were drawn, `pvalue` for a difference, and a `note` of any doubt about the row.
            Beside ratios, `null` is the value that `pvalue` tests.
            The index holds the labels; a key that is named like a column gains an underscore.

        Examples
        --------
        >>> frame = ud.ustat("gini", np.arange(100)).to_frame()
        >>> frame.loc["gini", ["low", "high", "n"]].astype(float).round().to_dict()
        {'low': 31.0, 'high': 37.0, 'n': 100.0}
        """
        return frames.as_frame(self, confidence_level, method).assign(**self._entries)

    def to_dataset(self, confidence_level: float = 0.95, method: Method = "adjusted") -> xr.Dataset:
        """The columns of `to_frame` on the estimate's dimensions, for `to_zarr` or `to_netcdf`.

        Parameters
        ----------
        confidence_level : float, default 0.95
            Of the interval.
        method : {"adjusted", "normal"}, default "adjusted"
            Of the interval and of any p-value.

        Returns
        -------
        Dataset
            Its attributes tell how it was computed; a `seed` is text. Several keys are plain
            coordinates along "group". A name that a store cannot bear gains underscores, and is
            kept as `long_name`.

        Examples
        --------
        >>> dataset = ud.ustat("gini", np.arange(100)).to_dataset()
        >>> dataset.attrs["statistic"], int(dataset.n)
        ('gini', 100)
        """
        return frames.as_dataset(self, confidence_level, method).assign_attrs(self._entries)

    def to_dict(self, method: Method = "adjusted") -> dict[str, Json]:
        """Plain values for JSON, with None for NaN.

        Parameters
        ----------
        method : {"adjusted", "normal"}, default "adjusted"
            Of its 95% `confidence_interval`.

        Returns
        -------
        dict
            The attributes but `influence` and `covariance`. With `cluster` or `serial`,
            "error_from" tells which. "coords" has any labels. With several keys each group's label
            is a list, and "levels" names its parts.

        Examples
        --------
        >>> ud.ustat("gini", [1, 2, 4, 7]).to_dict()["n_tuples"]
        6
        """
        return {**frames.as_dict(self, method), **self._entries}

    @property
    def _entries(self) -> dict[str, str]:
        """What a subclass adds to its frame, its Dataset and its dict."""
        return {}

    def __float__(self) -> float:
        if np.size(self.estimate) != 1:
            raise TypeError(f"this result holds {np.size(self.estimate)} statistics; use .estimate")
        return float(np.ravel(self.estimate)[0])

    def __format__(self, spec: str) -> str:
        """The estimate alone, if there is a format such as ".3f"."""
        if not spec:
            return repr(self)
        if np.size(self.estimate) == 1:
            return format(float(self), spec)
        return f"[{', '.join(format(value, spec) for value in np.ravel(self.estimate))}]"

    def __rmul__(self, sign: int) -> float:
        """A scikit-learn scorer multiplies by 1 or -1, and gets the estimate."""
        return sign * float(self) if isinstance(sign, int) and abs(sign) == 1 else NotImplemented

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Result):
            return False
        own, others = self.to_dict(), other.to_dict()
        # These tell of the call and not of the answer, and old files have none.
        return all(
            own.get(key) == others.get(key)
            for key in {*own, *others} - {"counts", "omitted", "units"}
        )

    def __setstate__(self, state: Mapping[str, object]) -> None:
        vars(self).update({"counts": {}, **state})  # an earlier release pickled none

    def __hash__(self) -> int:
        return hash((self.kernel, self.design, self.sizes, self.seed))

    def __repr__(self) -> str:
        return self._printed()

    def _repr_html_(self) -> str:
        if np.ndim(self.estimate):
            return printing.table_of(self, "adjusted").as_html()
        (kernel, estimate), *rest = self._lines()
        return as_html(kernel, [("estimate", estimate), *rest])

    def _printed(self, method: Method = "adjusted") -> str:
        if np.ndim(self.estimate):
            return printing.table_of(self, method).as_text()
        return as_printed(self._lines(method))

    def _lines(self, method: Method = "adjusted") -> Lines:
        return printing.lines_of(self, method)
