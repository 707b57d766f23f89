"""The type of a column of text entries: numbers, truths, dates, or the text itself."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from . import dates

EXACT = 2**53
"""Past this, a float64 no longer holds every integer."""
HUGE = pa.decimal256(76, 0)
"""The type of integers that int64 does not hold."""
GAPS = ["", "NA", "N/A", "n/a", "#N/A", "#NV", "#NULL!", "<NA>", "NaN", "nan", "NULL", "null"]
GAPS += ["\\N", "."]
"""The usual marks of a gap. Among text, any but the first might be a label."""

_TRUTHS = {"true_values": ["true", "True", "TRUE"], "false_values": ["false", "False", "FALSE"]}
_PLAIN_TYPES = pa.int64(), pa.float64(), pa.timestamp("s")
_FIRST_ENTRIES = 256
_MINUS = "\u2212"
_SPACERS = " \u00a0\u202f'\u2019"
"""What stands between thousands, besides the mark that is not the decimal one."""


class Notation(NamedTuple):
    """How a column writes its numbers and dates."""

    decimal: str = "."
    decimal_is_known: bool = False
    """If so, the other mark can only stand between thousands."""
    day_first: bool | None = None


def raw(entries: pa.Array) -> np.ndarray:
    """The bytes of the entries."""
    edges = np.frombuffer(entries.buffers()[1], np.int32)[entries.offset :]
    return np.frombuffer(entries.buffers()[2] or b"", np.uint8)[edges[0] : edges[len(entries)]]


def as_text(entries: pa.Array) -> pa.Array:
    """The entries without differences that nobody sees: outer spaces, and how accents are
    composed.
    """
    data = raw(entries)
    if data.max(initial=0) < 128:
        return pc.ascii_trim_whitespace(entries) if data.min(initial=127) <= ord(" ") else entries
    coded = pc.utf8_trim_whitespace(entries).dictionary_encode()
    composed = [unicodedata.normalize("NFC", text) for text in coded.dictionary.to_pylist()]
    return pa.array(composed, pa.string()).take(coded.indices)


def without(values: pa.Array, marks: Sequence[str]) -> pa.Array:
    """The values with nulls for the marks. Among numbers, the mark -99 also covers -99.0."""
    if not marks:
        return values
    if pa.types.is_string(values.type):
        marked = pc.is_in(values, pa.array(marks))
        return pc.if_else(marked, None, values) if marked.true_count else values
    for mark in marks if is_number(values.type) else ():
        with suppress(ValueError, OverflowError):  # it is no number of that type
            number = float(mark.replace(",", "."))
            same = pa.scalar(int(number) if number.is_integer() else number).cast(values.type)
            values = pc.if_else(pc.equal(values, same), None, values)
    return values


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == HUGE


def present(text: pa.Array) -> pa.Array:
    return without(text, GAPS)


def all_match(text: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(text, pattern)).as_py())


def typed(text: pa.Array, notation: Notation) -> pa.Array:
    """The values that the entries stand for, or the text itself where a type would lose some."""
    values = _by_arrow(text, notation.decimal)
    if values is None:
        return _dressed(text, notation)
    if pa.types.is_integer(values.type) and _is_hexadecimal(text):
        return text  # in a table, that is an identifier
    large = pa.types.is_floating(values.type) and (np.abs(values.to_numpy(False)) >= EXACT).any()
    if large and all_match(whole := present(text), r"^[-+]?\d+$"):
        return whole.cast(HUGE) if all_match(whole, r"^(0|-?[1-9]\d{0,75})$") else text
    if not pa.types.is_temporal(values.type):
        return values
    with suppress(pa.ArrowInvalid):  # nanoseconds stay
        values = values.cast(pa.timestamp("us", getattr(values.type, "tz", None)))
    return _in_its_zone(values, text)


def _is_hexadecimal(text: pa.Array) -> bool:
    return bool(((raw(text) | 32) == ord("x")).any())


def _by_arrow(text: pa.Array, decimal: str) -> pa.Array | None:
    """The values in the type that Arrow's CSV reader infers. None if that is text."""
    options = pa.csv.ConvertOptions(null_values=GAPS, decimal_point=decimal, **_TRUTHS)
    if (start := _inferred(text[:_FIRST_ENTRIES], options)) is None:
        return None
    if decimal == "." and start.type in _PLAIN_TYPES:
        with suppress(pa.ArrowInvalid):  # the same conversion, without parsing the lines again
            return (present(text) if start.null_count else text).cast(start.type)
    return _inferred(text, options)


def _inferred(text: pa.Array, options: pa.csv.ConvertOptions) -> pa.Array | None:
    lines = raw(pc.binary_join_element_wise(text.fill_null(""), "", "\n"))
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


def _dressed(text: pa.Array, notation: Notation) -> pa.Array:
    """Numbers with a typographic minus or with their thousands set off, other dates, or text."""
    start, number = present(text[:_FIRST_ENTRIES]).drop_null(), grouped_number(notation.decimal)
    if not len(start):
        start = present(text).drop_null()[:_FIRST_ENTRIES]
    if all_match(pc.replace_substring(start, _MINUS, "-"), number):
        signed = pc.replace_substring(text, _MINUS, "-")
        if signed != text and is_number((values := typed(signed, notation)).type):
            return values
    if all_match(start, number) and all_match(entries := present(text), number):
        telling = pc.match_substring_regex(entries, rf"[{notation.decimal}]|\d\D\d{{3}}\D")
        if notation.decimal_is_known or telling.true_count:
            bare = pc.replace_substring_regex(entries, rf"[^-+\d{notation.decimal}]", "")
            return typed(bare, notation)
    if all_match(start, dates.DATE):
        values = dates.parsed(entries := present(text), notation.day_first)
        if values.null_count == entries.null_count:
            return _in_its_zone(values, text)
    return text


def grouped_number(decimal: str) -> str:
    """The pattern of a number that may have separators between its thousands."""
    between = ",."[decimal == ","] + _SPACERS
    return rf"^[-+]?(?:[1-9]\d{{0,2}}(?:[{between}]\d{{3}})+|0|[1-9]\d*)(?:[{decimal}]\d+)?$"


def _in_its_zone(values: pa.Array, text: pa.Array) -> pa.Array:
    """Zoned times at their offset from UTC, if all have the same."""
    if values.type.tz is None:
        return values
    entries = present(text).drop_null()
    offset = re.search(r"([-+]\d\d):?(\d\d)$", entries[0].as_py())
    if not (
        offset and int(offset[1] + offset[2]) and pc.all(pc.ends_with(entries, offset[0])).as_py()
    ):
        return values
    return values.cast(pa.timestamp(values.type.unit, f"{offset[1]}:{offset[2]}"))
