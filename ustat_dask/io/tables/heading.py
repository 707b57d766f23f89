"""The top of a delimited file: its separator, its decimal mark, and the line of its header."""

import csv
import re
import unicodedata
from statistics import mode
from typing import NamedTuple

from .column_types import GAPS, grouped_number
from .text import TextFile

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_QUOTED_AND_SPACED = re.compile(r'("[^"]*" )+"[^"]*"\n|"[^"]*"\n"[^"]*" [-\dN]')
"""How R's write.table begins: several names, or one name above a row with a name of its own."""
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_NO_WORDS = {*map(str.casefold, GAPS), "true", "false", "inf"}
_FORMAT = re.compile(r"\d+[sdn]")
"""A cell of the row of column formats that the US Geological Survey puts below its header."""
_HEAD_LINES, _HEAD_CHARACTERS, _TITLE_LINES = 200, 2**20, 30

Rows = list[list[str]]


class Heading(NamedTuple):
    separator: str
    decimal: str
    decimal_is_known: bool
    """The user has named it, or a number shows it."""
    line: int
    """Of the header, from 1."""
    last_line: int
    """The rows begin below it."""
    names: list[str]
    """Empty for a column without a name."""
    rows: Rows
    """The first few."""
    titles: list[str]
    """The lines above the header that are neither blank nor comments."""
    quotes_text: bool
    """All text is in quotes, so that a bare NA is a gap."""
    quotes_all: bool
    """So are numbers, so that an NA in quotes may be a gap too."""


def heading(file: TextFile) -> Heading:
    skipped, comment, lines = _head(file)
    separator = "," if file.content is not None else _separator(file, lines or [comment])
    if _is_header(comment, lines, separator):
        skipped, lines = skipped - 1, [comment, *lines]
    by_line = _split(lines, separator)
    if not by_line:
        file.check(separator)
        raise ValueError(f"{file.name!r} is empty")
    rows = list(by_line.values())
    at = _header(rows)
    names, body, number = rows[at], rows[at + 1 :], list(by_line)[at]
    line = last_line = skipped + number
    if skipped and body and all(map(_FORMAT.fullmatch, body[0])):
        body, last_line = body[1:], line + 1
    if body and all(len(row) == len(names) + 1 for row in body):
        if not any(row[-1] for row in body):
            names = [*names, ""]
        elif _has_row_names(body, separator, lines[number]):
            names = ["", *names]
    shown = _decimal_marks(body)
    decimal = file.spelling.decimal or ("," if separator != "," and shown == {","} else ".")
    return Heading(
        separator,
        decimal,
        file.spelling.decimal is not None or shown == {decimal},
        line,
        last_line,
        [unicodedata.normalize("NFC", name) for name in names],
        body,
        [separator.join(row).strip(separator) for row in rows[:at]],
        *_quoting("".join(lines[number:]), separator),
    )


def _head(file: TextFile) -> tuple[int, str, list[str]]:
    """The number of comments that a file begins with, the last one, and the lines that follow."""
    skipped, comment, size = 0, "", 0
    lines: list[str] = []
    for line in file.lines():
        lines.append(line)
        if line.startswith(("#", '"#')) and not "".join(lines[:-1]).strip() and line[:4] != "#N/A":
            skipped, comment, lines = skipped + len(lines), line, []
        size = size + len(line) if lines else 0
        if len(lines) > 3 and (size > _HEAD_CHARACTERS or len(lines) == _HEAD_LINES):
            break
    return skipped, comment, lines


def _is_header(comment: str, lines: list[str], separator: str) -> bool:
    """True if the last comment names the columns, as in "#id,x", and the row below does not."""
    (names,) = list(_split([comment], separator).values()) or [[]]
    first, *others = list(_split(lines, separator).values()) or [names]
    if not names or len(names) != len(first) or not all(names):
        return False
    return _has_number(first) or (len(names) > 1 and not any(map(_has_number, others)))


