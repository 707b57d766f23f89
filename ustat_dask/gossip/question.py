"""What a run of histograms is asked, checked before any site reads its rows."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._utils.errors import PastLimit
from .._utils.messages import listed
from ..designs.exact.agreement import Agreement
from ..designs.exact.base import exact_of
from ..designs.exact.increasing import Increasing
from ..inference.statistic import BoundStatistic
from ..ranks.keys import order_keys
from ..statistics.rank_forms import ClassOrder, TauA, TauB
from ..tuples.contract import Kernel
from . import rules
from .noise import checked_epsilon
from .own_tables import are_names

Edges: TypeAlias = ArrayLike | Mapping[str, ArrayLike]
_MOST_BINS, _MOST_BINS_OF_TAU, _MOST_SCORES = 2**16, 2**9, 16
_MOST_COUNTS = 2**27
"""Of all nodes together."""


def is_tau(kernel: Kernel) -> bool:
    """Whether it is Kendall's kernel, and not that of the AUC. Histograms give no other."""
    kind = type(exact_of(kernel))
    if kind not in (Increasing, Agreement) or kernel.traits.paired:
        raise ValueError(
            f"histograms, under which no row leaves its node, give auc and kendall, and not "
            f"{kernel.name}. These algorithms send raw rows to the other nodes, and must be asked "
            f"for by name: {listed(rules.SENDING_ROWS)}, and DualAveraging for a risk"
        )
    return kind is Agreement


@dataclass(frozen=True, eq=False, kw_only=True)
class Question:
    name: str
    form: type[ClassOrder | TauA | TauB]
    models: Sequence[str]
    """Empty for one score."""
    scores: Sequence[str]
    """With any baseline. One that has no column's name is called "score"."""
    baseline: str | None
    edges: Sequence[np.ndarray] | None
    """As keys: those of any x, and then those of each score."""
    masked: bool
    epsilon: float | None
    site_report: str | None

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        samples: Sequence[object],
        nodes: int,
        *,
        bins: Edges | None,
        baseline: str | None,
        variant: str | None,
        masked: bool | None,
        epsilon: float | None,
        site_report: str | os.PathLike[str] | None,
    ) -> tuple["Question", Kernel, Sequence[object]]:
        """With the kernel and the samples that read a field for each score."""
        of_tau = is_tau(kernel)
        if variant not in ((None, "a", "b") if of_tau else (None,)):
            raise ValueError(
                f"variant is 'a' or 'b' for kendall, not {variant!r} for {kernel.name}"
            )
        if not isinstance(masked, bool | None):
            raise TypeError(f"masked must be True or False, not {masked!r}")
        if epsilon is not None and bins is None:
            raise ValueError(
                "epsilon needs bins, since finding edges would tell of the rows; give a few that "
                "are fixed beforehand, such as np.linspace(0, 1, 65)"
            )
        if site_report is not None and "{node}" not in os.fspath(site_report):
            raise ValueError("site_report needs {node} in its name, as in 'report-{node}.json'")
        models, columns = _scores(samples, of_tau, baseline)
        if models or baseline is not None:
            kernel, samples = kernel._with(roles=("order",) * len(columns)), [tuple(columns)]
        question = cls(
            name=kernel.name,
            form=ClassOrder if not of_tau else TauB if variant == "b" else TauA,
            models=models,
            scores=columns[of_tau:],
            baseline=baseline,
            edges=None if bins is None else _checked_edges(bins, of_tau, columns, nodes),
            masked=masked is not False,
            epsilon=None if epsilon is None else checked_epsilon(epsilon),
            site_report=None if site_report is None else os.fspath(site_report),
        )
        return question, kernel, samples

    @property
    def of_tau(self) -> bool:
        return self.form is not ClassOrder

    @property
    def statistic(self) -> BoundStatistic:
        """That of the result."""
        return self._bound([] if self.baseline is None else ["baseline"], self.models)

    @property
    def of_one_score(self) -> BoundStatistic:
        return self._bound([], ())

    def _bound(self, baseline: Sequence[str], models: Sequence[str]) -> BoundStatistic:
        statistic = self.form(self.name, ["x", "y", *baseline], models)
        statistic.subtraction = f"minus {self.baseline!r}" if baseline else ""
        if self.of_tau:
            return statistic
        return statistic.replaced(degrees=(1, 1), size_names=("negatives", "positives"))


