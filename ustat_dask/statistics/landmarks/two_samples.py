"""The two-sample test that uses every row: how far apart the samples' mean features lie."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._utils.errors import BadValue, present
from ..._utils.sums import either, merged
from ...designs.runner import Runner, Waves
from ...designs.scheme import Problem
from ...inference.tag_sums import TagSums
from ...samples.layout import Layout
from ...samples.rows import Rows, concatenate, take
from ..hypotheses import Decided, Deciding
from ..swapping import Swapping
from . import null
from .features import FeatureMap, landmarks_for

PERMUTED_ROWS = 4096
_PILOT_BLOCKS, _RUN_ROWS = 4, 2**13
_COVARIANCE_PRODUCTS = 2**31
"""The covariance of the features comes from as many rows as this many products allow."""


class Landmarks(NamedTuple):
    to_features: FeatureMap
    everyone: np.ndarray | None
    """The features of all rows, if they are few enough to be permuted."""


class FeatureSums(NamedTuple):
    similarities: np.ndarray
    products: np.ndarray
    """Of (1, the features), over some random rows."""
    by_tag: TagSums | None

    def merge(self, other: "FeatureSums") -> "FeatureSums":
        both = self.similarities + other.similarities, self.products + other.products
        return FeatureSums(*both, either(self.by_tag, other.by_tag))


class BySample(NamedTuple):
    sums: dict[int, FeatureSums]

    def merge(self, other: "BySample") -> "BySample":
        return BySample(merged(self.sums, other.sums))


def _from_few_blocks(layout: Layout, count: int, rng: np.random.Generator) -> np.ndarray:
    blocks = rng.permutation(layout.filled)
    blocks = blocks[
        : max(_PILOT_BLOCKS, np.searchsorted(layout.counts[blocks].cumsum(), count) + 1)
    ]
    sizes = layout.counts[blocks]
    places = rng.choice(sizes.sum(), count, False, shuffle=False)
    at = np.searchsorted(sizes.cumsum(), places, "right")
    return places + (layout.counts.cumsum()[blocks] - sizes.cumsum())[at]


class TwoSampleScans(Deciding):
    name = "landmarks"
    statistic: Swapping

    def __init__(self, problem: Problem, n_resamples: int) -> None:
        self.problem, self._n_resamples, total = problem, n_resamples, sum(problem.sizes)
        self._landmarks = landmarks_for(self.statistic.features)
        self._dependence = problem.dependence.for_width(self._landmarks)
        self.n_tuples, rng = total * self._landmarks, problem.rng(0)
        # The landmarks must know nothing of which sample a row is in.
        first = int((rng.choice(total, min(total, PERMUTED_ROWS), False) < problem.sizes[0]).sum())
        counts = first, min(total, PERMUTED_ROWS) - first
        self._pilot = [np.sort(_from_few_blocks(*own, rng)) for own in zip(problem.layouts, counts)]

    def run(self, on: Runner) -> Waves:
        known = on.broadcast(self.map_features, on.take(self._pilot))
        yield [on.task(self.decide, known, on.merge(on.scan(self.add_features, known)))]

    @property
    def nanoseconds(self) -> float:
        return 5.0 * self.n_tuples

    @property
    def task_bytes(self) -> int:
        return 2**27

    def map_features(self, pilot: list[Rows]) -> Landmarks:
        rows = concatenate(list(filter(None, pilot)))
        order = self.problem.rng(1).permutation(len(rows[0]))
        chosen = take(rows, np.fromiter(_distinct(rows, order), int)[: self._landmarks])
        to_features = FeatureMap.of(partial(self.statistic.similarities, self.n_tuples), chosen)
        permuted = rows.tags is None and len(order) == sum(self.problem.sizes)
        return Landmarks(to_features, to_features(rows) if permuted else None)

    def add_features(self, known: Landmarks, k: int, block: int, rows: Rows) -> BySample:
        tags, to_features = rows.tags, known.to_features
        products, by_tag = self._products(to_features, k, block, rows), None
        total = self.statistic.compiled_sums(rows, to_features.landmarks) if tags is None else None
        if total is not None:
            return BySample({k: FeatureSums(total, products, None)})
        total, top = np.zeros(len(to_features.centre)), 0
        for run in to_features.similarities(rows):
            run, top = run.astype(float, copy=False), top + len(run)
            total += run.sum(axis=0)
            if tags is not None:
                by_tag = either(by_tag, self._dependence.sums(k, tags[top - len(run) : top], run))
        return BySample({k: FeatureSums(total, products, by_tag)})

    def _products(self, to_features: FeatureMap, k: int, block: int, rows: Rows) -> np.ndarray:
        rng, count = self.problem.rng(2, k, block), len(rows[0])
        rate = min(
            _COVARIANCE_PRODUCTS / 2 / len(to_features.centre) ** 2 / self.problem.sizes[k], 1
        )
        chosen = rng.choice(count, rng.binomial(count, rate), False, shuffle=False)
        products = np.zeros((to_features.matrix.shape[1] + 1,) * 2)
        for top in range(0, len(chosen), _RUN_ROWS):
            features = to_features(take(rows, chosen[top : top + _RUN_ROWS]))
            features = np.column_stack([np.ones(len(features)), features])
            products += features.T @ features
        return products

    def decide(self, known: Landmarks, state: BySample) -> Decided:
        sizes, to_features = np.array(self.problem.sizes, float), known.to_features
        sums = state.sums[0], state.sums[1]
        means = np.array([own.similarities for own in sums]) / sizes[:, None]
        gap, shares = (means[0] - means[1]) @ to_features.matrix, sizes / sizes.sum()
        spreads = [_covariance(own.products) for own in sums]
        square, resamples = float(gap @ gap), 0
        if not np.isfinite(square + sum(map(np.trace, spreads))):
            raise BadValue(
                f"{self.statistic.name} overflows float64 on these samples; rescale them"
            )
        unbiased = square - sum(np.trace(own) / max(n - 1, 1) for own, n in zip(spreads, sizes))
        if self._dependence.tagged:
            pvalue = self._of_dependent_rows(square, sums, means, to_features.matrix)
        else:
            pooled = np.tensordot(shares, spreads, 1) + shares.prod() * np.outer(gap, gap)
            pvalue = null.tail(
                square, np.linalg.eigvalsh(pooled) / shares.prod() / (sizes.sum() - 1)
            )
        if known.everyone is not None:
            resamples = self._n_resamples
            observed, *others = self._permuted(known.everyone)
            pvalue = null.among_resamples(observed[0], np.concatenate(others), pvalue)
        n_tuples = int(sizes.sum()) * len(to_features.centre)
        facts = {"far_below": to_features.negative_share > 0.5, "n_resamples": resamples}
        return Decided(float(unbiased), pvalue, facts, n_tuples)

    def _permuted(self, features: np.ndarray) -> Iterator[np.ndarray]:
        """The squared gap as it is, and then with the rows dealt to the samples at random."""
        rng, (n, m) = self.problem.rng(3), self.problem.sizes
        signs, features = np.repeat([1 / n, -1 / m], [n, m]), features - features[0]
        yield ((signs[None] @ features) ** 2).sum(axis=1)
        for top in range(0, self._n_resamples, 256):
            dealt = rng.permuted(np.tile(signs, (min(256, self._n_resamples - top), 1)), axis=1)
            yield ((dealt @ features) ** 2).sum(axis=1)

    def _of_dependent_rows(
        self,
        square: float,
        sums: tuple[FeatureSums, FeatureSums],
        means: np.ndarray,
        matrix: np.ndarray,
    ) -> float:
        dependence, (n, m), moves = self._dependence, self.problem.sizes, {}
        serial = dependence.in_time
        for k, (own, weight) in enumerate(zip(sums, (1 / n, -1 / m))):
            centre = means[k] if serial else np.average(means, 0, (n, m))
            by_tag = present(own.by_tag)
            centred = by_tag.sums - np.outer(by_tag.masses, centre)
            moves[k] = by_tag._replace(sums=weight * centred @ matrix)
        return null.of_dependent_rows(square, moves, dependence)


def _distinct(rows: Rows, order: np.ndarray) -> Iterator[int]:
    """Distinct rows. In tied data, random ones would repeat the common rows and miss the rare."""
    seen = set()
    for i in order.tolist():
        if (key := tuple(field[i : i + 1].tobytes() for field in rows)) not in seen:
            seen.add(key)
            yield i


def _covariance(products: np.ndarray) -> np.ndarray:
    means = products / max(products[0, 0], 1)
    return means[1:, 1:] - np.outer(means[0, 1:], means[0, 1:])
