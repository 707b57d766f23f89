"""Which of two classes is positive, where a scorer of scikit-learn has chosen the scores."""

from collections.abc import Hashable, Sequence

from .._utils.sklearn_compat import scorer_of_this_metric


def scores_are_turned(classes: Sequence[Hashable], named: bool) -> bool:
    """True if a scorer has handed over the scores of the first class, and not of the last.

    Of the ordered categories "low" < "high", it picks "low". `named` says that the call gave their
    order.
    """
    scorer = scorer_of_this_metric() if len(classes) == 2 else None
    if scorer is None or (positive := scorer.positive(list(classes))) == classes[1]:
        return False
    if named and scorer.package != "ustat_dask":  # a user's wrapper, which may have turned them
        raise ValueError(
            f"the scorer hands over the scores of {positive!r}, but this call takes {classes[1]!r} "
            f"as positive; pass pos_label={classes[1]!r} to make_scorer, and on to this call"
        )
    return True
