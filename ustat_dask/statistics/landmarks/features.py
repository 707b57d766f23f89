"""Features whose inner products come near a similarity: Nystrom's, from a few landmarks."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...samples.rows import Rows, take

Similarity = Callable[[Rows, Rows], np.ndarray]
"""Of every row of one set with every row of another."""

_LEAST_LANDMARKS, _MOST_LANDMARKS, _LANDMARKS_A_FEATURE = 64, 512, 4
_RUN_VALUES = 2**17
_ROUNDING = 1e-6
"""A direction with less than this share of the largest eigenvalue holds only rounding."""


def landmarks_for(features: int) -> int:
    """Fewer than the features would miss some directions altogether."""
    return min(max(_LANDMARKS_A_FEATURE * features, _LEAST_LANDMARKS), _MOST_LANDMARKS)


class FeatureMap(NamedTuple):
    """A row's features are `(its similarities to the landmarks - centre) @ matrix`.

    Only differences between landmarks count, so minus a distance is a similarity too, and a far row
    has bounded features.
    """

    similarity: Similarity
    landmarks: Rows
    centre: np.ndarray
    matrix: np.ndarray
    negative_share: float
    """Of the eigenvalues. It is 0 for a true similarity, and 1 for a distance."""

    @classmethod
    def of(cls, similarity: Similarity, landmarks: Rows) -> "FeatureMap":
        among = similarity(landmarks, landmarks).astype(np.float64)
        centring = np.eye(len(among)) - 1 / len(among)
        values, vectors = np.linalg.eigh(centring @ (among + among.T) @ centring / 2)
        kept = values > max(_ROUNDING * np.abs(values).max(), 1e-13 * np.abs(among).max())
        negative = -values[values < 0].sum() / np.abs(values).sum() if np.ptp(among) else 0.0
        matrix = centring @ vectors[:, kept] / np.sqrt(values[kept])
        if not kept.any() and not negative:  # one row: how far others lie from it is all there is
            matrix = np.full((len(among), 1), 1 / len(among))
        return cls(similarity, landmarks, among.mean(axis=0), matrix, negative)

    def similarities(self, rows: Rows) -> Iterator[np.ndarray]:
        """The similarities of one run of the rows after another."""
        step = max(_RUN_VALUES // len(self.centre), 1)
        for top in range(0, len(rows[0]), step):
            yield self.similarity(take(rows, slice(top, top + step)), self.landmarks)

    def __call__(self, rows: Rows) -> np.ndarray:
        return np.vstack([(own - self.centre) @ self.matrix for own in self.similarities(rows)])

    def leading(self, rows: Rows, rank: int) -> "FeatureMap":
        """The map with only the directions in which these rows vary most."""
        if self.matrix.shape[1] <= rank:
            return self
        features = self(rows)
        features -= features.mean(axis=0)
        return self._replace(
            matrix=self.matrix @ np.linalg.eigh(features.T @ features)[1][:, -rank:]
        )
