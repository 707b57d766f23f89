"""Agreement between two orders of the rows: Kendall's tau and Harrell's concordance.

A pair counts if its rows differ in x and the lower one is active (every row is, but for censored
times). Each row gets `pairs`, the number of such pairs it is in, and for each y `signs`, the sum
over them of +1 where y agrees with x and -1 where it does not, and its `ties` in y.

The first stage sorts by x and settles the pairs within a key range. From then on a row keeps only
its key range's `x_range`. A stage per y sorts by that, settles the pairs of different x ranges
within a key range, and takes those across key ranges from counts by x range and key range.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..._utils.errors import Undefined, present
from ..._utils.jit import read_only
from ..._utils.sums import merged
from ...inference.dependence import Dependence
from ...inference.estimate import Estimate, count_tuples
from ...inference.no_association import of_signs, sums_of_signs
from ...inference.statistic import BoundStatistic
from ...inference.summaries import Summary
from ...inference.tag_sums import Influence
from ...samples.records import Records, without
from ...samples.rows import Rows
from ..exact.base import Exact
from .agreements import signs_of, with_given_levels, with_levels
from .algorithm import Algorithm, is_point, keys_of
from .rank_sums import check_weights


class PairSums(NamedTuple):
    totals: np.ndarray
    """Of each column over all ordered pairs. Whole numbers make their ratios come out exact."""
    counts: np.ndarray
    """The events, the ordered pairs that count, and any change to the number of ordered pairs."""
    summaries: dict[int, Summary]
    """Per class."""
    of_null: np.ndarray | float = 0.0
    """Each score's `sums_of_signs`, if the statistic has a variance under no association."""

    def merge(self, other: "PairSums") -> "PairSums":
        summaries = merged(self.summaries, other.summaries)
        totals, counts = self.totals + other.totals, self.counts + other.counts
        return PairSums(totals, counts, summaries, self.of_null + other.of_null)


class Across(NamedTuple):
    """What a key range's rows have with the rows of other ranges, by their x range."""

    signs: np.ndarray
    pairs: dict[str, np.ndarray]
    ties: float
    """The rows of the key range, or their weight."""


def pair_columns(
    statistic: BoundStatistic,
    records: Records,
    scores: Sequence[Records],
    everyone: float | np.ndarray,
) -> list[list[np.ndarray]]:
    """Per statistic, its columns summed over each row's pairs.

    `everyone` is the number of rows that a row's pairs come from, or their weight. If x is
    one of two classes, the value is the AUC's: 1 for a pair that agrees, and 1/2 for a tie.
    """
    weights, last, by_class = records.get("weights"), scores[-1], len(statistic.degrees) == 2

    pairs = records["pairs" if weights is None else "pair weights"]

    # If it called itself, it would keep all these arrays until the next collection of garbage.
    def column(name: str, own: Records) -> np.ndarray:
        if name == "baseline value":
            return last["signs"]
        if name in ("value", "weighted value"):
            signs = own["signs"] - last["signs"] if statistic.traits.paired else own["signs"]
            if not by_class:
                return signs
            return signs / 2 if statistic.traits.paired else (signs + pairs) / 2
        if name == "pairs" or by_class:
            return pairs
        if name.endswith("untied"):
            return everyone - (own if name == "untied" else last)["ties"]
        return everyone - records["weights"]

    return [
        [
            column(name, own) if weights is None else column(name, own) * weights
            for name in statistic.column_names
        ]
        for own in scores[: statistic.means_shape[0]]
    ]


