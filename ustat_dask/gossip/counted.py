"""The statistic of one score from its counts by bin, by the forms of the design `binned`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._utils.bins import Bins
from .._utils.errors import Undefined
from ..designs.binned.dominance import BinnedDominance
from ..designs.binned.form import BinnedForm, Cells
from ..designs.binned.rank_sums import BinnedRankSums
from ..designs.exact.agreement import Agreement
from ..designs.exact.increasing import Increasing
from ..designs.sorted.dominance import Dominance
from ..designs.sorted.ordering import Ordering
from ..inference.dependence import Dependence
from ..inference.estimate import Estimate
from ..inference.moments import bessel
from ..inference.statistic import BoundStatistic
from ..inference.tails import Tails


class Counted(NamedTuple):
    """Counts have the shape (classes, bins), or for tau (1, bins of x, bins of y)."""

    found: Estimate
    """Its Monte Carlo variance is that of any noise."""
    moves: np.ndarray
    """The influence of one row in each cell."""
    variances: np.ndarray
    """What the rows of each sample add to the variance."""
    bound: float
    """The most by which the statistic of the values themselves can differ."""


def counted(
    statistic: BoundStatistic,
    counts: np.ndarray,
    bins: Sequence[Bins],
    noise: float,
    knows_ties: bool,
) -> Counted | None:
    """None where the statistic is undefined. `noise` is the variance of a count.

    If it `knows_ties`, only the rows of a bin of one value tie for tau-b. Else those of any bin do.
    """
    sizes = counts.reshape(len(counts), -1).sum(axis=1).astype(float)
    if (sizes < statistic.degrees).any():
        return None
    is_tau = len(bins) == 2
    form = _form_of(statistic, is_tau)
    algorithm = form.algorithm.prepared(
        sizes if is_tau else np.array([sizes, sizes]), bins[0].edges
    )
    cells = Cells([counts.astype(float).reshape(1, *counts.shape[-2:])])
    (table,) = form.tables(algorithm, cells)
    if is_tau and knows_ties and "untied" in statistic.column_names:
        table["pairs"] = table["pairs"] + (counts.sum(axis=2) - 1) * ~bins[0].points
        table["ties"] = np.where(bins[1].points, table["ties"], 1)
    state = form.of_cells(algorithm, [table], cells)
    try:
        found = algorithm.finish(state)
    except Undefined:
        return None
    moves = form.moves(algorithm, table, state).reshape(counts.shape)
    variances = (np.maximum(counts, 0) * moves**2).reshape(len(counts), -1).sum(axis=1)
    value, of_noise = np.clip(found.value, *statistic.bounds), noise * np.vdot(moves, moves)
    if is_tau:
        bound = _tau_bound(
            cells.masses[0][0], bins, value.item(), "untied" in statistic.column_names
        )
    else:
        bound = form.unseen(algorithm, cells, bins).item() / 2
    found = replace(found, value=value, mc_variance=np.array([of_noise]))
    return Counted(found, moves, variances, max(bound, 0))


def _form_of(statistic: BoundStatistic, is_tau: bool) -> BinnedForm[Any, Any]:
    if is_tau:
        return BinnedDominance(Dominance(statistic, Agreement(orders=2), Dependence()))
    return BinnedRankSums(Ordering(statistic, Increasing(), Dependence()))


@np.errstate(divide="ignore", invalid="ignore")
def _tau_bound(counts: np.ndarray, bins: Sequence[Bins], tau: float, is_b: bool) -> float:
    def pairs_in(cells: np.ndarray) -> float:
        return float(np.vdot(cells, cells - 1) / (counts.sum() * (counts.sum() - 1)))

    margins, wide = (counts.sum(axis=1), counts.sum(axis=0)), [~own.points for own in bins]
    unsure = np.array([pairs_in(own[at]) for own, at in zip(margins, wide)])
    hidden = unsure.sum() - pairs_in(counts[np.ix_(*wide)])
    if not is_b:
        return float(hidden)
    untied = 1 - np.array(list(map(pairs_in, margins)))
    least, most = np.sqrt(untied.prod()), np.sqrt((untied + unsure).prod())
    return float(np.fmin((hidden + abs(tau) * (most - least)) / least, 2))


def of_all_scores(
    statistic: BoundStatistic, each: Sequence[Counted], products: np.ndarray | None
) -> tuple[Estimate, np.ndarray]:
    """The estimate of the models, less any baseline; and the bounds on what binning has cost.

    `products` has, per sample, the sums over its rows of the products of their influence values.
    Without them, two scores are taken to err in opposite ways, which is the worst case.
    """
    first, count = each[0].found, len(each) - statistic.traits.paired

    def of_each(name: str) -> np.ndarray:
        return np.concatenate([np.ravel(getattr(own.found, name)) for own in each])

    errors = np.sqrt(np.maximum(of_each("data_variance"), 0))
    covariance = np.outer(errors, errors) * (2 * np.eye(len(each)) - 1)
    if products is not None:
        covariance = np.tensordot(bessel(np.array(first.sizes)), products, 1)
    contrasts = np.eye(count, len(each))
    contrasts[:, count:] = -1
    data, noise = (
        contrasts @ own @ contrasts.T for own in (covariance, np.diag(of_each("mc_variance")))
    )
    found = replace(
        first,
        value=contrasts @ of_each("value"),
        data_variance=np.diag(data),
        mc_variance=np.diag(noise),
        data_covariance=data if count > 1 else None,
        mc_covariance=noise,
        tails=Tails(*map(np.hstack, zip(*(own.found.tails for own in each[:count])))),
        rare=np.zeros(count, bool),
        null_variance=0.0 if statistic.traits.paired else of_each("null_variance"),
    )
    return found, abs(contrasts) @ [own.bound for own in each]
