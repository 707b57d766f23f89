"""What deserves a warning in the way that a column's text was typed."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ..names import letters
from . import dates
from .column_types import GAPS, Notation, all_match, present

_DRESSED_NUMBER = r"^[-+−(]?\p{Sc}?\pZ?-?\p{Nd}[\p{Nd}.,'’\pZ]*[%\p{Sc}]?\)?$"  # noqa: RUF001
_NUMBER_LIKE = rf"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$|{_DRESSED_NUMBER}"
_SAMPLE, _MOST_LABELS = 1000, 200
_DECIMAL_OPTION = "--decimal (decimal= in Python) names the decimal mark"
_GAP_OPTION = "--na-value (na_values= of ustat_dask.open) names the marks of a gap"


class Remark(NamedTuple):
    topic: str
    row: int
    """Of the first entry concerned. It is -1 if there is none, and then nothing is to be said."""
    words: str
    """They follow that entry."""


def remarks(
    text: pa.Array, values: pa.Array, notation: Notation, mark_in_doubt: bool, gaps_in_doubt: bool
) -> Iterator[Remark]:
    sample = text[:_SAMPLE]
    if pa.types.is_integer(values.type):
        padded = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
        yield Remark("zeros", _first(padded), "which is read as a number, without its zeros")
    elif pa.types.is_floating(values.type):
        thousands = r"^(-?[1-9]\d?\d?(\.\d{3})?|0|)$"
        if mark_in_doubt and len(text) > 1 and all_match(sample, thousands):
            doubt = "whose point is read as decimal, not as a thousands separator"
            row = _first(pc.match_substring(sample, "."))
            yield Remark("point", row, f"{doubt}; {_DECIMAL_OPTION}")
    elif pa.types.is_string(values.type):
        if gaps_in_doubt:
            row = _first(pc.is_in(text, pa.array(GAPS[1:])))
            yield Remark("gap", row, f"which is kept as text, not as a gap; {_GAP_OPTION}")
        yield from _on_text(text, notation)


def _on_text(text: pa.Array, notation: Notation) -> Iterator[Remark]:
    sample = present(text[:_SAMPLE])
    if notation.day_first is None and all_match(
        sample, dates.EITHER_ORDER.replace("[-/.]", "[-/]")
    ):
        doubt = "whose day and month cannot be told apart; write dates as 2024-01-31"
        yield Remark("text", _first(sample.is_valid()), doubt)
    elif _share(sample, dates.DATE) >= 0.5 and _share(sample, r"^\w+\W\w+$") < 0.5:
        yield first_non_date(text, notation)
    elif _share(sample, _NUMBER_LIKE) >= 0.5:
        yield first_non_number(text, notation)
    if len(pc.unique(sample)) <= _MOST_LABELS:  # identifiers may well differ by case
        seen: dict[str, str] = {}
        for label in pc.unique(text).drop_null()[:_MOST_LABELS].to_pylist():
            if (other := seen.setdefault(letters(label), label)) != label and letters(label):
                row = _first(pc.equal(text, label))
                yield Remark("spelling", row, f"which is kept apart from {other!r}")


def first_non_number(text: pa.Array, notation: Notation) -> Remark:
    number = rf"^[-+]?(\d+[{notation.decimal}]?\d*|[{notation.decimal}]\d+)([eE][-+]?\d+)?$"
    row = _first(pc.invert(pc.match_substring_regex(present(text), number)))
    cure = "" if all_match(text[row : row + 1], r"\d") else f"; {_GAP_OPTION}"
    if all_match(text[row : row + 1], _DRESSED_NUMBER):
        cure = f"; {_DECIMAL_OPTION}, and so the separator of thousands; a unit is not read"
    return Remark("text", row, f"which is no plain number, so the column is text{cure}")


def first_non_date(text: pa.Array, notation: Notation) -> Remark:
    entries = present(text)
    unread = pc.and_(dates.parsed(entries, notation.day_first).is_null(), entries.is_valid())
    row = _first(unread)
    cure = "write dates as 2024-01-31" if all_match(text[row:][:1], r"\d") else _GAP_OPTION
    return Remark(
        "text", row, f"which is no date or of no sure century, so the column is text; {cure}"
    )


def _share(text: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(text, pattern)).as_py() or 0


def _first(marks: pa.Array) -> int:
    return pc.index(marks, True).as_py() if marks.true_count else -1
