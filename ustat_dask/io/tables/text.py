"""A text file line by line. That is slow, but it knows where a fault lies."""

import codecs
import csv
import gzip
import re
import zlib
from collections.abc import Generator
from dataclasses import dataclass
from functools import partial

from ..._utils.errors import InputError, Option, PastLimit

MAX_LINE = 2**22


@dataclass(frozen=True)
class Spelling:
    encoding: str = "utf-8"
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(Option("decimal"), f" must be '.' or ',', not {self.decimal!r}")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            fact = f" {self.encoding!r} is not known; Excel's ANSI is usually cp1252"
            raise InputError(Option("encoding"), fact) from None

    def check_unused(self, name: str) -> None:
        if self != Spelling():
            options = Option("encoding"), " and ", Option("decimal")
            raise InputError(*options, f" apply to text tables, and {name!r} is none")


@dataclass(frozen=True)
class TextFile:
    path: str
    name: str
    spelling: Spelling

    @property
    def is_gzipped(self) -> bool:
        return self.path.lower().endswith(".gz")

    def lines(self) -> Generator[str, None, None]:
        opener, encoding, number = gzip.open if self.is_gzipped else open, self.spelling.encoding, 1
        try:
            with opener(self.path, "rt", encoding=encoding, errors="surrogateescape") as file:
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

    def check(self, separator: str) -> None:
        """Raise the first fault of encoding, length or quoting."""
        reader, start = csv.reader(self.lines(), delimiter=separator, strict=True), 1
        try:
            for _ in reader:
                start = reader.line_num + 1
        except csv.Error:
            raise ValueError(
                f"{self.name!r}, line {start:,} has a quotation mark that is not closed properly, "
                f"or a cell of over {csv.field_size_limit():,} characters; a quotation mark "
                'within a cell must be doubled (in R, write with qmethod = "double")'
            ) from None
