"""Which of two classes a scikit-learn scorer has handed over the scores of.

Nothing in a metric's arguments says so, and ordered categories such as "low" < "high" suggest the
other class. So it is read from the scorer on the call stack. Tests pin the names this relies on.
"""

import traceback
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Protocol


class Scorer(Protocol):
    _score_func: Callable[..., object]

    def _get_pos_label(self) -> Hashable: ...


def positive_of(scorer: Scorer, labels: Sequence[Hashable]) -> Hashable:
    """The scorer's own `pos_label`, or else the greater label."""
    label = scorer._get_pos_label()
    return label if label in labels else max(labels)  # type: ignore[type-var]


def is_ours(scorer: Scorer) -> bool:
    """True if its metric is a function of this package, and not a user's wrapper."""
    return str(getattr(metric_of(scorer), "__module__", "")).startswith("ustat_dask.")


def metric_of(scorer: Scorer) -> Callable[..., object]:
    metric = scorer._score_func
    while isinstance(metric, partial):
        metric = metric.func
    return metric


def as_the_scorer_has_them(classes: Sequence[Hashable], named: bool) -> Sequence[Hashable]:
    """The classes, with the positive one last. `named` says that the call gave their order."""
    scorer = _calling_scorer() if len(classes) == 2 else None
    if scorer is None or (positive := positive_of(scorer, classes)) == classes[1]:
        return classes
    if named and not is_ours(scorer):
        raise ValueError(
            f"the scorer hands over the scores of {positive!r}, but this call takes {classes[1]!r} "
            f"as positive; pass pos_label={classes[1]!r} to make_scorer, and on to this call"
        )
    return classes[::-1]


def _calling_scorer() -> Scorer | None:
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") == "sklearn.metrics._scorer":
            own = frame.f_locals
            turns = "y_pred" in own and hasattr(own.get("estimator"), "classes_")
            return own["self"] if turns else None
    return None