def _separator(file: TextFile, lines: list[str]) -> str:
    # Of equals the first wins, so decimal commas do not outvote the semicolons between them.
    separator = max("\t;|,", key=lambda mark: _evenness(list(_split(lines, mark).values())))
    if not _evenness(list(_split(lines, separator).values())):
        separator = " " if _has_spaces_between_entries(file, lines) else ","
    elif separator == "," and _QUOTED_AND_SPACED.match("".join(lines[:2])):
        separator = " "  # the commas are decimal ones
    if separator == file.spelling.decimal and separator not in lines[0]:
        return ";"  # a single column of decimal commas
    return separator


def _quoting(body: str, separator: str) -> tuple[bool, bool]:
    """Whether the rows have all their text in quotes, and whether they have all their cells so."""
    needless = any(not set(cell[1:-1]) & {separator, '"', "\n"} for cell in _QUOTED.findall(body))
    outside = _QUOTED.sub("", body).partition('"')[0]  # the last row may be cut short
    bare = {cell.strip().casefold() for cell in outside.replace("\n", separator).split(separator)}
    has_words = any(cell[0].isalpha() for cell in bare - _NO_WORDS)
    return needless and not has_words, needless and not any(bare)


def _split(lines: list[str], separator: str) -> dict[int, list[str]]:
    """The rows that are not blank, by line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    try:
        rows = [(reader.line_num, [entry.strip() for entry in row]) for row in reader]
    except csv.Error:
        return {}
    return {line: row for line, row in rows if any(row)}


def _evenness(rows: Rows) -> float:
    """The share of the rows that have the usual width, if that is more than one entry."""
    widths = [len(row) for row in reversed(rows)]
    return widths.count(mode(widths)) / len(widths) if widths and mode(widths) > 1 else 0.0


def _has_spaces_between_entries(file: TextFile, lines: list[str]) -> bool:
    """Whether spaces part the entries as in R's write.table, and do not just stand within
    a text.
    """
    names, *body = list(_split(lines, " ").values()) or [[]]
    if _evenness(body) < 0.5 or lines[0].startswith('"'):
        return _evenness(body) >= 0.5 and (len(names) > 1 or lines[1].startswith('"'))
    return len(names) > 1 and ".csv" not in file.name.lower() and all(map(_has_number, body))


def _has_row_names(body: Rows, separator: str, first_line: str) -> bool:
    """R leaves them out of the header. Unquoted, they may be halves of decimal commas."""
    plain = separator != "," and all(_has_number(row[1:]) for row in body)
    return len({row[0] for row in body}) == len(body) and (plain or first_line.startswith('"'))


def _has_number(row: list[str]) -> bool:
    return any(entry == "NA" or NUMBER.fullmatch(entry) for entry in row)


def _decimal_marks(body: Rows) -> set[str]:
    """The marks that some number shows to be decimal, since they cannot stand between thousands."""
    entries = {entry for row in body for entry in row if not _MAYBE_THOUSANDS.fullmatch(entry)}
    return {
        mark
        for mark in ".,"
        for entry in entries
        if mark in entry and (NUMBER.fullmatch(entry) or re.match(grouped_number(mark), entry))
    }


def _header(rows: Rows) -> int:
    """The first row to name every column of data, bar an index on the left."""
    width = mode(len(row) for row in reversed(rows))
    used = {i for row in rows if len(row) == width for i, entry in enumerate(row) if entry}
    for at, row in enumerate(rows[:_TITLE_LINES]):
        if len(row) == width and all(row[i] for i in used - {0} or used):
            # With a number in it, this is the first row of data, unless mere titles precede it.
            titled = width > 2 and all(sum(map(bool, above)) == 1 for above in rows[:at])
            one_short = at == 1 and len(rows[0]) == width - 1 and sum(map(bool, rows[0])) > 1
            return at if titled or not (one_short or any(map(NUMBER.fullmatch, row))) else 0
    return 0
