"""Named lines as text for a terminal and as HTML for a notebook."""

from collections.abc import Sequence
from html import escape

import numpy as np
from numpy.typing import ArrayLike

Lines = Sequence[tuple[str, str]]

_CELL = 'style="text-align:left;vertical-align:top"'
_NAME = 'style="text-align:left;vertical-align:top;white-space:nowrap"'


def as_text(lines: Lines) -> str:
    width = max(len(name) for name, _ in lines)
    return "\n".join(f"{name:<{width}}  {text}" for name, text in lines)


def numbers_as_text(values: ArrayLike, digits: int) -> str:
    texts = [f"{value:.{digits}g}" for value in np.ravel(values)]
    if np.ndim(values) == 0:
        return texts[0]
    return f"[{', '.join(texts if len(texts) <= 8 else [*texts[:6], '...', texts[-1]])}]"


def as_html(title: str, lines: Lines) -> str:
    rows = "".join(
        f"<tr><th {_NAME}>{escape(name)}</th><td {_CELL}>{escape(text)}</td></tr>"
        for name, text in lines
    )
    return titled(title, f"<table>{rows}</table>")


def titled(title: str, html: str) -> str:
    """Names and texts may be a user's, so they are escaped, and kept from MathJax."""
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><strong>{escape(title)}</strong>{html}</div>'
    )
