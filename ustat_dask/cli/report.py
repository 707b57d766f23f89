"""What `ustat run` has found, in the forms that it prints and writes."""

import json
import math
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from .._utils.aliases import Json, PerRow
from .._utils.views import Lines
from ..inference.frames import storable, with_keys_indexed
from ..inference.intervals import Method
from ..inference.printing import as_printed
from ..inference.result import Result
from ..io.chunks import FORMAT_ATTRIBUTE, FORMAT_VERSION
from ..io.reports import as_records
from ..statistics.hypotheses import Tested
from . import tables
from .comparisons import Comparisons, compared
from .sources import Source, group_keys

MOST_ROWS_LISTED = 100_000


class Report(NamedTuple):
    """Millions of groups make each form costly, so it is only made on demand."""

    text: str
    origin: dict[str, Json]
    """The sources, and their columns by role."""
    facts: Callable[[], dict[str, Json]]
    frame: Callable[[], pd.DataFrame]
    dataset: Callable[[], xr.Dataset]
    is_table: bool = True
    comparisons: Comparisons | None = None

    def all_facts(self) -> dict[str, Json]:
        return self.facts() | self.origin | (self.comparisons.facts() if self.comparisons else {})

    def as_json(self) -> str:
        rows = {"rows": as_records(self.frame())} if self.is_table else {}
        return json.dumps(self.all_facts() | rows, allow_nan=False)


def result_report(result: Result, sources: Sequence[Source], arguments: Namespace) -> Report:
    method: Method = "normal" if arguments.adjusted is False else "adjusted"
    is_table, comparisons = np.ndim(result.estimate) > 0, None
    influential, influence_lines = _influence(result, arguments.influence)
    below = [*_origin_lines(sources), *influence_lines]
    if is_table:
        text = tables.of_result(result, method, below)
    else:
        text = f"{result._printed(method)}\n{as_printed(below)}"
    if arguments.pairwise:
        keys = dict(zip(arguments.groupby, group_keys(sources[0], arguments)))
        along = keys.get(arguments.along, arguments.along or "model")
        comparisons = compared(result, along, arguments.adjust, method)
        text += f"\n\n{comparisons.as_text()}"

    def facts() -> dict[str, Json]:
        found = result.to_dict(method)
        if arguments.baseline is not None:
            pvalue = result.test(0, method=method).pvalue
            found["pvalue"] = np.where(np.isnan(pvalue), np.array(None), pvalue).tolist()
        return found if arguments.influence is None else found | {"influence": influential}

    return Report(
        text,
        _origin(sources),
        facts,
        lambda: result.to_frame(method=method),
        lambda: result.to_dataset(method=method),
        is_table,
        comparisons,
    )


def curve_report(curve: xr.Dataset, sources: Sequence[Source]) -> Report:
    frame = tables.frame_of(with_keys_indexed(curve))
    facts = {"kernel": curve.attrs["statistic"].split()[0], "error_from": curve.attrs["error_from"]}
    below = [("error from", facts["error_from"]), *_origin_lines(sources)]
    if "omitted" in curve.attrs:
        facts["omitted"] = curve.attrs["omitted"]
        below.insert(0, ("omitted", facts["omitted"]))
        frame = frame.assign(omitted=facts["omitted"])
    text = tables.of_curve(frame, below)
    return Report(text, _origin(sources), lambda: facts, lambda: frame, lambda: curve)


def test_report(found: Tested, sources: Sequence[Source]) -> Report:
    frame, is_table = found.to_frame(), np.ndim(found.pvalue) > 0
    facts = {name: own for name, own in vars(found).items() if not (is_table and name in frame)}
    cells = {name: own for name, own in facts.items() if name != "sizes"}
    frame = frame.assign(**cells | {"seed": str(found.seed)})
    dataset = (
        storable({"statistic": found.statistic, "pvalue": found.pvalue}, xr.DataArray(found.pvalue))
        if is_table
        else frame.to_xarray()
    )
    return Report(
        f"{found}\n{as_printed(_origin_lines(sources))}",
        _origin(sources),
        lambda: facts,
        lambda: frame,
        lambda: dataset.assign_attrs({FORMAT_ATTRIBUTE: FORMAT_VERSION}),
        is_table,
    )


def _origin(sources: Sequence[Source]) -> dict[str, Json]:
    return {"sources": [source.name for source in sources], "columns": dict(_columns(sources))}


def _origin_lines(sources: Sequence[Source]) -> Lines:
    roles = "; ".join(f"{role} {', '.join(names)}" for role, names in _columns(sources).items())
    lines = [("source", source.name) for source in sources] + [("columns", roles)] * bool(roles)
    return [(name, text if text.isprintable() else repr(text)) for name, text in lines]


def _columns(sources: Sequence[Source]) -> dict[str, list[str]]:
    """Sources may spell a name differently, or each hold one variable under its own name."""
    columns: dict[str, list[str]] = {}
    for source in sources:
        for role, variables in source.roles.items():
            names = columns.setdefault(role, [])
            names += [str(own.name) for own in variables if own.name not in names]
    return columns


def _influence(result: Result, count: int) -> tuple[list[Json], Lines]:
    if result.influence is None:
        return [], []
    arrays = result.influence if isinstance(result.influence, tuple) else (result.influence,)
    listed: list[Json] = []
    lines = []
    for source, row, value in _most_influential(arrays, count):
        listed.append({"source": source + 1, "row": row, "influence": value})
        place = f"row {row}" if len(arrays) == 1 else f"row {row} of source {source + 1}"
        lines.append(("influence" if len(listed) == 1 else "", f"{value:+.3g}  {place}"))
    return listed, lines


def _most_influential(arrays: tuple[PerRow, ...], count: int) -> list[tuple[int, int, float]]:
    """The source, the row from 0, and its value. Each chunk gives only its own best."""
    found = []
    for source, table in enumerate(arrays):
        values = da.asarray(table)
        sizes = da.fmax(abs(values), -1)
        (rows,) = dask.compute(da.argtopk(sizes, min(count, len(values))))
        own = zip(rows.tolist(), np.asarray(values[rows]).tolist())
        found += [(source, row, value) for row, value in own if not math.isnan(value)]
    return sorted(found, key=lambda entry: (-abs(entry[2]), *entry[:2]))[:count]
