"""Krippendorff's alpha: how well raters agree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self, Unpack, cast

import numpy as np
import pandas as pd

from .._utils.aliases import Array
from .._utils.errors import InputError, Option
from .._utils.hashing import combined, numbered
from .._utils.sorting import group_by
from .._utils.sums import segment_sums
from ..designs.exact.base import Exact
from ..designs.exact.whole import WholeGroups, shared_by
from ..designs.groups.segments import Segments, Swept
from ..engine.plan import Plan
from ..inference.result import Result
from ..ranks.disagreements import Distance, by_distance, by_equality, by_rank, by_squares
from ..samples.sample import Sample
from ..samples.values import Role
from .arguments import Options
from .definition import ScoreOptions, check_options
from .one_table import check_given
from .public import REASONS, public
from .rank_forms import OfTable
from .rank_plans import ScoreTable

Level = Literal["nominal", "ordinal", "interval"]
_ROLES: dict[str, Role] = {"nominal": "id", "ordinal": "order", "interval": "number"}
_UNITS = "items are the units of its error"


@public(
    baseline=REASONS["no scores"],
    between=REASONS["not derived"],
    serial=f"{_UNITS}; pass stretches of time, such as weeks, as cluster",
)
def agreement(
    rating: Array,
    item: Array,
    *,
    level: Level | Distance = "nominal",
    **options: Unpack[ScoreOptions],
) -> Plan[Result]:
    """Krippendorff's alpha: 1 less the disagreement within items over that of any two ratings.

    It is 1 if the raters always agree, and 0 if they agree as by chance. The table has a row for
    each rating, so raters may skip items. An item with only one rating is left out, and counted.

    Parameters
    ----------
    rating, item : array
        Each rating, and what it is of.
    level : {"nominal", "ordinal", "interval"} or callable, default "nominal"
        How far two ratings are apart: by 1 if they differ; by the square of the gap between their
        mean ranks; by the square of their difference; or by a symmetric function of the two, which
        is 0 for equal ones. A function is called for every two of up to 2,048 distinct ratings.
    **options
        Items are the units of the error, unless `cluster` names coarser ones. `sample_weight` must
        be the same within an item. `data`, `groupby`, `within`, `average`, `influence`,
        `nan_policy`, `dim`, `preserve_dims` and `progress` are as for `auc`.

    Returns
    -------
    Result
        Alpha with its standard error.

    Examples
    --------
    >>> rating, item = ["cat", "cat", "dog", "dog", "cat", "dog"], [1, 1, 2, 2, 3, 3]
    >>> print(f"{ud.agreement(rating, item):.3f}")
    0.444
    """
    check_options("agreement", options)
    check_given(rating=rating, item=item)
    if isinstance(rating, pd.DataFrame) and rating.shape[1] > 1:
        raise InputError("agreement takes one rating a row; melt a table of items by raters first")
    if not callable(level) and level not in _ROLES:
        raise InputError(
            Option("level"), f" must be 'nominal', 'ordinal', 'interval' or a function: {level!r}"
        )
    own = Options.of(options)
    own.refuse_crossed(f"{_UNITS}, and it may only name coarser ones")
    if own.cluster is False:
        raise InputError(f"{_UNITS}, so it takes no ", Option("cluster", False))
    columns = {"rating": rating, "item": item, "the cluster": own.cluster}
    if own.cluster is None and own.within is None:
        own = replace(own, cluster=item)
    columns["sample_weight"] = options.get("sample_weight")
    table = ScoreTable(columns, "", own, ["rating"] if level == "interval" else [])
    return table.plan(Alpha(level, table.arguments))


class Alpha(OfTable):
    degrees, bounds = (1,), (-1.0, 1.0)

    def __init__(self, level: Level | Distance, arguments: Sequence[str]) -> None:
        super().__init__("agreement", arguments)
        self.level = level
        self.roles = {"rating": "class" if callable(level) else _ROLES[level]}
        self.roles |= {"item": "id", "the cluster": "id"}
        if callable(level):
            self.bounds = -np.inf, 1.0

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        rating, *ids = samples[0].fields
        return super().bind([replace(samples[0], fields=(rating, *(own.as_ids() for own in ids)))])

    def exact(self) -> Exact:
        return _Ratings(*self.orders.read) if self.level == "ordinal" else _Ratings()


@dataclass(frozen=True)
class _Ratings(WholeGroups):
    undefined = "it needs an item with two ratings, and two such ratings that differ"

    @np.errstate(divide="ignore", invalid="ignore")
    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        level, (rows,), (edges,) = (
            cast(Alpha, segments.statistic).level,
            segments.rows,
            segments.edges,
        )
        at = segments.numbers
        items, first = numbered(combined([at.astype(np.uint64), rows[1]]))
        if len(rows) > 2 and (rows[2] != rows[2][first][items]).any():
            raise InputError(Option("cluster"), f" differs within an item, but {_UNITS}")
        order, of_items = group_by(items, len(first))
        weights = None if rows.weight is None else rows.weight[order]
        sizes = np.diff(of_items)
        weights = (shared_by(weights, of_items, "an item") * (sizes > 1))[items]
        shares = np.nan_to_num(weights / segment_sums(weights, edges)[at])
        by_level = {"nominal": by_equality, "ordinal": by_rank, "interval": by_squares}
        measure = partial(by_distance, level) if callable(level) else by_level[level]
        within, across, shifts = measure(self.numbers(rows)[0], items, shares, edges)
        observed, expected = (segment_sums(shares * own, edges) for own in (within, across))
        ratio = observed / expected
        moves = within - observed[at] - 2 * ratio[at] * (across - expected[at])
        moves += shifts[0] - ratio[at] * shifts[1]
        itself = segment_sums(shares**2, edges)
        values = 1 - ratio * (1 - itself)  # no rating meets itself
        usual = 1 / segment_sums(shares / sizes[items], edges)
        moves += (itself * observed)[at] * (1 - usual[at] / sizes[items])  # Gwet's, for few items
        lone = np.bincount(at[first], sizes == 1, segments.count).astype(np.int64)
        counts = {"items": np.bincount(at[first]) - lone, "lone_ratings": lone}
        influence = np.nan_to_num(-shares * moves / expected[at])[:, None]
        return Swept(values[:, None], expected > 0, influence, shares, weights, counts=counts)
