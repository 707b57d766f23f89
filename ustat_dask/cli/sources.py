"""The variables that the flags of `ustat run` pick from a store or a file."""

import csv
from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._utils.messages import counted, listed, warn
from ..engine import counting
from ..io import stores
from ..io.catalogue import Catalogue, catalogue_at
from ..io.names import letters, unused
from ..io.tables import column_types
from ..io.tables.text import Spelling
from ..kernels.registry import BUILT_IN
from ..samples.features import as_features
from ..samples.sample import as_sample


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
        columns: dict[str, object] = {}
        for field in self.fields:  # a variable may be given twice
            columns[unused(field.name, columns)] = field
        return self._replace(fields=(as_features(columns, labelled=False),))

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
    others = [arguments.by, arguments.baseline, arguments.weight, arguments.cluster]
    catalogue = catalogue_at(source, Spelling(arguments.encoding, arguments.decimal))
    if not isinstance(catalogue, Catalogue):
        array, name = catalogue
        if arguments.value or any(others):
            raise ValueError(f"{name!r} is a single array, so it has no variables to name")
        return Source((stores.lazy(array, name),), dim=arguments.dim)
    named = [key and catalogue.key(key) for key in others]
    values = [catalogue.key(key) for key in arguments.value or ()]
    if not values:
        values = [key for key in catalogue.candidates() if key not in named]
        if len(values) != 1:
            held = listed(values, 30)
            raise ValueError(f"{catalogue.name!r} has the variables {held}; pick with --value")
    labelled = "label" in (getattr(BUILT_IN.get(arguments.statistic), "roles", None) or ())
    numeric = [*(values[:-1] if labelled else values), *filter(None, named[1:3])]
    columns = catalogue.read([*values, *filter(None, named)], numeric)
    by, baseline, weight, cluster = (key and columns[key] for key in named)
    return Source(
        tuple(columns[key] for key in values), by, baseline, weight, cluster, arguments.dim
    )
