"""Values that a user names on the scale of a column: a threshold, a horizon, a margin."""

import datetime

import numpy as np
import pandas as pd

from .._utils.errors import InputError, Option
from ..inference.moments import MOST_COMPARED
from ..samples.fields import Field

_KINDS = {"numbers": "iuf", "m": "m", "M": "M"}
_NOUNS = {"numbers": "a number", "m": "a duration", "M": "a date"}


def checked_marks(given: object, option: str, field: Field, is_gap: bool = False) -> np.ndarray:
    """One value or several, of the field's kind. A gap between dates is a duration."""
    scale = "m" if is_gap and field.ranked.scale == "M" else field.ranked.scale
    if is_gap and isinstance(scale, tuple):  # so many steps of an ordered categorical
        scale = "numbers"
    if not isinstance(scale, str) or scale not in _KINDS:
        raise InputError(Option(option), f" needs {field.name} as numbers, durations or dates")
    marks = np.atleast_1d(np.asarray(given))
    if marks.size and isinstance(marks.flat[0], datetime.timedelta):
        marks = pd.to_timedelta(marks).to_numpy()
    elif marks.size and isinstance(marks.flat[0], datetime.date):
        marks = pd.to_datetime(marks, utc=True).tz_convert(None).to_numpy()
    if marks.ndim > 1 or marks.dtype.kind not in _KINDS[scale] or pd.isna(marks).any():
        raise InputError(Option(option), f" must be {_NOUNS[scale]} for {field.name}: {given!r}")
    if not 0 < len(marks) <= MOST_COMPARED or len(np.unique(marks)) < len(marks):
        raise InputError(Option(option), f" must hold from 1 to {MOST_COMPARED} distinct values")
    return marks


def as_precise_as(values: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The marks, rounded as the values are. A float32 of 0.7 lies below the float64 0.7."""
    return marks.astype(values.dtype) if values.dtype.kind == "f" else marks
