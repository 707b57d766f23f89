"""From the text of cells to typed columns, and what about them deserves a warning."""

import unicodedata
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
EXACT = 2**53
"""Past this, a float64 no longer holds every integer."""

_GAPS = pa.array(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N"])
_TYPES = pa.int64(), pa.float64(), pa.bool_(), pa.timestamp("us"), pa.timestamp("us", "UTC")
_DRESSED_NUMBER = r"^[-+−(]?\p{Sc}?\pZ?-?\p{Nd}[\p{Nd}.,'’\pZ]*[%\p{Sc}]?\)?$"  # noqa: RUF001
_SAMPLE = 1000
_MOST_LABELS = 200


def raw(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The edges of the cells, and the bytes that they point into."""
    _, edges, data = cells.buffers()
    return (
        np.frombuffer(edges, np.int32, len(cells) + 1, 4 * cells.offset),
        np.frombuffer(data or b"", np.uint8),
    )


def as_text(cells: pa.Array) -> pa.Array:
    """Without the differences that nobody sees: outer spaces, and how accents are composed."""
    if raw(cells)[1].max(initial=0) < 128:
        return pc.ascii_trim_whitespace(cells)
    return pc.utf8_normalize(pc.utf8_trim_whitespace(cells), "NFC")


def typed(cells: pa.Array) -> pa.Array:
    """The narrowest type that holds every cell."""
    for kind in _TYPES[:2]:  # most columns are plain numbers
        if (values := _cast(cells, kind)) is not None:
            return as_text(cells) if _loses_digits(cells, values) else values
    text = as_text(cells)
    present = _present(text)
    if present.null_count == len(present):
        return pa.nulls(len(present))
    for kind in _TYPES:
        if (values := _cast(present, kind)) is not None and not _loses_digits(present, values):
            if kind == pa.bool_() and pc.any(pc.ascii_is_decimal(present)).as_py():
                break
            return values
    return text


def _present(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(text, _GAPS), pa.scalar(None, pa.string()), text)


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        cells[:64].cast(kind)  # a cast that fails still goes through every cell, slowly
        hexadecimal = kind == pa.int64() and ((raw(cells)[1] | 32) == ord("x")).any()
        return None if hexadecimal else cells.cast(kind)
    return None


def _loses_digits(cells: pa.Array, values: pa.Array) -> bool:
    """True for long identifiers, which floats would merge."""
    if values.type != pa.float64() or (pc.max(pc.abs(values)).as_py() or 0) < EXACT:
        return False
    return bool(pc.all(pc.match_substring_regex(cells, r"^[-+]?[0-9]+$")).as_py())


def remarks(cells: pa.Array, values: pa.Array, commas: bool) -> Iterator[tuple[str, int, str]]:
    """A topic, the row of the first cell concerned, and what to say of that cell."""
    if pa.types.is_string(values.type):
        if (row := pc.index(values, "NA").as_py()) >= 0:
            yield "gap", row, "which is kept as text; only an empty cell is a gap in text"
        yield from _not_numbers(values)
        yield from _second_spellings(values)
    elif pa.types.is_integer(values.type):
        edges, data = raw(cells)
        padded = (data.take(edges[:-1], mode="clip") == ord("0")) & (np.diff(edges) > 1)
        if padded.any():
            yield "zeros", int(padded.argmax()), "which is read as a number, without its zeros"
    elif pa.types.is_floating(values.type) and not commas and len(values) > 1:
        grouped = pc.match_substring_regex(cells[:_SAMPLE], r"^(-?[1-9]\d{0,2}(\.\d{3})?|0|)$")
        row = pc.index(pc.match_substring(cells[:_SAMPLE], "."), True).as_py()
        if row >= 0 and pc.all(grouped).as_py():
            yield "point", row, "whose point is read as decimal, not as a thousands separator"


def letters(label: str) -> str:
    """What two spellings of one label share."""
    return unicodedata.normalize("NFKC", label).casefold().strip(" .")


def _second_spellings(text: pa.Array) -> Iterator[tuple[str, int, str]]:
    if len(pc.unique(text[:_SAMPLE])) > _MOST_LABELS:  # identifiers may well differ by case
        return
    seen: dict[str, str] = {}
    for label in pc.unique(text)[:_MOST_LABELS].to_pylist():
        if (first := seen.setdefault(letters(label), label)) != label:
            yield "spelling", pc.index(text, label).as_py(), f"which is kept apart from {first!r}"
            return


def _not_numbers(text: pa.Array) -> Iterator[tuple[str, int, str]]:
    sample = _present(text[:_SAMPLE])
    share = pc.mean(pc.match_substring_regex(sample, f"{NUMBER}|{_DRESSED_NUMBER}")).as_py()
    if (share or 0) >= 0.5:
        yield from first_non_number(text)


def first_non_number(text: pa.Array) -> Iterator[tuple[str, int, str]]:
    row = pc.index(pc.match_substring_regex(_present(text), NUMBER), False).as_py()
    if row >= 0:
        dressed = pc.match_substring_regex(text[row : row + 1], _DRESSED_NUMBER)[0].as_py()
        advice = "; write numbers with a decimal point, and no thousands separator or unit"
        yield "text", row, "which is no plain number, so the column is text" + advice * dressed
