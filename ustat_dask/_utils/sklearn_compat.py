"""What scikit-learn's scorers and searches know, but pass to no metric or estimator.

It is read from their frames on the call stack, through private names. Tests pin each of them.
"""

import sys
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import dropwhile, takewhile
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

_SCORERS = "sklearn.metrics._scorer"


class Scorer(NamedTuple):
    metric: Callable[..., object]
    pos_label: Hashable
    methods: list[str]
    """It calls the first of these that the estimator has."""

    @classmethod
    def of(cls, scorer: Any) -> "Scorer":
        metric = scorer._score_func
        while isinstance(metric, partial):
            metric = metric.func
        return cls(metric, scorer._get_pos_label(), np.atleast_1d(scorer._response_method).tolist())

    @property
    def package(self) -> str:
        """The top-level package of its metric."""
        return str(getattr(self.metric, "__module__", "")).partition(".")[0]

    def positive(self, labels: list[Any]) -> Hashable:
        """The class whose scores it hands to its metric: its `pos_label`, or the greater label."""
        return self.pos_label if self.pos_label in labels else max(labels)


def scorer_of_this_metric() -> Scorer | None:
    """The scorer that is calling, if it has turned an estimator's scores towards one class."""
    for frame in _frames():
        if frame.f_globals.get("__name__") == _SCORERS:
            own = frame.f_locals
            turned = "y_pred" in own and hasattr(own.get("estimator"), "classes_")
            return Scorer.of(own["self"]) if turned else None
    return None


def scorers_of_this_estimator() -> list[Scorer]:
    """The scorers that are asking for scores. Those of one search share one call."""
    found = []
    for frame in _callers():
        if "transform" in frame.f_code.co_name:  # the scores are a feature of another model
            break
        if frame.f_globals["__name__"] == _SCORERS:
            owner = frame.f_locals.get("self")
            found += [owner, *getattr(owner, "_scorers", {}).values()]
    return [Scorer.of(own) for own in found if hasattr(own, "_response_method")]


def fold_being_scored() -> tuple[dict[str, Any], np.ndarray] | None:
    """The arguments that a search gives to `fit`, for all rows; and the rows being scored."""
    frames = list(_callers())
    for inner, fold, task in zip(frames, frames[1:], frames[2:]):
        if (inner.f_code.co_name, fold.f_code.co_name) == ("_score", "_fit_and_score"):
            part = "test" if inner.f_locals["X_test"] is fold.f_locals["X_test"] else "train"
            return task.f_locals.get("kwargs", {}).get("fit_params") or {}, fold.f_locals[part]
    return None


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _callers() -> Iterator[FrameType]:
    """The frames of scikit-learn that called into this package with no other code between."""
    outside = dropwhile(lambda own: _package(own) in ("ustat_dask", "contextlib"), _frames())
    return takewhile(lambda own: _package(own) == "sklearn", outside)


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
