"""A result as `ustat run` prints it."""

import json
import math
from argparse import Namespace

import dask
import dask.array as da
import numpy as np

from .._utils.aliases import Json, PerRow
from ..inference.intervals import Method
from ..inference.result import Result, as_printed

MOST_ROWS_LISTED = 100_000


def report(result: Result, arguments: Namespace) -> str:
    method: Method = "adjusted" if arguments.adjusted else "normal"
    facts, lines = result.to_dict(method), list(result._lines(adjusted=arguments.adjusted))
    if arguments.baseline is not None:
        pvalue = float(result.test(0, method=method).pvalue)
        facts["pvalue"] = None if math.isnan(pvalue) else pvalue
        kind = "adjusted, two-sided" if arguments.adjusted else "two-sided"
        lines.append(("p-value", f"{pvalue:.4g} ({kind}, of no difference)"))
    if result.influence is not None:
        tables = result.influence if isinstance(result.influence, tuple) else (result.influence,)
        listed: list[Json] = []
        for source, row, value in _most_influential(tables, arguments.influence):
            listed.append({"source": source + 1, "row": row, "influence": value})
            place = f"row {row}" if len(tables) == 1 else f"row {row} of source {source + 1}"
            lines.append(("influence" if len(listed) == 1 else "", f"{value:+.3g}  {place}"))
        facts["influence"] = listed
    if arguments.json:
        return json.dumps(facts, allow_nan=False)
    return as_printed(lines)


def _most_influential(tables: tuple[PerRow, ...], count: int) -> list[tuple[int, int, float]]:
    """The source, the row from 0, and its value. Each chunk gives only its own best."""
    found = []
    for source, table in enumerate(tables):
        values = da.asarray(table)
        sizes = da.fmax(abs(values), -1)
        (rows,) = dask.compute(da.argtopk(sizes, min(count, len(values))))
        own = zip(rows.tolist(), np.asarray(values[rows]).tolist())
        found += [(source, row, value) for row, value in own if not math.isnan(value)]
    return sorted(found, key=lambda entry: (-abs(entry[2]), *entry[:2]))[:count]
