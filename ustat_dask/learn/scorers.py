"""What scikit-learn's scorers and searches need of a ranker, but pass to no method of it.

It is read from their frames on the call stack. Tests pin the names that this relies on.
"""

import sys
from collections.abc import Hashable, Iterator
from types import FrameType
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from .._utils.aliases import Keys
from .._utils.messages import listed
from ..statistics.ranks import auc, vus
from ..statistics.scorers import Scorer, is_ours, metric_of, positive_of


def _callers() -> Iterator[FrameType]:
    """The frames of scikit-learn that called into this package with no other code between."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and _package(frame) in ("ustat_dask", "contextlib"):
        frame = frame.f_back
    while frame is not None and _package(frame) == "sklearn":
        yield frame
        frame = frame.f_back


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def wants_lower_class(classes: np.ndarray, method: str) -> bool:
    """Whether the caller is a scorer that takes the lower of two classes as the positive one.

    scikit-learn turns a classifier's scores towards that class, but no other estimator's.
    """
    if len(classes) != 2:
        return False
    scorers = []
    for frame in _callers():
        if "transform" in frame.f_code.co_name:  # the scores are a feature of another model
            break
        if frame.f_globals["__name__"] != "sklearn.metrics._scorer":
            continue
        owner = frame.f_locals.get("self")
        # The scorers of one search share one call.
        each = [owner, *getattr(owner, "_scorers", {}).values()]
        scorers += [scorer for scorer in each if _method(scorer) == method]
    wanted = {_positive(scorer, classes) == classes[0] for scorer in scorers}
    if len(wanted) > 1:
        raise ValueError(
            f"these scorers share one call of {method}, but differ in which of "
            f"{listed(classes.tolist())} is positive; give y as 0 and 1"
        )
    return any(wanted)


def _method(scorer: Any) -> str | None:
    """The ranker's method that a scorer calls."""
    names = np.atleast_1d(getattr(scorer, "_response_method", "")).tolist()
    return next((name for name in names if name in ("decision_function", "predict")), None)


def _positive(scorer: Scorer, classes: np.ndarray) -> Hashable:
    metric, positive = metric_of(scorer), positive_of(scorer, classes.tolist())
    if is_ours(scorer):
        return positive if metric in (auc, vus) else classes[1]  # the others go by the order of y
    is_theirs = str(getattr(metric, "__module__", "")).startswith("sklearn.")
    if not is_theirs and positive != classes[1] and scorer._get_pos_label() is None:
        raise ValueError(
            f"this scorer's metric could take either of {listed(classes.tolist())} as positive; "
            "give it a pos_label through make_scorer, or give y as 0 and 1"
        )
    return positive


def keys_of_fold() -> Keys | None:
    """The keys of the scored rows, in a search that gives `within` to `fit` alone."""
    frames = list(_callers())
    for inner, fold, task in zip(frames, frames[1:], frames[2:]):
        if (inner.f_code.co_name, fold.f_code.co_name) != ("_score", "_fit_and_score"):
            continue
        given = task.f_locals.get("kwargs", {}).get("fit_params") or {}
        keys = [own for name, own in given.items() if name.rpartition("__")[2] == "within"]
        part = "test" if inner.f_locals["X_test"] is fold.f_locals["X_test"] else "train"
        return _safe_indexing(keys[0], fold.f_locals[part]) if len(keys) == 1 else None
    return None
