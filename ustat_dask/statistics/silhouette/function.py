"""The mean silhouette of one labelling or several."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np

from ..._utils.aliases import Array, Dims, Keys, Scores, Seed, Table
from ..._utils.errors import PastLimit
from ..._utils.messages import positive_integer, positive_number
from ..._utils.options import omits, seed_of
from ...designs.groups.averaging import Average
from ...designs.policy import Policy
from ...engine import counting
from ...engine.plan import Plan
from ...inference.result import Result
from ...kernels.geometric import Distance
from ...samples.rows import Rows
from ...samples.sample import Sample, check_field, with_roles
from ...samples.spelling import as_written
from ...samples.tags import CrossedIds
from ..arguments import Options
from ..keys import several
from ..one_table import Resolved, as_matrix, check_models, named_fields
from ..parser import one_sample
from ..plans import planned
from ..public import REASONS, public
from .scheme import Labellings, MeasuredRows

MAX_CLUSTERS = 10_000


class Silhouette(Labellings):
    name = "silhouette"
    degrees = (1,)
    bounds = (-1.0, 1.0)

    def __init__(self, held: Sequence[np.ndarray], models: Sequence[Hashable]) -> None:
        self.held = held
        if models:
            self.shape, self.axes = (len(models),), (("model", list(models)),)

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        (sample,) = samples
        distance, _ = Distance().bind([replace(sample, fields=sample.fields[:1])])
        bound = with_roles(sample, ["vector", *("class" for _ in self.held)])  # type: ignore[list-item]
        names = tuple(field.name for field in sample.fields[1:])
        return self.replaced(distance=distance, names=names), [bound]

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        return self.distance.pilot(sizes)

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        distance = self.distance.calibrate(rows)
        traits = self.traits._replace(adapts_to_rows=distance.traits.adapts_to_rows)
        return self.replaced(distance=distance, traits=traits)


@public(
    sample_weight=REASONS["no weighted form"],
    baseline=REASONS["several"],
    between=REASONS["not derived"],
)
def silhouette(
    X: Array,
    labels: Scores,
    *,
    data: Table | None = None,
    sample_size: int | None = None,
    tolerance: float | None = None,
    rng: Seed = None,
    groupby: Keys | None = None,
    within: Keys | None = None,
    average: Average | None = None,
    cluster: Array | CrossedIds | Literal[False] | None = None,
    serial: bool | Array = False,
    influence: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Plan[Result]:
    """How much nearer a row lies to those of its own label than to those of the next, on average.

    A row's silhouette is (b - a) / max(a, b). Here a is its mean distance to the other rows of its
    label, and b the least such mean for another label. A row alone with its label has 0.

    Parameters
    ----------
    X : array, table or path
        The features of each row.
    labels : array, or several
        The label of each row. Several labellings are given as the scores of `auc` are, and the
        result then lies along "model".
    data : table or path, optional
        As for `ustat`.
    sample_size : int, optional
        Measure only so many random rows, each against all rows. By default every row is measured,
        unless there are too many for some ten seconds of two cores; then 10,000 or more are.
    tolerance : float, optional
        The Monte Carlo error to reach, in place of a `sample_size`.
    rng, groupby, within, average, nan_policy, dim, preserve_dims, progress
        As for `ustat`.
    cluster, serial, influence
        As for `ustat`. The error takes the labels as given, not as fitted to these rows.

    Returns
    -------
    Result
        The mean silhouette with its errors. Its tuples are the rows measured.

    Examples
    --------
    >>> print(f"{ud.silhouette([0, 1, 10, 11], ['a', 'a', 'b', 'b']):.2f}")
    0.90
    """
    options = Options.of(locals())
    rows = None if sample_size is None else positive_integer("sample_size", sample_size)
    tolerance = (
        None if options.tolerance is None else positive_number("tolerance", options.tolerance)
    )
    if rows is not None and (tolerance is not None or rows < 2):
        raise ValueError("sample_size must be at least 2, and cannot stand beside a tolerance")
    columns, options = Resolved.of({"X": X, "labels": labels}, ["X"], options)
    models = several(columns["labels"], "labels") or {}
    check_models("labels", len(models))
    fields = named_fields("X", as_matrix(columns["X"]), {})
    labellings = named_fields("labels", columns["labels"], models)
    sample = one_sample([*fields, *((name, as_written(own)) for name, own in labellings)], options)
    held = []
    for field in sample.fields[1:]:
        check_field(field, "class")
        counts = counting.label_counts(sample, field, omits(options.nan_policy), options.progress)
        held.append(counting.distinct(counts))
    if (clusters := sum(map(len, held))) > MAX_CLUSTERS:
        raise PastLimit(f"labels holds {clusters:,} clusters in all; the limit is {MAX_CLUSTERS:,}")
    policy = Policy(MeasuredRows(rows, tolerance is not None), None, tolerance)
    seed, seeded = seed_of(options.rng), options.rng is not None
    return planned(Silhouette(held, list(models)), [sample], options, policy, seed, seeded)
