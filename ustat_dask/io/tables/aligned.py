"""Columns that runs of spaces line up, as in the text files of weather services."""

import re
from dataclasses import replace
from itertools import islice

from .heading import NUMBER
from .text import TextFile

_HEAD_LINES = 50


def unaligned(file: TextFile) -> TextFile:
    """The same cells as CSV, in memory, if the file is of this kind; or else the file itself."""
    is_row = re.compile(r"\s*[^#\s]").match
    head = list(islice(filter(is_row, file.lines()), _HEAD_LINES))
    cells = [line.split() for line in head]
    aligned = re.search(r"^ |\S  +\S", "".join(head), re.MULTILINE)
    if not aligned or re.search(r'[,;|"\t]', "".join(head)) or len(set(map(len, cells))) > 1:
        return file
    if len(cells[0]) < 2 or not any(map(NUMBER.fullmatch, cells[-1])):
        return file
    lines = list(file.lines())
    top = lines.index(head[0])
    if top and any(map(NUMBER.fullmatch, cells[0])):  # the last comment is the header
        lines[top - 1] = lines[top - 1].lstrip("#")
    text = "".join((",".join(own.split()) if is_row(own) else "") + "\n" for own in lines)
    return replace(file, content=text.encode(), spelling=replace(file.spelling, encoding="utf-8"))
