"""Arrow types a column's entries. Here is what it is told, and what deserves a warning."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..names import letters

EXACT = 2**53
"""Past this, a float64 no longer holds every integer."""
EITHER_ORDER = r"^(?P<first>\d\d?)[/-](?P<second>\d\d?)[/-]\d{4}\b"
"""A date that begins with its day in some countries, and with its month in others."""

_GAPS = ["", "NA", "N/A", "n/a", "#N/A", "#NV", "NaN", "nan", "NULL", "null", "\\N"]
_TRUTHS = {"true_values": ["true", "True", "TRUE"], "false_values": ["false", "False", "FALSE"]}
_DATES = {
    r"\d{4}/\d\d?/\d\d?": ["%Y/%m/%d"],
    r"\d\d?\.\d\d?\.\d{4}": ["%d.%m.%Y"],
    r"\d\d?[ -][A-Za-z]{3,9}[ -]\d{4}": ["%d %b %Y", "%d-%b-%Y"],
    r"[A-Za-z]{3,9} \d\d?, \d{4}": ["%b %d, %Y"],
    r"\d\d?[/-]\d\d?[/-]\d{4}": ["{0}/{1}/%Y", "{0}-{1}-%Y"],
}
_DRESSED_NUMBER = r"^[-+−(]?\p{Sc}?\pZ?-?\p{Nd}[\p{Nd}.,'’\pZ]*[%\p{Sc}]?\)?$"  # noqa: RUF001
_NUMBER_LIKE = rf"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$|{_DRESSED_NUMBER}"
_PLAIN_TYPES = pa.int64(), pa.float64(), pa.timestamp("s")
_FIRST_ENTRIES, _SAMPLE, _MOST_LABELS = 256, 1000, 200
_DECIMAL_OPTION = "--decimal (decimal= in Python) names the decimal mark"


def raw(entries: pa.Array) -> np.ndarray:
    """The bytes of the entries."""
    edges = np.frombuffer(entries.buffers()[1], np.int32)[entries.offset :]
    return np.frombuffer(entries.buffers()[2] or b"", np.uint8)[edges[0] : edges[len(entries)]]


def as_text(entries: pa.Array) -> pa.Array:
    """Without the differences that nobody sees: outer spaces, and how accents are composed."""
    data = raw(entries)
    if data.max(initial=0) < 128:
        return pc.ascii_trim_whitespace(entries) if data.min(initial=127) <= ord(" ") else entries
    coded = pc.utf8_trim_whitespace(entries).dictionary_encode()
    composed = [unicodedata.normalize("NFC", text) for text in coded.dictionary.to_pylist()]
    return pa.array(composed, pa.string()).take(coded.indices)


def typed(text: pa.Array, decimal: str = ".", day_first: bool | None = None) -> pa.Array:
    """The type that Arrow's CSV reader infers, or the text itself where that would lose some."""
    options = pa.csv.ConvertOptions(null_values=_GAPS, decimal_point=decimal, **_TRUTHS)
    start = _inferred(text[:_FIRST_ENTRIES], options)
    if start is None or start.type == pa.null():
        options.timestamp_parsers = [pa.csv.ISO8601, *_date_formats(text, day_first)]
        start = _inferred(text[:_FIRST_ENTRIES], options)
    values = None
    if start is not None and decimal == "." and start.type in _PLAIN_TYPES:
        with suppress(pa.ArrowInvalid):  # the same conversion, without parsing the lines again
            values = (_present(text) if start.null_count else text).cast(start.type)
    if start is None or (values is None and (values := _inferred(text, options)) is None):
        return text
    if pa.types.is_integer(values.type) and ((raw(text) | 32) == ord("x")).any():
        return text  # hexadecimal, which in a table is an identifier
    large = pa.types.is_floating(values.type) and (np.abs(values.to_numpy(False)) >= EXACT).any()
    if large and _all_match(_present(text), r"^[-+]?\d+$"):
        return text  # long identifiers, which floats would merge
    if pa.types.is_temporal(values.type):
        if len(options.timestamp_parsers) > 1 and _rolled_over(text, values):
            return text
        return values.cast(pa.timestamp("us", getattr(values.type, "tz", None)), safe=False)
    return values


