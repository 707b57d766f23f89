"""`digest`: one scan from the rows to their digest."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._utils.aliases import Array, Keys, Scores, Seed, Table
from .._utils.errors import InputError, Option, Undefined
from .._utils.options import seed_of
from ..engine.graph_runner import GraphRunner, node
from ..engine.job import Job
from ..engine.reading import KeyedReader, SampleReader
from ..inference.statistic import BoundStatistic
from ..samples.keys import Keyed
from ..samples.rows import Rows
from ..samples.values import plain_label
from ..statistics import rank_plans
from ..statistics.arguments import Options
from ..statistics.curve_forms import RocCurve
from ..statistics.keys import check_group_names, name_of
from .columns import Columns, Key
from .digest import Digest
from .table import ONE_GROUP, Thinned, joined


class _Scores(RocCurve):
    """Scores must be numbers, since those of different days are compared."""

    roles = {"y_true": "class", "y_score": "number"}  # noqa: RUF012


@dataclass(frozen=True)
class _Scan:
    statistic: BoundStatistic
    models: int
    tops: Sequence[int]
    seed: int

    def thin(self, k: int, block: int, given: Rows | Keyed) -> Thinned:
        rows, labels = given if isinstance(given, Keyed) else (given, ONE_GROUP)
        records = self.statistic.beside_keys(k, rows)
        records |= {name: rows.named[name] for name in {"tags", "groups"} & rows.named.keys()}
        return Thinned.of_rows(records, self.models, labels, self.tops[block], self.seed)


def digest(
    y_true: Array,
    y_score: Scores,
    *,
    data: Table | None = None,
    pos_label: Hashable = None,
    sample_weight: Array | None = None,
    cluster: Array | None = None,
    groupby: Keys | None = None,
    nan_policy: str = "raise",
    rng: Seed = None,
    progress: bool | None = None,
) -> Digest:
    """Reduce the scored rows of a day or a shard to a small table, which merges with others.

    The rows are read once. They may all be of one class, if the labels are 0 and 1 or `pos_label`
    is given.

    Parameters
    ----------
    y_true, y_score, data, pos_label
        As for `auc`. The scores must be finite numbers.
    sample_weight : array, optional
        Sampling weights. They must have one scale in all the digests that are merged.
    cluster : array, optional
        An id for each row. Rows that share one may depend on each other, also across digests.
        No id is kept.
    groupby : array, or several, optional
        Keys for up to 1,024 groups. Their labels are kept.
    nan_policy, progress
        As for `ustat`.
    rng : int or numpy.random.Generator, optional
        The seed by which scores are thinned. Different days may be given the same.

    Returns
    -------
    Digest
        It gives the AUC, the average precision and both curves, and can be saved and merged.

    Examples
    --------
    >>> monday = ud.digest([0, 0, 1, 1], [1, 5, 3, 7])
    >>> tuesday = ud.digest([0, 0, 1, 1], [2, 6, 4, 8])
    >>> print(f"{ud.Digest.merge([monday, tuesday]).auc():.2f}")
    0.75
    """
    # A digest never sorts all rows together, so it is free of that limit, as "binned" is.
    options = Options.of(locals() | {"design": "binned"})
    options.refuse_crossed("a digest keeps the sums of one kind of cluster")
    table = rank_plans.scored(y_true, y_score, sample_weight, None, options)
    check_group_names(table.sample.groupby, (), ["model", "fpr", "recall"])
    statistic = _Scores("digest", table.arguments, table.models)
    statistic = table.with_classes(statistic, 2, partial(_classes, statistic, pos_label))
    job = Job(statistic, [table.sample], seed_of(rng), progress).by_cluster()
    (sample,), (layout,), graph = job.samples, job.layouts(True), job.graph()
    reader = (KeyedReader if sample.is_keyed else SampleReader)(graph, sample, layout)
    on = GraphRunner(graph, [reader], [layout])
    tops = (np.cumsum(layout.counts) - layout.counts).tolist()
    scan = _Scan(job.statistic, len(table.models) or 1, tops, job.seed)
    if not (rows := int(layout.counts.sum())):
        raise Undefined("every row has a gap, so there is nothing to digest")
    whole: Thinned = graph.run(node(on.merge(on.scan(scan.thin))), "digest", progress)
    columns = Columns(
        table.models or [table.score_name],
        bool(table.models),
        statistic.labels,
        list(map(Key.of, sample.groupby, sample.keys)),
        [] if sample.ids is None else [Key.of(name_of(table.options.cluster), sample.ids)],
        sample_weight is not None,
    )
    return Digest(columns, joined([whole], False), (whole.checksum,), sample.length - rows)


def _classes(
    statistic: _Scores, pos_label: Hashable, held: np.ndarray, dtype: object
) -> list[Hashable]:
    """A quiet day may have one class only."""
    if len(held) != 1:
        return rank_plans.two_classes(statistic.name, statistic.labelled, pos_label, held, dtype)
    (label,) = held.tolist()
    if pos_label is None and label not in (-1, 0, 1):
        raise InputError(f"y_true holds only {label!r}; name the positive by ", Option("pos_label"))
    positive = 1 if pos_label is None else plain_label(pos_label)
    return [None if label == positive else label, positive]
