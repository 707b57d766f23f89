"""Whether a column writes one number in two ways, as 1.1 and 1.10. As keys, those are two."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .column_types import raw

_MOST_KEPT = 2**12
_NEEDLESS = r"^-?0\d|[.,]\d+0$|^\d+[eE]\d"
"""Zeros, or an exponent, that no program would write for a quantity."""


def merges(text: pa.Array, values: pa.Array) -> bool:
    """True if different entries have the same value."""
    return pc.count_distinct(values) != pc.count_distinct(text.filter(values.is_valid()))


class Spellings:
    """The ways in which the batches of a column write their numbers.

    Up to a limit, it keeps the distinct entries. Past it, needless digits are taken to tell entries
    apart, unless all have one width.
    """

    def __init__(self, decimal: str) -> None:
        self._decimal, self.padded, self._merged = decimal, False, False
        self._widths: set[int] = set()
        self._entries, self._values = pa.array([], pa.string()), set[float]()

    @property
    def differ(self) -> bool:
        too_many = len(self._entries) > _MOST_KEPT
        return self._merged or (too_many and self.padded and len(self._widths) > 1)

    def add(self, text: pa.Array, values: pa.Array) -> None:
        if values.null_count:
            text, values = text.filter(values.is_valid()), values.drop_null()
        if self._merged or not len(text):
            return
        self._measure(text, pa.types.is_floating(values.type))
        if len(self._entries) <= _MOST_KEPT:
            new = pc.invert(pc.is_in(text, self._entries))
            self._entries = pa.concat_arrays([self._entries, pc.unique(text.filter(new))])
            self._values.update(pc.unique(values.filter(new)).to_pylist())
            self._merged = len(self._values) < len(self._entries)

    def _measure(self, text: pa.Array, fractions: bool) -> None:
        """The width of a fraction is that of its digits after the decimal mark."""
        if len(self._widths) < 2:
            widths = pc.binary_length(text)
            if fractions:
                widths = pc.subtract(widths, pc.find_substring(text, self._decimal))
            self._widths |= set(pc.min_max(widths).as_py().values())
        if not self.padded:
            likely = (pc.ends_with if fractions else pc.starts_with)(text, "0")
            if fractions and np.any(raw(text) == ord("E")):
                likely = pc.or_(likely, pc.match_substring(text, "E"))
            self.padded = pc.match_substring_regex(text.filter(likely), _NEEDLESS).true_count > 0