def _inferred(text: pa.Array, options: pa.csv.ConvertOptions) -> pa.Array | None:
    lines = raw(pc.binary_join_element_wise(text, "", "\n"))
    reading = pa.csv.ReadOptions(
        use_threads=False, column_names=["entry"], block_size=len(lines) + 1
    )
    parsing = pa.csv.ParseOptions(delimiter="\x1f", quote_char=False, ignore_empty_lines=False)
    try:
        values = pa.csv.read_csv(pa.BufferReader(lines), reading, parsing, options)["entry"]
    except pa.ArrowInvalid:
        return None
    is_text = pa.types.is_string(values.type) or pa.types.is_time(values.type)
    return None if is_text or len(values) != len(text) else values.combine_chunks()


def _date_formats(text: pa.Array, day_first: bool | None) -> list[str]:
    """Only for entries of a known shape: a format alone reads 1.2.3 as a date of the year 3."""
    first = pc.first(_present(text[:_SAMPLE])).as_py() or pc.first(_present(text)).as_py() or ""
    for shape, formats in _DATES.items():
        if re.match(shape, first) and _all_match(_present(text), rf"^{shape}( [\d:]+)?$"):
            if re.match(EITHER_ORDER, first) and day_first is None:
                return []
            order = ("%d", "%m") if day_first else ("%m", "%d")
            times = "", " %H:%M", " %H:%M:%S"
            return [date.format(*order) + time for date in formats for time in times]
    return []


def _rolled_over(text: pa.Array, dates: pa.Array) -> bool:
    """Outside ISO 8601, Arrow takes 30 February for a day of March."""
    late = pc.match_substring_regex(text, r"^(\S*[-/. ])?(29|3[01])([-/., ]|$)")
    return pc.and_(late, pc.less(pc.day(dates), 4)).true_count > 0


def _present(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(text, pa.array(_GAPS)), None, text)


def _all_match(text: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(text, pattern)).as_py())


def remarks(
    text: pa.Array, values: pa.Array, decimal: str, mark_in_doubt: bool
) -> Iterator[tuple[str, int, str]]:
    """A topic, the row of the first entry concerned, and what to say of that entry."""
    sample = text[:_SAMPLE]
    if pa.types.is_integer(values.type):
        padded = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
        if padded.true_count:
            yield "zeros", _first(padded), "which is read as a number, without its zeros"
    elif pa.types.is_floating(values.type):
        if (
            mark_in_doubt
            and len(text) > 1
            and _all_match(sample, r"^(-?[1-9]\d?\d?(\.\d{3})?|0|)$")
        ):
            doubt = "whose point is read as decimal, not as a thousands separator"
            yield "point", _first(pc.match_substring(sample, ".")), f"{doubt}; {_DECIMAL_OPTION}"
    elif pa.types.is_string(values.type):
        doubt = 'which is kept as text, not as a gap; a gap is an empty cell (in R, na = "")'
        yield "gap", _first(pc.equal(text, "NA")), doubt
        if _all_match(_present(sample), EITHER_ORDER):
            doubt = "whose day and month cannot be told apart; write dates as 2024-01-31"
            yield "text", _first(pc.match_substring_regex(sample, EITHER_ORDER)), doubt
        elif (
            pc.mean(pc.match_substring_regex(_present(sample), _NUMBER_LIKE)).as_py() or 0
        ) >= 0.5:
            yield first_non_number(text, decimal)
        if len(pc.unique(sample)) <= _MOST_LABELS:  # identifiers may well differ by case
            seen: dict[str, str] = {}
            for label in pc.unique(text)[:_MOST_LABELS].to_pylist():
                if (other := seen.setdefault(letters(label), label)) != label:
                    row = _first(pc.equal(text, label))
                    yield "spelling", row, f"which is kept apart from {other!r}"


def first_non_number(text: pa.Array, decimal: str) -> tuple[str, int, str]:
    number = rf"^[-+]?(\d+[{decimal}]?\d*|[{decimal}]\d+)([eE][-+]?\d+)?$"
    row = _first(pc.invert(pc.match_substring_regex(_present(text), number)))
    remark = "which is no plain number, so the column is text"
    if _all_match(text[row : row + 1], _DRESSED_NUMBER):
        remark += f"; {_DECIMAL_OPTION}, and a thousands separator or a unit is not read: "
        remark += "save the column in a plain number format"
    return "text", row, remark


def _first(marks: pa.Array) -> int:
    """-1 if there is none, and then nothing is to be said."""
    return pc.index(marks, True).as_py()
