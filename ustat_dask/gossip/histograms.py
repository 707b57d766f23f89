"""A site's part in the gossip of counts by bin. No row leaves it, and nothing but parts of sums.

The rounds find any edges; add up the counts; and add up what tells whether the sites agree, and how
the scores vary together.
"""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._utils.bins import Bins
from ..inference.estimate import Status
from ..inference.result_rows import judged
from ..io.chunks import FORMAT_ATTRIBUTE, FORMAT_VERSION
from ..io.replacing import replacing
from . import heterogeneity
from .counted import Counted, counted, of_all_scores
from .edges import found_edges
from .network import Network
from .noise import noise_variance, with_noise
from .pairs import Pairs
from .programs import Ending, Findings, State
from .question import Question, as_keys
from .result import BINNING_BOUND
from .row_store import RowStore, own_rows
from .sums import Rounds, Summing
from .totals import Impossible, check_counts, totals_of

_BINS, _BINS_OF_TAU = (256, 4096), (128, 256)
"""The least and the most that a sample fills, where the sites find their edges."""
_PRODUCT_BITS = 61


class Histograms(Summing[Ending]):
    def __init__(self, question: Question, pairs: Pairs, store: RowStore, network: Network) -> None:
        super().__init__(question.masked, pairs, store, network)
        self._question, self._label = question, network.labels[self.node]
        self._noise = noise_variance(question.epsilon, len(question.scores))
        """Of one of its own counts."""

    def estimate(self, state: State) -> np.ndarray:
        rows, shape = self.ending(state).result_rows, self._question.statistic.shape
        return np.full(shape, np.nan) if rows is None else rows.numbers["estimate"].reshape(shape)

    def ending(self, state: State) -> Ending:
        return self.answer or Ending(None, self.is_done(state))

    def rounds(self) -> Rounds[Ending]:
        if (path := self._report_path) is not None and not path.parent.is_dir():
            raise FileNotFoundError("the folder of site_report does not exist")
        try:
            return (yield from self._answered())
        except Impossible as error:
            return Ending(None, True, findings=Findings(int(self.part[0]), fault=str(error)))

    def _answered(self) -> Rounds[Ending]:
        question, keys, sizes = self._question, self._keys(), None
        if (edges := question.edges) is None:
            counts = _BINS_OF_TAU if question.of_tau else _BINS
            edges, sizes = yield from found_edges(keys, *counts)
        self._bins, cells = _in_cells(list(map(Bins.of, edges)), keys, question.of_tau)
        exact = [_counts(*own) for own in zip(self._bins, cells)]
        sent, noise = self._released(exact), self._noise * len(self.part)
        totals = yield from totals_of(sent)
        sizes = check_counts(totals, noise, sizes)
        findings = Findings(int(self.part[0]), tuple(np.maximum(sizes, 0).tolist()))
        pooled = [own for own in self._counted(totals, noise) if own is not None]
        if len(pooled) < len(totals):
            return Ending(None, True, findings=findings)
        # A row's influence on two scores is not in the counts, so noise would not cover it.
        compares = len(pooled) > 1 and question.epsilon is None
        unit = _unit_of(pooled)
        products = np.rint(_products(pooled, cells) / unit) if compares else np.zeros(0)
        terms = [
            heterogeneity.terms_of(*own, self._noise)
            for own in zip(self._counted(sent, self._noise), pooled)
        ]
        apart = [_lies_apart(*own, noise) for own in zip(sent, totals)]
        sums, flags, products = yield from totals_of([np.array(terms), np.array(apart), products])
        if not 0 <= flags.min() <= flags.max() <= len(self.part):
            raise Impossible("more sites say that they lie apart than there are")
        tests = np.array([heterogeneity.cochran(*own, len(self.part)) for own in zip(sums, pooled)])
        found, bounds = of_all_scores(
            question.statistic, pooled, products * unit if compares else None
        )
        found = replace(found, extras={BINNING_BOUND: bounds})
        rows = judged(question.statistic, found, Status(np.zeros(len(bounds), bool), True))
        self._report(exact, pooled, apart)
        blur = math.sqrt(noise * max(own[0].size for own in totals))
        return Ending(rows, True, findings=findings._replace(tests=tests, apart=flags, blur=blur))

    def _keys(self) -> list[list[np.ndarray]]:
        """By column and sample. A sample without rows may have no field."""
        columns = range(self._question.of_tau + len(self._question.scores))
        samples = own_rows(self.store)
        return [[as_keys(own[c] if own.size else np.zeros(0)) for own in samples] for c in columns]

    def _released(self, counts: list[np.ndarray]) -> list[np.ndarray]:
        """The counts as they may leave. Fresh noise after a new start would spend epsilon again."""
        if (epsilon := self._question.epsilon) is None:
            return counts
        if not self.lasting:
            self.lasting.extend(with_noise(own, epsilon, len(counts)) for own in counts)
        return list(self.lasting)

    def _counted(self, counts: Sequence[np.ndarray], noise: float) -> list[Counted | None]:
        statistic, knows_ties = self._question.of_one_score, self._question.edges is None
        return [counted(statistic, *own, noise, knows_ties) for own in zip(counts, self._bins)]

    @property
    def _report_path(self) -> Path | None:
        if (name := self._question.site_report) is None:
            return None
        return Path(name.replace("{node}", re.sub(r"[/\\]", "_", str(self._label)))).expanduser()

    def _report(
        self, exact: Sequence[np.ndarray], pooled: Sequence[Counted], apart: Sequence[bool]
    ) -> None:
        if (path := self._report_path) is None:
            return
        own, rows = self._counted(exact, 0.0), [int(sample.sum()) for sample in exact[0]]
        scores = {
            name: {"own": _numbers(mine), "pooled": _numbers(whole), "lies_apart": is_apart}
            for name, mine, whole, is_apart in zip(self._question.scores, own, pooled, apart)
        }
        report = {FORMAT_ATTRIBUTE: FORMAT_VERSION, "statistic": self._question.name}
        with replacing(path) as new:
            new.write_text(json.dumps(report | {"rows": rows, "scores": scores}, indent=2))


