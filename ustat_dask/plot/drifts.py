"""What `drift` found, as a map of columns by groups."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .axes import axes
from .labels import label_of, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LABELS = 200


def drift(found: pd.DataFrame, level: float = 0.05, ax: "Axes | None" = None) -> "Axes":
    """Draw the effect of each column in each group. A dot marks the changes that are significant.

    Parameters
    ----------
    found : DataFrame
        From `ustat_dask.drift`, with up to 200 columns and 200 groups.
    level : float, default 0.05
        The adjusted p-value below which a change gets a dot.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> table = {"week": np.arange(300) // 100, "price": np.arange(300.0)}
    >>> ud.plot.drift(ud.drift(table, 0, groupby="week")).get_xlabel()
    'week'
    """
    fits = isinstance(found, pd.DataFrame) and found.index.names[-1] == "column"
    if not (fits and {"effect", "pvalue_adjusted"} <= set(found.columns)):
        raise TypeError("plot.drift takes the frame that ustat_dask.drift returns")
    grouped = found.index.nlevels > 1
    rows, columns = pd.factorize(found.index.get_level_values(-1))
    places, groups = pd.factorize(
        found.index.droplevel(-1) if grouped else pd.Index([""] * len(found))
    )
    if not 0 < max(len(columns), len(groups)) <= _MOST_LABELS:
        raise ValueError(f"a plot has room for 1 to {_MOST_LABELS} columns and groups; pick some")
    effects = np.full((len(columns), len(groups)), np.nan)
    effects[rows, places] = found["effect"].where(found["pvalue"].notna() | (found["effect"] > 0))
    ax = axes(ax, (min(3.5 + 0.35 * len(groups), 30), min(1.5 + 0.28 * len(columns), 30)))
    image = ax.imshow(effects, cmap="Oranges", vmin=0, aspect="auto")
    marked = (found["pvalue_adjusted"] < level).to_numpy()
    ax.scatter(places[marked], rows[marked], s=12, c="black", edgecolors="white", linewidths=0.5)
    texts = [literal(label_of(label)) for label in groups]
    ax.set_xticks(range(len(groups)), texts, rotation=90 * (max(map(len, texts)) > 3))
    ax.set_yticks(range(len(columns)), list(map(literal, columns)))
    ax.set_xlabel(literal(", ".join(map(str, found.index.names[:-1]))))
    ax.set_title(f"dots: adjusted p-value below {level:g}", fontsize="medium")
    ax.figure.colorbar(image, ax=ax, label="effect")
    return ax
