"""`--labels`: the classes that it names, and the rows that it leaves out."""

import csv
from argparse import Namespace
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from .._utils.errors import UnlistedLabels
from .._utils.messages import counted, listed, warn
from ..engine import counting
from ..io.names import letters
from ..io.tables import column_types
from ..samples.fields import Field
from ..samples.layout import LabelCounts
from ..samples.sample import Sample, as_sample, check_field
from ..statistics.rank_plans import SomeLabels
from ..statistics.splitting import checked_labels, in_own_order


def parse_labels(text: str, by: xr.DataArray) -> list[Hashable]:
    """The typed labels, as values of the type of `by`."""
    words = [word.strip() for word in next(csv.reader([text], skipinitialspace=True), [])]
    try:
        return _as_type(words, by.dtype)
    except (KeyError, ValueError, OverflowError):
        pass
    if by.ndim == 1 and not len(counting.distinct(label_counts(by))):
        raise ValueError(f"{by.name!r} has no label: it is empty, or all its values are missing")
    raise ValueError(f"--labels {text} does not fit {by.name!r}, which is {by.dtype}")


def classes_of(
    arguments: Namespace, by: xr.DataArray, takes_more: bool, may_lack_one: bool = False
) -> tuple[xr.DataArray | SomeLabels, Sequence[Hashable]]:
    """The argument `y_true`, and its classes from the lowest. Unless it `takes_more`, two."""
    flag, counts = f"--by {by.name!r}", label_counts(by)
    held = counting.distinct(counts)
    if arguments.labels is None:
        classes, holder = in_own_order(held, _field(by).dtypes[0], flag), flag
    else:
        classes, holder = list(checked_labels(parse_labels(arguments.labels, by))), "--labels"
    if may_lack_one and arguments.labels is None and classes in ([-1], [0], [1]):
        return by, [None, 1]
    if len(classes) < 2 or (len(classes) > 2 and not takes_more):
        count = "2 classes or more" if takes_more else "2 classes"
        raise ValueError(f"{arguments.statistic} takes {count}, but {holder} has {listed(classes)}")
    if may_lack_one and np.isin(held, np.array(classes)).all():
        return by, classes
    try:
        counting.check_labels(held, classes, flag)
    except UnlistedLabels:
        return SomeLabels(by, classes, is_kept(by, others_than(classes, by, counts))), classes
    return by, classes


def _alone(by: xr.DataArray) -> Sample:
    """The labels of every cell of any grid, as one column."""
    flat = by if by.ndim == 1 else xr.DataArray(by.data.ravel(), name=by.name, attrs=by.attrs)
    return counting.measured([as_sample(flat, 0, None, True, "--by")], None)[0]


def _field(by: xr.DataArray) -> Field:
    return _alone(by).fields[0]


def label_counts(by: xr.DataArray) -> LabelCounts:
    sample = _alone(by)
    check_field(sample.fields[0], "class")
    return counting.label_counts(sample, sample.fields[0], True, None)


def others_than(
    labels: Sequence[Hashable], by: xr.DataArray, counts: LabelCounts
) -> list[Hashable]:
    """The labels to set aside. A warning counts their rows."""
    held = counting.distinct(counts)
    others = held[~np.isin(held, np.array(labels))]
    spellings = {letters(label): label for label in labels if isinstance(label, str)}
    for other in others.tolist():
        if isinstance(other, str) and letters(other) in spellings:
            raise ValueError(
                f"{by.name!r} holds both {spellings[letters(other)]!r} and {other!r}; "
                "spell them alike, or tell them apart by more than case"
            )
    rows = sum(int(n[np.isin(found, others)].sum()) for found, n in counts)
    warn(
        f"--labels leaves out {counted(rows, 'row')}, where {by.name!r} is "
        f"{listed(others.tolist())}"
    )
    return list(others)


def is_kept(by: xr.DataArray, left_out: Sequence[Hashable]) -> xr.DataArray:
    """True also for a missing label, which is for --nan-policy to judge."""
    kept: xr.DataArray = xr.apply_ufunc(
        _is_none_of, by, kwargs={"labels": left_out}, dask="parallelized", output_dtypes=[bool]
    )
    return kept


def _is_none_of(values: np.ndarray, labels: Sequence[Hashable]) -> np.ndarray:
    flat = np.asarray(values).ravel()
    if flat.dtype.kind in "biufmM":
        return ~np.isin(flat, np.array(labels)).reshape(values.shape)
    return ~pd.Index(flat.astype(object), object).isin(labels).reshape(values.shape)


def _as_type(words: list[str], dtype: np.dtype) -> list[Hashable]:
    kind, truths = dtype.kind, {"true": "1", "false": "0"}
    if kind in "bf":  # a column of booleans with gaps is one of floats
        words = [truths.get(word.lower(), word) for word in words]
    if kind == "b":
        return [{"1": True, "0": False}[word] for word in words]
    if kind == "M":  # spelt in any way that a table may spell them
        words = (
            column_types.typed(pa.array(words), column_types.Notation())
            .to_numpy(False)
            .astype(str)
            .tolist()
        )
    labels = np.array(words).astype(dtype if kind in "iufmM" else "S" if kind == "S" else str)
    return list(labels) if kind in "mM" else labels.tolist()
