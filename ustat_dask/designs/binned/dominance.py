"""Kendall's tau and the concordance from a histogram by the bins of x and of y."""

import math
from collections.abc import Sequence

import numpy as np

from ..._utils.bins import Bins
from ...inference.moments import Moments
from ...inference.summaries import Summary
from ...ranks.sums import net_below
from ...samples.records import Records
from ..sorted.algorithm import Algorithm, keys_of
from ..sorted.dominance import Dominance, PairSums, pair_columns
from .form import BinnedForm, Cells, tallied

_MOST_BINS, _MOST_CELLS = 2**9, 2**20


class BinnedDominance(BinnedForm[Dominance, PairSums]):
    """A score's masses have the shape (active and then censored, bins of x, bins of y)."""

    def __init__(self, algorithm: Algorithm) -> None:
        super().__init__(algorithm)
        self.most_bins = min(math.isqrt(_MOST_CELLS // (algorithm.stages - 1)), _MOST_BINS)

    def counted(self, records: Records, bins: Sequence[Bins]) -> Cells:
        x, censored = bins[0].of_keys(records[keys_of(0)]), _censored(records)
        return Cells(
            [
                tallied(
                    (1 if censored is None else 2, bins[0].size, own.size),
                    (censored, x, own.of_keys(records[keys_of(j)])),
                    records.get("weights"),
                )
                for j, own in enumerate(bins[1:], 1)
            ]
        )

    def tables(self, algorithm: Dominance, histogram: Cells) -> list[Records]:
        tables = []
        for own in histogram.masses:
            masses = own * algorithm.scale
            # Per cell, the rows of its bin of x below it in y, less those above.
            net = net_below(masses)
            signs, pairs = _over_partners(net, -1), _over_partners(masses.sum(axis=2), 1)
            nets, ties = _over_partners(masses.sum(axis=2), -1), masses.sum(axis=(0, 1))
            tables.append({"signs": signs, "pairs": pairs, "nets": nets, "ties": ties})
        return tables

    def of_rows(
        self,
        algorithm: Dominance,
        tables: list[Records],
        records: Records,
        binned: list[np.ndarray],
    ) -> PairSums:
        (x, *ys), censored = binned, _censored(records)
        levels = x if censored is None else x + censored * np.uint32(tables[0]["pairs"].shape[1])
        pairs = tables[0]["pairs"].take(levels)
        scores = [
            {"signs": own["signs"].take(levels * len(own["ties"]) + y), "ties": own["ties"].take(y)}
            for own, y in zip(tables, ys)
        ]
        records = algorithm.scaled(records) | {"pairs": pairs, "pair weights": pairs}
        records["nets"] = tables[0]["nets"].take(levels)
        return algorithm.summed(records, scores)

    def of_cells(self, algorithm: Dominance, tables: list[Records], histogram: Cells) -> PairSums:
        (table,), (masses,) = tables, histogram.masses
        censored, x, y = cells = np.nonzero(masses)
        counts, pairs = masses[cells].astype(float), table["pairs"][censored, x]
        scores = [{"signs": table["signs"][cells], "ties": table["ties"][y]}]
        (columns,) = pair_columns(self.statistic, {"pairs": pairs}, scores, algorithm.everyone)
        values, events = np.column_stack(columns), np.array([masses[0].sum(), 0, 0], np.int64)
        of_cells = {"pairs": pairs, "nets": table["nets"][censored, x], "counts": counts}
        summaries = {0: Summary(Moments.counting(values[:, None], counts, 4))}
        return PairSums(
            (counts @ values)[None], events, summaries, algorithm.null_sums(of_cells, scores)
        )

    def moves(self, algorithm: Dominance, table: Records, state: PairSums) -> np.ndarray:
        rows, of_x = algorithm.everyone, {"pairs": table["pairs"][..., None]}
        (columns,) = pair_columns(self.statistic, of_x, [table], rows)
        each = zip(columns, state.totals[0], 2 * self.slopes(algorithm, state)[0])
        return np.asarray(sum((column - total / rows) * slope for column, total, slope in each))

    def unseen(self, algorithm: Dominance, histogram: Cells, bins: Sequence[Bins]) -> np.ndarray:
        """Twice the share of the pairs in one bin of x or of y, if they need not tie."""

        def in_one_bin(masses: np.ndarray, own: Bins) -> float:
            return float(((masses[~own.points] / masses.sum()) ** 2).sum())

        of_x = in_one_bin(histogram.masses[0].sum(axis=(0, 2)), bins[0])
        each = zip(histogram.masses, bins[1:])
        shares = 2 * np.array(
            [of_x + in_one_bin(masses.sum(axis=(0, 1)), own) for masses, own in each]
        )
        return shares[:-1] + shares[-1] if self.statistic.traits.paired else shares

    def totals(self, state: PairSums) -> np.ndarray:
        return state.totals

    def corrected(self, state: PairSums, correction: np.ndarray) -> PairSums:
        return state._replace(totals=state.totals + correction)

    def slopes(self, algorithm: Dominance, state: PairSums) -> np.ndarray:
        n = state.summaries[0].moments.size
        return self.statistic.gradient(state.totals / (n * (n - 1))) / (n * (n - 1))


def _censored(records: Records) -> np.ndarray | None:
    return None if records["active"].all() else (~records["active"]).view(np.uint8)


def _over_partners(values: np.ndarray, sign: int) -> np.ndarray:
    """Summed over the cells that a cell's rows pair with: the earlier, plus `sign` times the later.

    Only active rows pair with later ones. In one bin of x, they come before the censored.
    """
    active, everyone = values[0], values.sum(axis=0)
    up_to = np.cumsum(active, axis=0)
    later = everyone.sum(axis=0) - np.cumsum(everyone, axis=0) + everyone - active
    return np.array([up_to - active + sign * later, up_to][: len(values)])
