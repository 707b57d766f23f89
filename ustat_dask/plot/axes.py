"""Matplotlib, on demand."""

from typing import Any


def pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            'plots need Matplotlib: pip install ".[plot]" in a clone of ustat_dask'
        ) from error
    return plt


def axes(ax: object, size: tuple[float, float] | None = None) -> Any:
    """The user's axes, or those of a new figure of this size in inches."""
    return pyplot().subplots(layout="constrained", figsize=size)[1] if ax is None else ax
