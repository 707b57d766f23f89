"""Named lines and tables, as text for a terminal and as HTML for a notebook."""

import unicodedata
from collections.abc import Sequence
from html import escape
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Lines = Sequence[tuple[str, str]]

_CELL = 'style="text-align:left;vertical-align:top"'
_NAME = 'style="text-align:left;vertical-align:top;white-space:nowrap"'
_JOINERS = "\u200c\u200d"
"""They print nothing, but belong to the spelling of some scripts."""


def as_text(lines: Lines) -> str:
    width = max(len(name) for name, _ in lines)
    return "\n".join(f"{name:<{width}}  {text}" for name, text in lines)


def numbers_as_text(values: ArrayLike, digits: int) -> str:
    texts = [f"{value:.{digits}g}" for value in np.ravel(values)]
    return bracketed(texts) if np.ndim(values) else texts[0]


def bracketed(texts: Sequence[str]) -> str:
    return f"[{', '.join(texts if len(texts) <= 8 else [*texts[:6], '...', texts[-1]])}]"


def as_html(title: str, lines: Lines) -> str:
    return titled(title, _lines_as_html(lines))


def _lines_as_html(lines: Lines) -> str:
    rows = "".join(
        f"<tr><th {_NAME}>{escape(name)}</th><td {_CELL}>{escape(text)}</td></tr>"
        for name, text in lines
    )
    return f"<table>{rows}</table>"


def titled(title: str, html: str) -> str:
    """Names and texts may be a user's, so they are escaped, and kept from MathJax."""
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><strong>{escape(title)}</strong>{html}</div>'
    )


class Column(NamedTuple):
    heading: str
    cells: Sequence[str]
    kind: Literal["label", "number", "text"] = "number"


class Table(NamedTuple):
    title: str
    columns: Sequence[Column]
    below: Lines
    gap: int | None = None
    """Rows are left out after so many."""

    def as_text(self) -> str:
        padded = []
        for column in self.columns:
            cells = self._cells(column)
            widths = [_width(cell) for cell in cells]
            spaces = [" " * (max(widths) - width) for width in widths]
            parts = zip(spaces, cells) if column.kind == "number" else zip(cells, spaces)
            padded.append(["".join(own) for own in parts])
        rows = ["  ".join(row).rstrip() for row in zip(*padded)]
        return "\n".join([_visible(self.title), *rows, "", as_text(self._visible_below())])

    def as_html(self) -> str:
        tagged = []
        for column in self.columns:
            side = "right" if column.kind == "number" else "left"
            style = f'style="text-align:{side};white-space:nowrap"'
            heading, *cells = map(escape, self._cells(column))
            tag, scope = ("th", ' scope="row"') if column.kind == "label" else ("td", "")
            body = [f"<{tag}{scope} {style}>{cell}</{tag}>" for cell in cells]
            tagged.append([f'<th scope="col" {style}>{heading}</th>', *body])
        head, *rows = (f"<tr>{''.join(row)}</tr>" for row in zip(*tagged))
        table = f"<table><thead>{head}</thead><tbody>{''.join(rows)}</tbody></table>"
        return titled(_visible(self.title), table + _lines_as_html(self._visible_below()))

    def _cells(self, column: Column) -> list[str]:
        """A column's texts, with the heading first."""
        cells = list(column.cells)
        if self.gap is not None:
            cells.insert(self.gap, "" if column.kind == "text" else "...")
        return [_visible(cell) for cell in (column.heading, *cells)]

    def _visible_below(self) -> Lines:
        return [(_visible(name), _visible(text)) for name, text in self.below]


def _visible(text: str) -> str:
    """The text, with escapes for what would break a line or steer a terminal."""
    return "".join(
        own
        if own.isprintable() or own in _JOINERS or unicodedata.category(own) == "Zs"
        else repr(own)[1:-1]
        for own in text
    )


def _width(text: str) -> int:
    """The columns that a text takes in a terminal: none for an accent, two for East Asian signs."""
    return sum(
        2 if unicodedata.east_asian_width(own) in "WF" else 1
        for own in text
        if unicodedata.category(own) not in ("Mn", "Me", "Cf")
    )
