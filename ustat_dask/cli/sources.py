"""The variables that the flags of `ustat run` pick from a store or a file."""

import csv
from argparse import Namespace
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xarray as xr
import zarr

from .._utils.messages import counted, listed, warn
from ..engine import counting
from ..io import files, netcdf, opening, stores
from ..io.conventions import gaps_in, with_nan
from ..io.names import letters, matching
from ..io.tables import column_types
from ..io.tables.text import Spelling
from ..kernels.registry import BUILT_IN
from ..samples.sample import as_sample

Names = tuple[list[str], list[str | None]]


class Source(NamedTuple):
    fields: tuple[Any, ...]
    by: Any = None
    baseline: Any = None
    weight: Any = None
    cluster: Any = None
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
        # Joined, they would lose the attributes by which a file marks its gaps.
        marked = [(f, gaps_in(f.variable)) for f in self.fields]
        columns = [
            xr.DataArray(f if gaps is None else with_nan(f.variable, gaps)) for f, gaps in marked
        ]
        matrix = xr.concat(columns, f"{rows}_feature").rename(name).drop_encoding()
        return self._replace(fields=(matrix,), dim=self.dim or rows)

    def with_labels(self, labels: list[Any]) -> "Source":
        """Set the other labels aside, and say so."""
        counts = self._label_counts()
        held = counting.distinct(counts)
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

    def parse_labels(self, text: str) -> list[Any]:
        """As values of the type of `by`."""
        words = [word.strip() for word in next(csv.reader([text], skipinitialspace=True), [])]
        try:
            return _as_type(words, self.by.dtype)
        except (KeyError, ValueError, OverflowError):
            name, dtype = self.by.name, self.by.dtype
        if not len(counting.distinct(self._label_counts())):
            raise ValueError(f"{name!r} has no label: it is empty, or all its values are missing")
        raise ValueError(f"--labels {text} does not fit {name!r}, which is {dtype}")

    def _label_counts(self) -> counting.LabelCounts:
        (sample,) = counting.measured([as_sample(self.by, 0, None, True)], None)
        return counting.label_counts(sample, sample.fields[0], True, None)


def _as_type(words: list[str], dtype: np.dtype) -> list[Any]:
    kind, truths = dtype.kind, {"true": "1", "false": "0"}
    if kind in "bf":  # a column of booleans with gaps is one of floats
        words = [truths.get(word.lower(), word) for word in words]
    if kind == "b":
        return [{"1": True, "0": False}[word] for word in words]
    if kind == "M":  # spelt in any way that a table may spell them
        words = column_types.typed(pa.array(words)).to_numpy(False).astype(str).tolist()
    labels = np.array(words).astype(dtype if kind in "iufmM" else "S" if kind == "S" else str)
    return list(labels) if kind in "mM" else labels.tolist()


def read_source(source: str, arguments: Namespace) -> Source:
    spelling, dim = Spelling(arguments.encoding, arguments.decimal), arguments.dim
    others = [arguments.by, arguments.baseline, arguments.weight, arguments.cluster]

    def chosen(name: str, held: Collection[Any], candidates: Iterable[Any], noun: str) -> Names:
        """The names of the values, then those of `others`, as the source spells them."""
        named = [key and matching(key, held, name, noun) for key in others]
        values = [matching(key, held, name, noun) for key in arguments.value or ()]
        values = values or [key for key in candidates if key not in named]
        if len(values) != 1 and not arguments.value:
            raise ValueError(f"{name!r} has the variables {listed(values, 30)}; pick with --value")
        return values, named

    variables: Mapping[Any, xr.Variable]
    if not opening.is_file(source):
        spelling.check_unused(source)
        node, name = stores.open_node(source)
        if isinstance(node, zarr.Array):
            if arguments.value or any(others):
                raise ValueError(f"{name!r} is a single array, so it has no variables to name")
            return Source((stores.lazy(node, name),), dim=dim)
        arrays = stores.arrays_of(node)
        candidates = [] if arguments.value and arrays else list(stores.dataset_of(node, name))
        values, named = chosen(name, arrays, candidates, "variable")
        variables = stores.variables(arrays, [*values, *filter(None, named)], name, needed=True)
    elif netcdf.is_netcdf(source):
        spelling.check_unused(source)
        # Times keep their order as numbers, and no calendar stands in the way.
        dataset = netcdf.opened(files.located(source), source)
        variables = dataset.variables
        values, named = chosen(source, variables, dataset.data_vars, "variable")
    else:
        table = files.table_at(source, spelling)
        candidates = [column for column in table.columns if column != table.index]
        values, named = chosen(source, table.columns, candidates, "column")
        labelled = "label" in (getattr(BUILT_IN.get(arguments.statistic), "roles", None) or ())
        numeric = [*(values[:-1] if labelled else values), *filter(None, named[1:3])]
        variables = files.read(table, [*values, *filter(None, named)], numeric).variables
        dim = dim or variables[values[0]].dims[0]
    by, baseline, weight, cluster = (key and _column(variables[key], key) for key in named)
    fields = tuple(_column(variables[key], key) for key in values)
    return Source(fields, by, baseline, weight, cluster, dim)


def _column(variable: xr.Variable, name: str) -> xr.DataArray:
    column = xr.DataArray(variable.to_base_variable(), name=name)
    column.encoding = variable.encoding  # it tells how the file marks gaps
    return column
