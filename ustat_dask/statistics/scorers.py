"""Which class a scikit-learn scorer has handed over the scores of."""

import traceback


def is_called_by_a_scorer() -> bool:
    """A scorer passes the scores of the greater label, and nothing in its arguments says so.

    Ordered categories such as "low" < "high" would make the other class the positive one.
    """
    return any(
        frame.f_globals.get("__name__") == "sklearn.metrics._scorer" and "y_pred" in frame.f_locals
        for frame, _ in traceback.walk_stack(None)
    )
