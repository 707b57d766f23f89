"""One table as K samples."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._utils.aliases import Array, Dims, Table
from .._utils.errors import InputError, Option, PastLimit
from .._utils.messages import listed
from ..engine import counting
from ..samples.fields import as_fields
from ..samples.sample import Part, Sample, check_field, field_items, title
from ..samples.table import Columns, as_samples, with_columns
from ..samples.values import plain_label
from ..tuples.contract import MAX_SAMPLES


def split(
    values: Array | tuple[Array, ...],
    by: Array,
    labels: Sequence[Hashable] | None = None,
    *,
    data: Table | None = None,
    dim: Dims = None,
) -> tuple[Part, ...]:
    """The rows of `values` as one lazy sample per label of `by`.

    Parameters
    ----------
    values : array, table, path, or tuple of these
        The rows to split. A tuple gives each part several fields.
    by : array
        A label for each row. Rows whose label is missing follow the `nan_policy` of the call that
        uses the parts.
    labels : sequence, optional
        Every label, in the order wanted. Without it `by` is scanned for its labels, which must be
        numbers, booleans or an ordered categorical.
    data : table or path, optional
        With it, `values` and `by` may name its columns. A list of names is one field with those
        features.
    dim : str or list, optional
        The dimension of the rows of xarray input.

    Returns
    -------
    tuple of Part
        The samples in label order, each with its `label`. No row is copied.

    Examples
    --------
    >>> negatives, positives = ud.split([1, 3, 4, 5], by=[0, 1, 0, 1])
    >>> positives.label
    1
    >>> print(f"{ud.ustat('auc', negatives, positives):.2f}")
    0.75
    >>> log = {"score": [1, 3, 4, 5], "click": [0, 1, 0, 1]}
    >>> print(f"{ud.ustat('auc', *ud.split('score', 'click', data=log)):.2f}")
    0.75
    """
    rows, key = with_columns(data, {"values": values, "by": by}).values()
    if isinstance(key, Columns):
        if len(key) > 1:
            raise ValueError(f"by must name one column, not {listed(key)}")
        (key,) = key.values()
    (rows,) = as_samples([rows])
    items = field_items(rows, "values")
    compound = isinstance(rows, tuple)
    names = [
        f"field {f + 1}{title(i)}" if compound else f"values{title(i)}" for f, i in enumerate(items)
    ]
    *fields, labelling = as_fields(
        [*items, key], [*names, f"by{title(key)}"], dim, "split(values, by)"
    )
    check_field(labelling, "label")
    if labels is None:
        table = Sample("split(values, by)", (*fields, labelling), compound)
        (table,) = counting.measured([table], None)
        *fields, labelling = table.fields
        held = counting.distinct(counting.label_counts(table, labelling, True, None))
        labels = in_own_order(held, labelling.dtypes[0], labelling.name)
    chosen = checked_labels(labels)
    return tuple(Part(tuple(fields), compound, labelling, chosen, label) for label in chosen)


def in_own_order(held: np.ndarray, dtype: object, name: str) -> list[Any]:
    if not len(held):
        raise ValueError(f"{name} has no label: it is empty, or all its values are missing")
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        ordered = [label for label in dtype.categories if np.any(held == plain_label(label))]
        if len(ordered) == len(held):
            return ordered
    elif held.dtype.kind in "biuf":
        return held.tolist()
    fact = f"{name} holds {listed(held.tolist())}, which have no order of their own"
    raise InputError(fact, "; give it with ", Option("labels"), ", the negative or lowest first")


def checked_labels(labels: object) -> tuple[Any, ...]:
    if isinstance(labels, str | set | frozenset) or not hasattr(labels, "__iter__"):
        raise TypeError(f"labels must list the labels in order, not be {labels!r}")
    chosen = tuple(
        label.item()
        if getattr(label, "dtype", None) is not None and label.dtype.kind not in "mM"
        else label
        for label in labels
    )
    if len(chosen) > MAX_SAMPLES:
        raise PastLimit(f"{len(chosen):,} labels are past the limit of {MAX_SAMPLES} samples")
    if not chosen or len(set(chosen)) < len(chosen) or pd.isna(list(chosen)).any():
        raise ValueError(f"labels must be distinct and not missing, not [{listed(chosen)}]")
    return chosen
