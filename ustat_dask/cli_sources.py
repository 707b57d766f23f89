"""The variables that the flags of `ustat run` pick from a store or a file."""

import csv
from argparse import Namespace
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
import zarr

from ._messages import counted, listed, warn
from .engine import census
from .kernels.registry import BUILT_IN
from .samples import stores
from .samples.sample import as_sample
from .samples.tables.cells import letters


class Source(NamedTuple):
    fields: tuple[Any, ...]
    by: Any = None
    baseline: Any = None
    weight: Any = None
    dim: Any = None
    left_out: tuple[Any, ...] = ()
    """The labels of `by` that were not asked for."""

    @property
    def sample(self) -> Any:
        return self.fields if len(self.fields) > 1 else self.fields[0]

    def as_features(self) -> "Source":
        """Several columns as one matrix, for a kernel that takes nothing else."""
        if len(self.fields) == 1 or any(field.ndim != 1 for field in self.fields):
            return self
        if len({field.shape + field.dims for field in self.fields}) > 1:
            raise ValueError("the variables of --value do not share one dimension")
        for field in self.fields:
            if field.dtype.kind not in "biuf":
                raise TypeError(f"{field.name!r} holds no numbers, but the kernel needs them")
        (rows,) = self.fields[0].dims
        name = ", ".join(field.name for field in self.fields)
        matrix = xr.concat(self.fields, f"{rows}_feature").rename(name)
        return self._replace(fields=(matrix,), dim=self.dim or rows)

    def with_labels(self, labels: list[Any]) -> "Source":
        """Set the other labels aside, and say so."""
        sample = as_sample(self.by, 0, None, True)
        counts = census.label_counts(sample, sample.fields[0], True, None)
        held = census.distinct(counts)
        others = held[~np.isin(held, labels)]
        spellings = {letters(label): label for label in labels if isinstance(label, str)}
        for other in others.tolist():
            if isinstance(other, str) and letters(other) in spellings:
                raise ValueError(
                    f"{self.by.name!r} holds both {spellings[letters(other)]!r} and {other!r}; "
                    "spell them alike, or tell them apart by more than case"
                )
        rows = sum(int(n[np.isin(found, others)].sum()) for found, n in counts)
        warn(
            f"--labels leaves out {counted(rows, 'row')}, where {self.by.name!r} is "
            f"{listed(others.tolist())}"
        )
        return self._replace(left_out=tuple(others))

    def without_left_out(self) -> "Source":
        """For the statistics that take whole columns, not the parts of a split."""
        if not self.left_out:
            return self
        labels = self.by.data
        if self.by.chunks is None:
            keep = _not_among(labels, self.left_out)
        else:
            keep = labels.map_blocks(_not_among, self.left_out, meta=np.empty(0, bool))
        columns = (*self.fields, self.by, self.baseline, self.weight)
        *fields, by, baseline, weight = (c if c is None else c.data[keep] for c in columns)
        return Source(tuple(fields), by, baseline, weight)


def _not_among(values: np.ndarray, labels: tuple[Any, ...]) -> np.ndarray:
    return ~pd.Index(values.astype(object) if values.dtype.kind == "T" else values).isin(labels)


def read_source(source: str, arguments: Namespace) -> Source:
    others = [arguments.by, arguments.baseline, arguments.weight]
    named = [key for key in others if key is not None]

    def picked(name: str, candidates: Iterable[Any]) -> list[str]:
        values = [key for key in candidates if key not in named]
        if len(values) != 1:
            raise ValueError(f"{name!r} has the variables {listed(values, 30)}; pick with --value")
        return values

    dim = arguments.dim
    if not stores.is_file(source):
        node, name = stores.open_node(source)
        if isinstance(node, zarr.Array):
            if arguments.value or named:
                raise ValueError(f"{name!r} is a single array, so it has no variables to name")
            return Source((stores.lazy(node, name),), dim=dim)
        values = arguments.value or picked(name, stores.lazy(node, name).data_vars)
        variables = stores.lazy(node, name, [*values, *named])
    else:
        from .samples.tables import files

        if files.is_netcdf(source):
            # Times keep their order as numbers, and no calendar stands in the way.
            dataset = files.open_file(source, decode_times=False)
            values = arguments.value or picked(source, dataset.data_vars)
            stores.check_variables([*values, *named], dataset.variables, source)
        else:
            table = files.table_at(source)
            table.check_known(named)
            values = arguments.value or picked(
                source, (column for column in table.columns if column != table.index)
            )
            labelled = "label" in (getattr(BUILT_IN.get(arguments.statistic), "roles", None) or ())
            numeric = [*(values[:-1] if labelled else values), arguments.baseline, arguments.weight]
            dataset = files.read(table, [*values, *named], [*filter(None, numeric)])
            dim = dim or dataset[values[0]].dims[0]
        variables = {
            key: xr.DataArray(dataset.variables[key].to_base_variable(), name=key)
            for key in (*values, *named)
        }
    by, baseline, weight = map(variables.get, others)
    return Source(tuple(variables[value] for value in values), by, baseline, weight, dim)


def parse_labels(text: str, by: Any) -> list[Any]:
    words = [word.strip() for word in next(csv.reader([text], skipinitialspace=True), [])]
    kind = by.dtype.kind
    truths = {"true": "1", "false": "0"}
    try:
        if kind in "bf":  # a column of booleans with gaps is one of floats
            words = [truths.get(word.lower(), word) for word in words]
        if kind == "b":
            return [{"1": True, "0": False}[word] for word in words]
        labels = np.array(words).astype(
            by.dtype if kind in "iufmM" else "S" if kind == "S" else str
        )
        return list(labels) if kind in "mM" else labels.tolist()
    except (KeyError, ValueError, OverflowError):
        raise ValueError(f"--labels {text} does not fit {by.name!r}, which is {by.dtype}") from None
