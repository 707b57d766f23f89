"""A user's labels as plain text in a figure."""

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_LEGEND_ROWS = 16


def literal(name: Hashable) -> str:
    """Matplotlib reads what lies between dollar signs as mathematics."""
    return str(name).replace("$", r"\$")


def label_of(label: Hashable) -> str:
    if isinstance(label, tuple):
        return ", ".join(map(label_of, label))
    is_day = isinstance(label, pd.Timestamp) and label == label.normalize()
    return str(label.date() if is_day else label)  # type: ignore[attr-defined]


def legend(
    ax: "Axes",
    entries: Sequence[tuple["Artist", str]],
    *,
    beside: bool,
    title: str = "",
    corner: str = "lower right",
) -> None:
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {"loc": corner}
    columns = math.ceil(len(entries) / _LEGEND_ROWS)
    # Older Matplotlib drops an entry that starts with an underscore, so the texts come afterwards.
    handles, blanks = [handle for handle, _ in entries], [" "] * len(entries)
    box = ax.legend(handles, blanks, title=literal(title), ncols=columns, **place)  # type: ignore[call-overload]
    for text, (_, label) in zip(box.get_texts(), entries):
        text.set_text(literal(label))
