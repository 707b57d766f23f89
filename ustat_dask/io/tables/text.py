"""A text file line by line. That is slow, but it knows where a fault lies."""

import codecs
import csv
import gzip
import io
import re
import zlib
from collections.abc import Generator, Iterable
from dataclasses import dataclass, fields
from functools import partial
from itertools import islice
from typing import Self

import pyarrow as pa

from ..._utils.errors import InputError, Option, PastLimit

MAX_LINE = 2**22
_APPLIES_TO = {
    "encoding": "text tables",
    "decimal": "text tables and workbooks",
    "na_values": "tables with named columns",
    "sheet": "workbooks",
}


@dataclass(frozen=True)
class Spelling:
    """What a user says about how a table is written."""

    encoding: str = "utf-8"
    decimal: str | None = None
    na_values: tuple[str, ...] | None = None
    sheet: str | None = None

    @classmethod
    def of(
        cls,
        encoding: str,
        decimal: str | None,
        na_values: str | float | Iterable[str | float] | None,
        sheet: str | None,
        **others: object,
    ) -> Self:
        """The spelling from the arguments of `open`, or from all the flags of a command."""
        if na_values is None:
            return cls(encoding, decimal, None, sheet)
        if isinstance(na_values, dict):
            raise TypeError("na_values takes a list of marks, which hold for every column")
        several = isinstance(na_values, Iterable) and not isinstance(na_values, str)
        marks = na_values if several else [na_values]
        return cls(encoding, decimal, tuple(str(mark).strip() for mark in marks), sheet)  # type: ignore[union-attr]

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(Option("decimal"), f" must be '.' or ',', not {self.decimal!r}")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            fact = f" {self.encoding!r} is not known; Excel's ANSI is usually cp1252"
            raise InputError(Option("encoding"), fact) from None

    def check_unused(self, name: str, *used: str) -> None:
        """Refuse the options that were given, but for those that the reader has `used`."""
        for option in fields(self):
            if option.name not in used and getattr(self, option.name) != option.default:
                fact = f" applies to {_APPLIES_TO[option.name]}, and {name!r} is none"
                raise InputError(Option(option.name), fact)


@dataclass(frozen=True)
class TextFile:
    path: str
    name: str
    spelling: Spelling
    content: bytes | None = None
    """Its cells as CSV, if the file itself has them in another form."""
    is_sheet: bool = False

    @property
    def is_gzipped(self) -> bool:
        return self.path.lower().endswith(".gz")

    def stream(self) -> pa.NativeFile:
        if self.content is not None:
            return pa.BufferReader(self.content)
        return pa.input_stream(self.path, "gzip" if self.is_gzipped else None)

    def lines(self) -> Generator[str, None, None]:
        opener, encoding, number = gzip.open if self.is_gzipped else open, self.spelling.encoding, 1
        data = opener(self.path, "rb") if self.content is None else io.BytesIO(self.content)
        try:
            with io.TextIOWrapper(data, encoding, errors="surrogateescape") as file:
                for line in iter(partial(file.readline, MAX_LINE + 1), ""):
                    if len(line) > MAX_LINE:
                        raise PastLimit(
                            f"{self.name!r}, line {number:,} is past the limit of {MAX_LINE:,} "
                            "characters"
                        )
                    undecoded = not line.isascii() and re.search("[\udc80-\udcff]", line)
                    if undecoded or (number == 1 and "\0" in line):
                        raise UnicodeError
                    yield line.removeprefix("\ufeff")
                    number += 1
        except UnicodeError:
            fact = f"{self.name!r}, line {number:,} is not {encoding.upper()} text; name the file's"
            usual = Option("encoding", "cp1252"), " or ", Option("encoding", "utf-16")
            raise InputError(fact, " encoding, such as ", *usual) from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{self.name!r} is not a whole gzip file: {error}") from None

    def check(self, separator: str, skipped: int = 0) -> None:
        """Raise the first fault of encoding, length or quoting below the `skipped` lines."""
        lines, start = islice(self.lines(), skipped, None), skipped + 1
        reader = csv.reader(lines, delimiter=separator, strict=True)
        try:
            for _ in reader:
                start = skipped + reader.line_num + 1
        except csv.Error:
            raise ValueError(
                f"{self.name!r}, line {start:,} has a quotation mark that is not closed properly, "
                f"or a cell of over {csv.field_size_limit():,} characters; a quotation mark "
                'within a cell must be doubled (in R, write with qmethod = "double")'
            ) from None
