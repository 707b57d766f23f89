"""What scikit-learn's scorers and searches need of a ranker, but pass to no method of it."""

from collections.abc import Hashable

import numpy as np
from sklearn.utils import _safe_indexing

from .._utils.aliases import Keys
from .._utils.messages import listed
from .._utils.sklearn_compat import Scorer, fold_being_scored, scorers_of_this_estimator
from ..statistics.ranks import auc, vus


def wants_lower_class(classes: np.ndarray, method: str) -> bool:
    """Whether the caller is a scorer that takes the lower of two classes as the positive one.

    scikit-learn turns a classifier's scores towards that class, but no other estimator's.
    """
    if len(classes) != 2:
        return False
    scorers = [own for own in scorers_of_this_estimator() if _method(own) == method]
    wanted = {_positive(scorer, classes) == classes[0] for scorer in scorers}
    if len(wanted) > 1:
        raise ValueError(
            f"these scorers share one call of {method}, but differ in which of "
            f"{listed(classes.tolist())} is positive; give y as 0 and 1"
        )
    return any(wanted)


def _method(scorer: Scorer) -> str | None:
    """The ranker's method that a scorer calls."""
    return next((name for name in scorer.methods if name in ("decision_function", "predict")), None)


def _positive(scorer: Scorer, classes: np.ndarray) -> Hashable:
    positive = scorer.positive(classes.tolist())
    if scorer.package == "ustat_dask":  # its other statistics go by the order of y
        return positive if scorer.metric in (auc, vus) else classes[1]
    if scorer.package != "sklearn" and scorer.pos_label is None and positive != classes[1]:
        raise ValueError(
            f"this scorer's metric could take either of {listed(classes.tolist())} as positive; "
            "give it a pos_label through make_scorer, or give y as 0 and 1"
        )
    return positive


def keys_of_fold() -> Keys | None:
    """The keys of the scored rows, in a search that gives `within` to `fit` alone."""
    given, rows = fold_being_scored() or ({}, None)
    keys = [own for name, own in given.items() if name.rpartition("__")[2] == "within"]
    return _safe_indexing(keys[0], rows) if len(keys) == 1 else None