def null_sums(
    records: Records, scores: Sequence[Records], everyone: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    """The `sums_of_signs`, of shape (segments, scores, 4)."""
    pairs = read_only(records["pair weights" if "weights" in records else "pairs"])
    nets, weights, counts = (
        read_only(records[name]) if name in records else None
        for name in ("nets", "weights", "counts")
    )
    rest = weights, counts, everyone.astype(float), edges
    return np.stack(
        [sums_of_signs(pairs, nets, read_only(own["ties"]), *rest) for own in scores], 1
    )


def null_variance(
    statistic: BoundStatistic, sums: np.ndarray, rows: float | np.ndarray, direction: np.ndarray
) -> np.ndarray:
    """The variance under no association, given the `direction` of the influence values."""
    names = statistic.column_names
    signs = names.index("weighted value" if "weighted value" in names else "value")
    return of_signs(sums, rows) * (direction[..., signs] / 2) ** 2


def needs_nets(statistic: BoundStatistic) -> bool:
    return statistic.counted_column is not None and not statistic.traits.paired


def with_active(records: Records) -> Records:
    active = np.ones(len(records[keys_of(0)]), bool)
    return {"active": active} | without(records, "classes")


class Dominance(Algorithm[Across, PairSums]):
    """Dominance counts. The records have the keys of x and of each y, and which are active."""

    max_receivers = 512  # the counts by x range and key range grow with their square
    everyone: float
    """The number of rows, or their weight."""
    scale = 1.0
    """What weights are multiplied by, so that their products stay within range."""

    def __init__(self, statistic: BoundStatistic, exact: Exact, dependence: Dependence) -> None:
        super().__init__(statistic, exact, dependence)
        self.scores, weighted = exact.orders - 1, statistic.weighted
        self.classes = len(statistic.degrees)
        self.sent_bytes = 9 + 10 * self.scores + self.tag_bytes + weighted * (16 + 8 * self.scores)
        self.working_bytes = 160 + 4 * self.tag_bytes + 64 * (self.scores - 1 + weighted)
        self._dtype = np.float64 if weighted else np.int32
        self.has_null = not statistic.traits.paired

    def records(self, k: int, rows: Rows) -> Records:
        return with_active(super().records(k, rows))

    def totals(self, records: Records) -> np.ndarray:
        weights = records.get("weights")
        return np.array([len(records["active"]) if weights is None else weights.sum()])

    def prepared(self, totals: np.ndarray, keys: np.ndarray) -> Self:
        prepared, (everyone,) = copy.copy(self), totals.tolist()
        if self.statistic.weighted:
            if not 0 < everyone < np.inf:
                cause = "too large to add up" if everyone else "all zero"
                raise Undefined(f"the weights are {cause}")
            prepared.scale = float(np.ldexp(1.0, -np.frexp(everyone)[1]))
            everyone *= prepared.scale
        prepared.everyone = everyone
        return prepared

    def scaled(self, records: Records) -> Records:
        if "weights" not in records:
            return records
        return records | {"weights": records["weights"] * self.scale}

    @property
    def scores_apart(self) -> int:
        return self.scores

    def arranged(self, records: Records) -> Records:
        return with_levels(self.scaled(records), _whole(records))

    def solve_score(self, j: int, records: Records) -> Records:
        return signs_of(records, records[keys_of(1 + j)], _whole(records))

    def passes(self, stage: int) -> int:
        return 1 if stage else 0

    def summarise(
        self, stage: int, key_range: int, records: Records, receivers: int, context: Across | None
    ) -> np.ndarray:
        """The counts, then any weights, of all rows and of the active ones, by x range."""
        places, size = _places(records), 6 * receivers
        masses = [None, records["weights"]] if self.statistic.weighted else [None]
        sums = np.array([np.bincount(places, own, size).reshape(-1, 2).T for own in masses])
        sums[:, 0] += sums[:, 1]
        if "force" in records:
            sums[1, 1] = np.bincount(places, records["weights"] * records["force"], size)[1::2]
        return sums.astype(self._dtype)

    def contexts(self, stage: int, summaries: dict[int, np.ndarray]) -> list[Across]:
        wide = np.promote_types(self._dtype, np.int64)
        total = np.sum(list(summaries.values()), axis=0, dtype=wide)
        pairs = dict(zip(("pairs", "pair weights"), map(_by_x_range, total)))
        if needs_nets(self.statistic):
            pairs["nets"] = _by_x_range(total[-1]) * [[-1], [1]]
        below, contexts = np.zeros_like(total[-1]), []
        for *_, masses in summaries.values():
            signs = _by_x_range(2 * below + masses - total[-1]) * [[1], [-1]]
            contexts.append(Across(signs.astype(self._dtype), pairs, masses[0].sum()))
            below += masses
        return contexts

    def solve(
        self, stage: int, key_range: int, records: Records, context: Across | None
    ) -> Records | PairSums:
        if stage == 0:
            return self._solve_x(key_range, records)
        context = present(context)
        found = {"signs": np.zeros(1, int), "ties": np.full(len(records["active"]), context.ties)}
        if not is_point(key_range):
            levelled = with_given_levels(records, records["x_ranges"], _whole(records))
            found = self.solve_score(stage - 1, levelled)
        records, signs = without(records, keys_of(stage)), f"signs {stage}"
        places, force = _places(records), records.get("force")
        found["signs"] = found["signs"] + records[signs] + _across(context.signs, places, force)
        records[signs] = found["signs"].astype(self._dtype)
        if self.has_null or "untied" in self.statistic.column_names:
            records[f"ties {stage}"] = found["ties"].astype(self._dtype)
        if stage < self.scores:
            return records
        for name, by_x_range in context.pairs.items():
            across = _across(by_x_range, places, None if name == "pairs" else force)
            records[name] = records[name] + across
        scores = [
            {name: records[own] for name in found if (own := f"{name} {j}") in records}
            for j in range(1, 1 + self.scores)
        ]
        return self.summed(records, scores)

    def _solve_x(self, key_range: int, records: Records) -> Records:
        count = len(records["active"])
        x_ranges = np.full(count, 3 * (key_range // 2), np.uint16)
        if is_point(key_range):  # at one time, events come before censorings
            records, x_ranges = self.scaled(records), x_ranges + 1 + ~records["active"]
            records, none = without(records, keys_of(0)), np.zeros(count, self._dtype)
            records["pairs"] = np.zeros(count, np.int32)
            records |= {"pair weights": none} if self.statistic.weighted else {}
            records |= {"nets": none} if needs_nets(self.statistic) else {}
            signs = [none] * self.scores
        else:
            records = self.arranged(records)
            signs = [self.solve_score(j, records)["signs"] for j in range(self.scores)]
            records = records if needs_nets(self.statistic) else without(records, "nets")
        records |= {f"signs {j}": own for j, own in enumerate(signs, 1)}
        return without(records, "levels") | {"x_ranges": x_ranges}

    def columns(self, records: Records, scores: Sequence[Records]) -> list[list[np.ndarray]]:
        return pair_columns(self.statistic, records, scores, self.everyone)

    def counts(self, records: Records) -> np.ndarray:
        events, pairs = np.count_nonzero(records["active"]), records["pairs"].sum(dtype=np.int64)
        return np.array([events, pairs, 0])

    def summed(self, records: Records, scores: Sequence[Records]) -> PairSums:
        columns, tags = self.columns(records, scores), records.get("tags")
        wide = np.promote_types(self._dtype, np.int64)
        totals = np.array([[column.sum(dtype=wide) for column in own] for own in columns], float)
        summaries = {}
        for k in range(self.classes):
            rows = slice(None) if self.classes == 1 else np.flatnonzero(records["classes"] == k)
            own = [[column[rows] for column in each] for each in columns]
            if len(own[0][0]):
                own_tags = None if tags is None else tags[rows]
                summaries[k] = Summary.of_columns(
                    self.dependence, k, partial(_of_rows, own), len(own[0][0]), own_tags
                )
        sums = PairSums(totals, self.counts(records), summaries)
        return sums._replace(of_null=self.null_sums(records, scores))

    def null_sums(self, records: Records, scores: Sequence[Records]) -> np.ndarray | float:
        if not self.has_null:
            return 0.0
        edges = np.array([0, len(records["pairs"])])
        return null_sums(records, scores, np.array([self.everyone]), edges)[0]

    def _sizes(self, state: PairSums) -> list[int]:
        each = (state.summaries.get(k) for k in range(self.classes))
        return [0 if own is None else int(own.moments.size) for own in each]

    def all_tuples(self, state: PairSums) -> int:
        sizes = np.array(self._sizes(state))
        check_weights(self.statistic, sizes, sizes)
        if not (tuples := count_tuples(sizes.tolist(), self.statistic.degrees)):
            raise Undefined(f"{self.statistic.name} needs a pair of rows")
        return tuples

    def solved(self, state: PairSums) -> tuple[np.ndarray, np.ndarray]:
        """The statistics, and the direction of the influence values."""
        tuples = self.all_tuples(state)
        means = state.totals / (2 * tuples)
        return self.statistic.finalize(means), self.statistic.gradient(means) * (1 / tuples)

    def finish(self, state: PairSums) -> Estimate:
        (value, direction), weighted = self.solved(state), self.statistic.weighted
        summaries = [state.summaries[k] for k in range(self.classes)]
        powers = [own.powers(direction, weighted) for own in summaries]
        worth = [own.moments.effective_size for own in summaries] if weighted else None
        found = Estimate.complete(value, powers, self._sizes(state), self.statistic.degrees, worth)
        if isinstance(state.of_null, np.ndarray):
            variance = null_variance(
                self.statistic, state.of_null, float(sum(self._sizes(state))), direction
            )
            found = replace(found, null_variance=variance)
        if (counted := self.statistic.counted_column) is not None:
            weight = state.totals[0, counted] / 2 / self.scale / self.scale
            found = replace(found, tuple_weight=weight)
        return replace(found, counts=pair_counts(self.statistic, *state.counts[:2].tolist()))

    def influence(self, part: PairSums, whole: PairSums) -> Influence:
        (_, direction), counted = self.solved(whole), self.statistic.counted_column
        return {
            k: own.influence(whole.summaries[k], direction, counted)
            for k, own in part.summaries.items()
        }


def _of_rows(columns: list[list[np.ndarray]], rows: slice) -> list[list[np.ndarray]]:
    return [[column[rows] for column in own] for own in columns]


def pair_counts(
    statistic: BoundStatistic, events: np.ndarray, ordered_pairs: np.ndarray
) -> dict[str, np.ndarray]:
    """What a statistic of the comparable pairs alone reports."""
    counted = statistic.counted_column
    if counted is None or statistic.column_names[counted] != "pairs":
        return {}
    return {"events": events, "comparable_pairs": ordered_pairs // 2}


def _whole(records: Records) -> np.ndarray:
    return np.array([0, len(records["active"])])


def _by_x_range(counts: np.ndarray) -> np.ndarray:
    """The active rows in lower x ranges and all rows in higher ones, from the counts of both."""
    everyone, active = counts
    lower, higher = np.cumsum(active)[:-1], np.cumsum(everyone[::-1])[-2::-1]
    return np.array([np.append(0, lower), np.append(higher, 0)])


def _places(records: Records) -> np.ndarray:
    """A number for each row's x range and whether it is active."""
    return (records["x_ranges"] * np.uint16(2) + records["active"]).astype(np.intp)


def _across(by_x_range: np.ndarray, places: np.ndarray, force: np.ndarray | None) -> np.ndarray:
    lower, higher = by_x_range.astype(np.promote_types(by_x_range.dtype, np.int64))
    if force is not None:
        return lower.take(places // 2) + force * higher.take(places // 2)
    return np.column_stack([lower, lower + higher]).take(places)