def _in_cells(
    bins: Sequence[Bins], keys: Sequence[Sequence[np.ndarray]], of_tau: bool
) -> tuple[list[list[Bins]], list[list[np.ndarray]]]:
    """For each score, the bins of its axes; and for each of its samples, the cell of each row."""
    places = [[own.of_keys(k).astype(np.int64) for k in column] for own, column in zip(bins, keys)]
    if not of_tau:
        return [[own] for own in bins], places
    (x,) = places[0]
    return [[bins[0], own] for own in bins[1:]], [
        [x * own.size + y] for own, (y,) in zip(bins[1:], places[1:])
    ]


def _counts(bins: Sequence[Bins], cells: Sequence[np.ndarray]) -> np.ndarray:
    shape = [own.size for own in bins]
    return np.array([np.bincount(own, minlength=math.prod(shape)).reshape(shape) for own in cells])


def _lies_apart(own: np.ndarray, total: np.ndarray, noise: float) -> bool:
    margins = [(own, total)] if own.ndim == 2 else [(own.sum(at), total.sum(at)) for at in (1, 2)]
    return any(heterogeneity.lies_apart(a, b, noise * total[0].size) for a, b in margins)


def _unit_of(pooled: Sequence[Counted]) -> float:
    """Products are summed as whole multiples of this. No sum of them passes a variance."""
    return max(*(own.variances.sum() for own in pooled), 1e-200) / 2**_PRODUCT_BITS


def _products(pooled: Sequence[Counted], cells: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Per sample and two scores, the sum over the site's rows of the product of their influence."""
    samples = range(len(cells[0]))
    moves = ([own.moves[k].take(at[k]) for own, at in zip(pooled, cells)] for k in samples)
    return np.array([np.einsum("ai,bi->ab", own, own) for own in moves])


def _numbers(own: Counted | None) -> dict[str, float | list[int] | None] | None:
    if own is None:
        return None
    error = np.sqrt(np.maximum(own.found.data_variance, 0) + own.found.mc_variance).item()
    return {
        "estimate": own.found.value.item(),
        "standard_error": None if math.isnan(error) else error,
        "rows": list(map(int, own.found.sizes)),
    }