def _scores(
    samples: Sequence[object], of_tau: bool, baseline: str | None
) -> tuple[list[str], list[str]]:
    """The models, and the names of all columns."""
    if of_tau and len(samples) > 1:
        raise TypeError("kendall takes its two columns as one tuple, such as ('x', 'y')")
    given = samples[0] if len(samples) == 1 and are_names(samples) else None
    *x, scores = given if of_tau and isinstance(given, tuple) else [given]
    if baseline is None and not isinstance(scores, list):
        are_named = len(x) == of_tau and isinstance(scores, str)
        return [], [*map(str, x), str(scores)] if are_named else ["x"] * of_tau + ["score"]
    names = [*x, *(scores if isinstance(scores, list) else [scores])]
    names += [] if baseline is None else [baseline]
    if len(x) != of_tau or not all(isinstance(own, str) for own in names):
        usage = "('x', ['a', 'b'])" if of_tau else "['a', 'b']"
        raise TypeError(
            f"several scores and baseline are names of columns beside nodes, as in {usage}"
        )
    models = list(scores) if isinstance(scores, list) else []
    if len(set(models)) < len(models) or len(models) > _MOST_SCORES:
        raise ValueError(
            f"the scores must be up to {_MOST_SCORES} distinct columns: {listed(models)}"
        )
    return models, list(map(str, names))


def _checked_edges(
    bins: Edges, of_tau: bool, columns: Sequence[str], nodes: int
) -> list[np.ndarray]:
    edges = list(map(_rising, _by_column(bins, of_tau, columns)))
    if (count := max(map(len, edges)) - 1) > (most := _MOST_BINS_OF_TAU if of_tau else _MOST_BINS):
        raise PastLimit(f"{count:,} bins are past the limit of {most:,}")
    if nodes * math.prod(map(len, edges[:of_tau])) * sum(map(len, edges[of_tau:])) > _MOST_COUNTS:
        raise PastLimit(f"the nodes would hold more than {_MOST_COUNTS:,} counts; use fewer bins")
    return edges


def _by_column(bins: Edges, of_tau: bool, columns: Sequence[str]) -> Sequence[ArrayLike]:
    if isinstance(bins, Mapping):
        if bins.keys() != set(columns):
            raise ValueError(f"bins by name must have just the columns {listed(columns)}")
        return [bins[name] for name in columns]
    if not np.iterable(bins) or isinstance(bins, str):
        raise ValueError(
            "bins are not a number, but edges on which all nodes agree beforehand, such as "
            "np.linspace(0, 1, 257); without bins, the nodes find their own"
        )
    given = list(map(np.asarray, bins))
    if not any(own.ndim for own in given):
        return [given] * len(columns)
    if not of_tau or len(given) != 2:
        raise ValueError("to give each column its own bins, pass them as {column: edges}")
    return [given[0], *[given[1]] * (len(columns) - 1)]


def _rising(given: ArrayLike) -> np.ndarray:
    edges = np.asarray(given)
    numbers = edges.ndim == 1 and edges.size and edges.dtype.kind in "iuf"
    if not numbers or np.isnan(edges).any() or not (edges[1:] > edges[:-1]).all():
        raise ValueError("bins must be rising numbers; for kendall, also a pair of such lists")
    return np.unique(as_keys(edges))


def as_keys(values: np.ndarray) -> np.ndarray:
    """Those of float64, since the types of two sites' columns may differ."""
    if values.dtype.kind not in "biuf":
        raise TypeError(f"histograms need numbers, not values of the type {values.dtype}")
    return order_keys(values.astype(float), np.dtype(float), "the values")
