"""The top of a delimited file: its separator, and the line that names the columns."""

import csv
import gzip
import io
import os
import re
import tempfile
import unicodedata
import zlib
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from statistics import mode
from typing import NamedTuple

from .cells import NUMBER

_HEAD_LINES = 200
_HEAD_CHARACTERS = 2**20
_TITLE_LINES = 30


class Heading(NamedTuple):
    separator: str
    line: int
    """Of the header, from 1."""
    names: list[str]
    """Empty for a column without a name."""
    used: set[int]
    """The columns that hold something in the first rows."""
    titles: list[str]
    """The lines above the header that are not blank."""
    has_rows: bool


def is_gzipped(path: str) -> bool:
    return path.lower().endswith(".gz")


def text_lines(path: str, name: str) -> Generator[str, None, None]:
    opener = gzip.open if is_gzipped(path) else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(file, 1):
                if not line.isascii() and re.search("[\udc80-\udcff]", line):
                    raise ValueError(
                        f"{name!r}, line {number:,} is not UTF-8 text; save the table as CSV UTF-8"
                    )
                yield line
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{name!r} is not a whole gzip file: {error}") from None


def check_text(path: str, name: str, separator: str) -> None:
    """Find a fault of encoding or quoting. Slow, but it knows the line."""
    reader = csv.reader(text_lines(path, name), delimiter=separator, strict=True)
    start = 1
    try:
        for _ in reader:
            start = reader.line_num + 1
    except csv.Error as error:
        also = ", or a cell that is too long" * ("limit" in str(error))
        raise ValueError(
            f"{name!r}, line {start:,} has a quotation mark that is not closed properly{also}"
        ) from None


def heading(path: str, name: str) -> Heading:
    lines, size = [], 0
    with closing(text_lines(path, name)) as source:
        for line in islice(source, _HEAD_LINES):
            lines.append(line)
            size += len(line)
            if size > _HEAD_CHARACTERS and len(lines) > 3:
                break
    if not any(line.strip() for line in lines):
        raise ValueError(f"{name!r} is empty")
    if "\0" in lines[0]:
        raise ValueError(f"{name!r}, line 1 is not UTF-8 text; save the table as CSV UTF-8")
    separator = _separator(lines)
    reader = csv.reader(io.StringIO("".join(lines)), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, row) for row in ([c.strip() for c in r] for r in reader)]
    except csv.Error:
        check_text(path, name, separator)
        raise ValueError(f"{name!r} does not begin like a table") from None
    rows = [(number, row) for number, row in rows if any(row)]
    if not rows:
        raise ValueError(f"{name!r} is empty")
    at, used = _header([row for _, row in rows])
    number, names = rows[at]
    return Heading(
        separator,
        number,
        [unicodedata.normalize("NFC", name) for name in names],
        used,
        [separator.join(row).strip(separator) for _, row in rows[:at]],
        at + 1 < len(rows) or len(lines) == _HEAD_LINES,
    )


def _separator(lines: list[str]) -> str:
    # The sniffer goes by the first line that it is shown, which must not be a title, and
    # gives up on a quotation mark without its fellow.
    gaps = [i for i, line in enumerate(lines[: min(_TITLE_LINES, len(lines) - 2)]) if line == "\n"]
    below = [line for line in lines[gaps[0] if gaps else 0 :] if line.count('"') % 2 == 0]
    shown = [line for line in below if re.search("[,;\t|]", line) and not line.startswith("#")]
    for start in range(min(len(shown), _TITLE_LINES)):
        separator = _sniffed(shown[start:])
        if 2 * sum(separator in line for line in shown[start:]) > len(shown) - start:
            return separator  # and not the comma of a title, which most rows lack
    return ","


def _sniffed(lines: list[str]) -> str:
    import duckdb

    with tempfile.TemporaryDirectory(prefix="ustat-") as folder, duckdb.connect() as database:
        # A copy, because DuckDB would take the * and [ of a user's path for a pattern.
        head = os.path.join(folder, "head.csv")
        with open(head, "w", encoding="utf-8") as file:
            file.writelines(lines)
        query = """select Delimiter from sniff_csv(
            ?, quote = '"', escape = '"', comment = '', all_varchar = true, ignore_errors = true)"""
        try:
            return database.execute(query, [head]).fetchall()[0][0]
        except duckdb.Error:  # reading on will find the line at fault
            return ","


def _header(rows: list[list[str]]) -> tuple[int, set[int]]:
    """The header is the first row to name every column of data, bar an index on the left."""
    width = mode(len(row) for row in reversed(rows))
    used = {i for row in rows if len(row) == width for i, cell in enumerate(row) if cell}
    named = used - {0} or used
    for at, row in enumerate(rows[:_TITLE_LINES]):
        if len(row) == width and all(row[i] for i in named):
            # With a number in it, this is the first row of data, unless mere titles precede it.
            titled = width > 2 and all(sum(map(bool, above)) == 1 for above in rows[:at])
            return at if titled or not any(re.match(NUMBER, cell) for cell in row) else 0, used
    return 0, used
