"""What the tests of a hypothesis share. A test runs as an estimate does, so it has groups too."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from .._utils.aliases import Values
from .._utils.options import seed_of
from .._utils.views import Lines, as_html
from ..designs.options import Design
from ..designs.policy import Policy
from ..designs.scheme import Estimator, Problem
from ..engine.plan import Plan
from ..inference.estimate import Estimate
from ..inference.printing import as_printed
from ..inference.result import Result
from ..inference.statistic import BoundStatistic
from ..inference.tag_sums import Influence
from ..inference.tails import Tails
from ..samples.sample import Sample
from .arguments import Options
from .plans import planned
from .public import REASONS

REFUSES = {
    "sample_weight": REASONS["no weighted form"],
    "baseline": REASONS["no scores"],
    "within": REASONS["no estimate"],
    "between": REASONS["not derived"],
    "influence": REASONS["no estimate"],
}


class Decided(NamedTuple):
    statistic: float
    pvalue: float
    facts: Mapping[str, float] = {}
    n_tuples: int = 0
    """If fewer were used than planned."""


class Deciding(Estimator[Decided]):
    """A test's scheme. Its last step gives a `Decided`, which allows for any dependence."""

    def finish(self, state: Decided) -> Estimate:
        unknown, extras = np.full(1, np.nan), {"pvalue": state.pvalue, **state.facts}
        return Estimate(
            value=np.array([state.statistic], float),
            data_variance=unknown,
            mc_variance=np.zeros(1),
            tails=Tails.plain(1),
            n_tuples=state.n_tuples or self.n_tuples,
            sizes=self.problem.sizes,
            rare=np.zeros(1, bool),
            extras={name: np.array([own], float) for name, own in extras.items()},
        )

    def influence(self, part: object, whole: object) -> Influence:
        return {}

    def with_dependence(self, found: Estimate, state: object) -> Estimate:
        return found


@dataclass(frozen=True)
class _OfTest(Design):
    name = "test"
    scheme_for: Callable[[Problem], Deciding]

    @property
    def fixes_tuples(self) -> bool:
        return True

    def build(self, problem: Problem, budget: int) -> Estimator:
        return self.scheme_for(problem)


def plan_of_test(
    statistic: BoundStatistic,
    samples: Sequence[Sample],
    options: Options,
    scheme_for: Callable[[Problem], Deciding],
) -> Plan[Result]:
    """A test's plan. Its estimate is the statistic, and the p-value is among its counts."""
    options.refuse_crossed("the distribution of its statistic under them has not been derived")
    policy = Policy(_OfTest(scheme_for), None, None)
    return planned(statistic, samples, options, policy, seed_of(options.rng))


@dataclass(frozen=True, kw_only=True)
class Tested:
    """The fields and the views that the results of all tests have."""

    statistic: Values
    pvalue: Values
    seed: int
    omitted: str = ""
    _title: ClassVar[str]

    def to_frame(self) -> pd.DataFrame:
        """The statistic and the p-value, in a row for each group or cell.

        Returns
        -------
        DataFrame
            It has `statistic` and `pvalue`.

        Examples
        --------
        >>> ud.independence_test(np.arange(50), np.arange(50) % 7, rng=0).to_frame().shape
        (1, 2)
        """
        columns = {"statistic": self.statistic, "pvalue": self.pvalue}
        if not isinstance(self.pvalue, xr.DataArray):
            return pd.DataFrame([columns], pd.Index(["test"], name="row"))
        return pd.DataFrame({name: xr.DataArray(own).to_series() for name, own in columns.items()})

    def _facts(self) -> Lines:
        raise NotImplementedError

    def _lines(self) -> Lines:
        lines = [*self._facts(), *[("omitted", self.omitted)] * bool(self.omitted)]
        if not np.ndim(self.pvalue):
            first = [("p-value", f"{self.pvalue:.4g}"), ("statistic", f"{self.statistic:.6g}")]
            lines = first + lines
        return [*lines, ("seed", str(self.seed))]

    def __str__(self) -> str:
        table = f"{self.to_frame()}\n" if np.ndim(self.pvalue) else ""
        return table + as_printed(self._lines())

    def _repr_html_(self) -> str:
        table = self.to_frame().to_html(max_rows=60) if np.ndim(self.pvalue) else ""
        return table + as_html(self._title, self._lines())
