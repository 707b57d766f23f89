"""The metrics of a ranked list: NDCG, reciprocal rank, average precision, recall and precision."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Unpack, cast

import numpy as np

from .._utils.aliases import Array, Scores
from .._utils.errors import BadValue, InputError, Option
from ..designs.exact.base import Exact
from ..designs.exact.whole import WholeGroups, shared_by
from ..designs.groups.segments import Segments, Swept
from ..designs.sorted.rank_sums import against_baseline
from ..engine.plan import Plan
from ..inference.moments import MOST_COMPARED
from ..inference.result import Result
from ..ranks.lists import METRICS, RankedLists
from .arguments import Options
from .definition import ScoreOptions, check_options
from .one_table import check_given, check_models
from .public import REASONS, public
from .rank_forms import OfTable
from .rank_plans import ScoreTable

_MOST_EXPONENT = 500
_UNITS = "queries are the units of its error"


@public(between=REASONS["no tuples"], influence=f"{_UNITS}; groupby gives the value of each")
def ranking_metrics(
    y_true: Array,
    y_score: Scores,
    *,
    metrics: str | Sequence[str] = ("ndcg@10", "mrr", "map", "recall@10"),
    gain: Literal["linear", "exponential"] = "linear",
    **options: Unpack[ScoreOptions],
) -> Plan[Result]:
    """How well a score ranks the rows of each query, as a mean over the queries.

    A query without a relevant row is left out, and counted. Tied scores give the mean over all
    their orders, so the order of the rows never matters.

    Parameters
    ----------
    y_true : array
        The grade of each row: 0 if it is not relevant, and more the more relevant it is.
    y_score : array, or several
        The rows of a query are ranked from the highest score down. Several are as for `auc`.
    metrics : str or sequence of str, default ("ndcg@10", "mrr", "map", "recall@10")
        "ndcg", "mrr" and "map" take the whole list or, as in "ndcg@10", its first rows.
        "recall" and "precision" need such a number.
    gain : {"linear", "exponential"}, default "linear"
        What a row adds to NDCG: its grade, or 2^grade - 1.
    **options
        `within` is needed: the query of each row. Queries are the units of the error, unless
        `cluster` names coarser ones, such as users. They weigh alike, or with `average="rows"` by
        their rows; `sample_weight` must be the same within each. `data`, `baseline`, `groupby`,
        `serial`, `nan_policy`, `dim`, `preserve_dims` and `progress` are as for `auc`.

    Returns
    -------
    Result
        Along "statistic", labelled as in `metrics`.

    Examples
    --------
    >>> grade, score, query = [0, 1, 0, 2, 0, 1], [3, 2, 1, 3, 2, 1], [1, 1, 1, 2, 2, 2]
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore"):  # two queries are very few
    ...     found = ud.ranking_metrics(grade, score, within=query, metrics=["mrr", "recall@2"])
    >>> found.estimate.values
    array([0.75, 0.75])
    """
    check_options("ranking_metrics", options)
    check_given(y_true=y_true, y_score=y_score)
    if options.get("within") is None:
        raise InputError("ranking_metrics needs ", Option("within"), ", the query of each row")
    if options.get("cluster") is False:
        raise InputError(f"{_UNITS}, so it takes no ", Option("cluster", False))
    if gain not in ("linear", "exponential"):
        raise InputError(Option("gain"), f" must be 'linear' or 'exponential', not {gain!r}")
    names, own = (
        _checked(metrics),
        Options.of({**options, "average": options.get("average") or "groups"}),
    )
    columns = {"y_score": y_score, "baseline": options.get("baseline"), "y_true": y_true}
    columns["sample_weight"] = weights = options.get("sample_weight")
    # A query tells its own weight, as the weight of its tuples.
    given = own if weights is None else replace(own, average="tuples")
    table = ScoreTable(columns, "y_score", given, ["y_true"])
    check_models("y_score", len(table.models), MOST_COMPARED // len(names))
    return table.plan(OfQueries(names, gain == "exponential", own, table.arguments, table.models))


def _checked(metrics: str | Sequence[str]) -> dict[str, tuple[str, int | None]]:
    """By its label, each metric's name and the rows that it takes."""
    found, labels = {}, [metrics] if isinstance(metrics, str) else list(metrics)
    for label in labels:
        match = re.fullmatch(rf"({'|'.join(METRICS)})(?:@(-?[0-9]{{1,15}}))?", str(label).lower())
        if match is None or (match[2] is None and match[1] in ("recall", "precision")):
            raise InputError(
                Option("metrics"), f" has {label!r}; it takes ndcg, mrr and map, alone or as in "
                "ndcg@10, and recall and precision as in recall@10",
            )  # fmt: skip
        if match[2] is not None and int(match[2]) < 1:
            raise InputError(Option("metrics"), f" has {label!r}, but k must be at least 1")
        found[label] = match[1], None if match[2] is None else int(match[2])
    if not 0 < len(found) == len(labels) <= MOST_COMPARED:
        raise InputError(Option("metrics"), f" must name from 1 to {MOST_COMPARED} distinct ones")
    return found


class OfQueries(OfTable):
    degrees, turned, roles = (1,), True, {"y_true": "number"}

    def __init__(
        self,
        metrics: dict[str, tuple[str, int | None]],
        is_exponential: bool,
        options: Options,
        arguments: Sequence[str],
        models: Sequence[Hashable],
    ) -> None:
        super().__init__("ranking_metrics", arguments, models)
        self.metrics, self.is_exponential = list(metrics.values()), is_exponential
        self.by_rows, self.has_clusters = options.average != "groups", options.ids is not None
        self.along("statistic", list(metrics))

    def exact(self) -> Exact:
        return _Lists(*self.orders.read)


@dataclass(frozen=True)
class _Lists(WholeGroups):
    undefined = "no row of the query is relevant, or its weight is 0"

    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        own, (rows,), (edges,) = cast(OfQueries, segments.statistic), segments.rows, segments.edges
        if own.has_clusters and (segments.tag_ends[0] != segments.tag_ends[1]).any():
            raise InputError(Option("cluster"), f" differs within a query, but {_UNITS}")
        grades = rows[own.scores]
        if grades.min() < 0:
            raise BadValue(f"y_true holds the grade {grades.min():g}, but grades start at 0")
        if own.is_exponential and grades.max() > _MOST_EXPONENT:
            raise BadValue(f"y_true holds the grade {grades.max():g}, too high for 2^grade")
        each = [RankedLists(keys, grades, edges, own.is_exponential) for keys in self.numbers(rows)]
        values = [METRICS[name](lists, k) for name, k in own.metrics for lists in each]
        relevant, weights = each[0].relevant, shared_by(rows.weight, edges, "a query")
        return Swept(
            against_baseline(own, np.minimum(values, 1)).T,
            (relevant > 0) & (weights > 0),
            np.zeros((rows.size * by_row, own.shape[0])),
            tuple_weights=weights * (np.diff(edges) if own.by_rows else 1),
            counts={"relevant": relevant},
        )
