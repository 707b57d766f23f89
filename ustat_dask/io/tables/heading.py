"""The top of a delimited file: its separator, its decimal mark, and the line of its header."""

import csv
import re
import unicodedata
from statistics import mode
from typing import NamedTuple

from .text import TextFile

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_QUOTED_AND_SPACED = re.compile(r'("[^"]*" )+"[^"]*"\n|"[^"]*"\n"[^"]*" [-\dN]')
"""How R's write.table begins: several names, or one name above a row with a name of its own."""
_HEAD_LINES, _HEAD_CHARACTERS, _TITLE_LINES = 200, 2**20, 30

Rows = list[list[str]]


class Heading(NamedTuple):
    separator: str
    decimal: str
    line: int
    """Of the header, from 1."""
    names: list[str]
    """Empty for a column without a name."""
    rows: Rows
    """The first few."""
    titles: list[str]
    """The lines above the header that are not blank."""


def heading(file: TextFile) -> Heading:
    lines, size = [], 0
    for line in file.lines():
        lines.append(line)
        size += len(line)
        if len(lines) > 3 and (size > _HEAD_CHARACTERS or len(lines) == _HEAD_LINES):
            break
    # Of equals the first wins, so decimal commas do not outvote the semicolons between them.
    separator = max("\t;|,", key=lambda mark: _evenness(list(_split(lines, mark).values())))
    if not _evenness(list(_split(lines, separator).values())):
        separator = " " if _has_spaces_between_entries(file, lines) else ","
    elif separator == "," and _QUOTED_AND_SPACED.match("".join(lines[:2])):
        separator = " "  # the commas are decimal ones
    if separator == file.spelling.decimal and separator not in lines[0]:
        separator = ";"  # a single column of decimal commas
    by_line = _split(lines, separator)
    if not by_line:
        file.check(separator)
        raise ValueError(f"{file.name!r} is empty")
    rows = list(by_line.values())
    at = _header(rows)
    names, body, number = rows[at], rows[at + 1 :], list(by_line)[at]
    if body and all(len(row) == len(names) + 1 for row in body):
        if not any(row[-1] for row in body):
            names = [*names, ""]
        elif _has_row_names(body, separator, lines[number]):
            names = ["", *names]
    decimal = file.spelling.decimal or ("." if separator == "," else _decimal_mark(body))
    names = [unicodedata.normalize("NFC", name) for name in names]
    titles = [separator.join(row).strip(separator) for row in rows[:at]]
    return Heading(separator, decimal, number, names, body, titles)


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
    """As R's write.table puts them, and not as they stand within a single column of text."""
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


def _decimal_mark(body: Rows) -> str:
    """A comma, if some number has one that cannot mark thousands and none has such a point."""
    numbers = [entry for row in body for entry in row if NUMBER.fullmatch(entry)]
    telling = "".join(entry for entry in numbers if not _MAYBE_THOUSANDS.fullmatch(entry))
    return "," if "," in telling and "." not in telling else "."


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
