"""The one type that holds all the batches of a column, without changing a value."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .column_types import EXACT, HUGE, is_number

_TICKS_A_SECOND = {"ns": 10**9, "us": 10**6, "ms": 10**3, "s": 1}


class CommonType:
    def __init__(self) -> None:
        self.has_numbers = self.has_times = self._has_gaps = False
        self._kind: pa.DataType = pa.null()
        self._least = self._most = 0
        """Of the integers."""
        self._seconds = 0
        """How far from 0 the farthest time is."""

    def add(self, values: pa.Array) -> None:
        kind = values.type
        self._has_gaps |= values.null_count > 0
        self.has_numbers |= is_number(kind)
        if kind in (pa.int64(), pa.uint64(), HUGE):
            least, most = _ends(values)
            self._least, self._most = min(self._least, least), max(self._most, most)
        elif pa.types.is_signed_integer(kind):
            self._least = min(self._least, _ends(values)[0])
        elif _is_time(kind):
            farthest = max(map(abs, _ends(values.cast(pa.int64()))))
            self._seconds = max(self._seconds, farthest // _TICKS_A_SECOND[kind.unit] + 1)
            self.has_times = True
        self._kind = _wider(self._kind, kind)

    @property
    def needed(self) -> pa.DataType:
        """The type of all values so far, gaps included."""
        kind, whole = self._kind, pa.types.is_integer(self._kind) or self._kind == HUGE
        if max(-self._least, self._most) > EXACT:  # floats would round them
            return self._of_long_integers() if whole else pa.string()
        if kind == pa.null() or (self._has_gaps and (whole or kind == pa.bool_())):
            return pa.float64()
        if _is_time(kind):  # in too fine a unit, a far date would wrap around
            finest = min(_TICKS_A_SECOND[kind.unit], max(2**63 // self._seconds, 1))
            unit = next(unit for unit, ticks in _TICKS_A_SECOND.items() if ticks <= finest)
            return pa.duration(unit) if pa.types.is_duration(kind) else pa.timestamp(unit, kind.tz)
        return kind

    def _of_long_integers(self) -> pa.DataType:
        for dtype in () if self._has_gaps else (np.int64, np.uint64):
            if np.iinfo(dtype).min <= self._least and self._most <= np.iinfo(dtype).max:
                return pa.from_numpy_dtype(dtype)
        return HUGE


def _is_time(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_duration(kind)


def _ends(values: pa.Array) -> tuple[int, int]:
    ends = pc.min_max(values).as_py()
    return int(ends["min"] or 0), int(ends["max"] or 0)


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    zones = {getattr(kind, "tz", None) for kind in (one, other)}
    if len(zones - {None}) > 1:
        one, other = pa.timestamp(one.unit, "UTC"), pa.timestamp(other.unit, "UTC")
    try:
        both = [pa.schema({"": one}), pa.schema({"": other})]
        return pa.unify_schemas(both, promote_options="permissive")[0].type
    except pa.ArrowException:
        return pa.string()
