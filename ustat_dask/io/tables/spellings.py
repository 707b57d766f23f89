"""Whether a column writes one number in two ways, as 1.1 and 1.10. As keys, those are two."""

import pyarrow as pa
import pyarrow.compute as pc

_MOST_KEPT = 2**17


def merges(text: pa.Array, values: pa.Array) -> bool:
    """True if different entries have the same value."""
    return pc.count_distinct(values) != pc.count_distinct(text.filter(values.is_valid()))


class Spellings:
    """The ways in which the batches of a column write their numbers.

    Up to a limit, it keeps the distinct entries. Past it, needless zeros are taken to tell entries
    apart, unless all have one width.
    """

    def __init__(self, decimal: str) -> None:
        self._decimal, self._padded, self._merged = decimal, False, False
        self._widths: set[int] = set()
        self._kept: pa.Table | None = pa.table(
            {"text": pa.array([], pa.string()), "value": pa.array([], pa.float64())}
        )

    @property
    def differ(self) -> bool:
        return self._merged or (self._kept is None and self._padded and len(self._widths) > 1)

    def add(self, text: pa.Array, values: pa.Array) -> None:
        if values.null_count:
            text, values = text.filter(values.is_valid()), values.drop_null()
        if self._merged or not len(text):
            return
        self._measure(text, pa.types.is_floating(values.type))
        if self._kept is None:
            return
        if not pa.types.is_floating(values.type) and not self._fits_floats(values):
            self._merged, self._kept = merges(text, values), None
            return
        new = pa.table({"text": text, "value": pc.add(values.cast(pa.float64()), 0.0)})
        kept = pa.concat_tables([self._kept, new]).group_by(["text", "value"], use_threads=False)
        self._kept = kept.aggregate([])
        self._merged = pc.count_distinct(self._kept["value"]).as_py() < len(self._kept)
        if len(self._kept) > _MOST_KEPT:
            self._kept = None

    @staticmethod
    def _fits_floats(values: pa.Array) -> bool:
        return all(abs(end) <= 2**53 for end in pc.min_max(values).as_py().values())

    def _measure(self, text: pa.Array, fractions: bool) -> None:
        """The width of a fraction is that of its digits after the decimal mark."""
        if len(self._widths) < 2:
            widths = pc.binary_length(text)
            if fractions:
                widths = pc.subtract(widths, pc.find_substring(text, self._decimal))
            self._widths |= set(pc.min_max(widths).as_py().values())
        if not self._padded:
            likely = text.filter((pc.ends_with if fractions else pc.starts_with)(text, "0"))
            self._padded = pc.match_substring_regex(likely, r"^0\d|[.,]\d+0$").true_count > 0
