"""The plain mean of a value of each row, such as a loss."""

from collections.abc import Hashable, Sequence
from typing import Self, Unpack

import numpy as np

from .._utils.aliases import Scores
from ..engine.plan import Plan
from ..inference.result import Result
from ..kernels.means import Mean
from ..kernels.weighted import WeightedMean
from ..samples.rows import Picked
from ..samples.sample import Sample
from ..tuples.contract import Kernel
from .arguments import Options
from .definition import ScoreOptions, check_options
from .one_table import check_given
from .public import public
from .rank_plans import ScoreTable


class Values(Kernel):
    """A row's own values, less any baseline, which is its last field."""

    degrees = (1,)

    def __init__(self, models: Sequence[Hashable], is_paired: bool) -> None:
        self.name = "mean difference" if is_paired else "mean"
        self.roles = tuple("number" for _ in range(max(len(models), 1) + is_paired))
        self.traits, self.power = self.traits._replace(paired=is_paired), None if models else 1
        if models:
            self.shape, self.axes = (len(models),), (("model", list(models)),)

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernel, bound = super().bind(samples)
        if all(own.dtypes[0].kind == "b" for own in bound[0].fields):
            kernel = kernel._with(bounds=(-1.0 if self.traits.paired else 0.0, 1.0))
        return kernel, bound

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        values = np.array(slots[0].gathered(), float)
        return (values[:-1] - values[-1] if self.traits.paired else values).T


@public(between="a tuple of it is one row, so there are none to leave out")
def mean(values: Scores, **options: Unpack[ScoreOptions]) -> Plan[Result]:
    """The mean of a value of each row, such as a loss or a win, with its error.

    Parameters
    ----------
    values : array, or several
        Several are compared along "model", as the scores of `auc` are. Booleans are a rate, whose
        interval stays within 0 and 1.
    **options
        Those of `auc`: `data`, `sample_weight`, `baseline`, `groupby`, `within`, `average`,
        `cluster`, `serial`, `influence`, `nan_policy`, `dim`, `preserve_dims` and `progress`.

    Returns
    -------
    Result
        The mean with its standard error.

    Examples
    --------
    >>> result = ud.mean([1, 2, 4, 5], cluster=["a", "a", "b", "b"])
    >>> print(f"{result:.1f} +- {result.standard_error:.1f}")
    3.0 +- 1.5
    """
    check_options("mean", options)
    check_given(values=values)
    baseline, weights = options.get("baseline"), options.get("sample_weight")
    columns = {"values": values, "baseline": baseline, "sample_weight": weights}
    table = ScoreTable(columns, "values", Options.of(options))
    kernel = Values(table.models, baseline is not None)
    return table.plan(Mean(kernel) if weights is None else WeightedMean(kernel, [True]))
