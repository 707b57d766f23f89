"""Rank statistics of a table's columns, with their standard errors."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from .._utils.aliases import Array, Dims, Keys, Scores, Seed, Table
from .._utils.errors import InputError, Option, RefusedOption
from .._utils.messages import positive_number
from ..designs.groups.averaging import Average
from ..designs.options import Design
from ..engine import counting
from ..engine.plan import Plan
from ..inference.result import Result
from ..samples.sparse import is_sparse
from ..samples.tags import CrossedIds
from . import rank_plans
from .arguments import Options
from .batches import of_any_width
from .definition import SweepOfTable
from .one_table import check_given
from .partial_auc import partial_auc
from .public import REASONS, public
from .rank_forms import AreaApart, ClassOrder, OfPairs, SparseOrder, TauA, TauB
from .splitting import checked_labels, in_own_order


@public()
def auc(
    y_true: Array,
    y_score: Scores,
    *,
    data: Table | None = None,
    pos_label: Hashable = None,
    max_fpr: float | None = None,
    sample_weight: Array | None = None,
    baseline: Array | None = None,
    design: Design | str | None = None,
    tolerance: float | None = None,
    rng: Seed = None,
    groupby: Keys | None = None,
    within: Keys | None = None,
    average: Average | None = None,
    between: Array | None = None,
    cluster: Array | CrossedIds | Literal[False] | None = None,
    serial: bool | Array = False,
    influence: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Plan[Result]:
    """The area under the ROC curve, exactly, with DeLong's standard error. Ties count 1/2.

    Parameters
    ----------
    y_true : array
        The class of each row: one of two labels.
    y_score : array, or several
        The score of each row. The AUC is the chance that a positive scores above a negative.
        Several models are a mapping of names to scores, a frame or Dataset of several columns, or
        a list of names beside `data`. The result then lies along "model", on the rows that
        all the models have. There may be thousands, also as the columns of a SciPy sparse matrix or
        of Dask blocks of such. Past 64 they cannot be compared by `pairwise`, and "omit" drops the
        gaps of each by itself.
    data : table or path, optional
        A pandas, Dask, polars or Arrow frame, a Dataset, or the path of a file or a store. Any
        argument with a value for each row may then be a column's name. Only those are read.
    pos_label : hashable, optional
        The class that should score higher. It is inferred for booleans, 0/1 and -1/1, and is the
        higher of two ordered categories.
    max_fpr : float, optional
        Only the area up to this false-positive rate counts. As in scikit-learn, it is scaled so
        that chance gives 1/2 and a perfect score 1.
    sample_weight : array, optional
        Sampling weights. Their scale does not matter.
    baseline : array, optional
        Other scores of the same rows. The result is then the paired difference, `y_score` minus
        `baseline`, and its `test(0)` is DeLong's test.
    design : {"complete", "binned"}, optional
        "complete" sorts the rows, which is exact. "binned" only counts them, which is several times
        faster on a large store, and adds a small Monte Carlo error. The default is "complete",
        unless there is a `tolerance`.
    tolerance : float, optional
        The Monte Carlo error to reach. By default, a quarter of the standard error.
    rng : int or numpy.random.Generator, optional
        The seed of "binned".
    groupby : array, or several, optional
        A key for each row: there is a result for each group of rows that share it, along a
        dimension named after the key. Where the statistic is undefined, it is NaN.
    within : array, or several, optional
        A key for each row: only the tuples whose rows share it count, and the result is a mean
        over these groups. They are the units of the error, unless `cluster` names other ones or
        is False, which says that the groups are fixed and the rows independent.
    average : {"groups", "rows", "tuples"}, optional
        Needed beside `within`. The groups weigh alike, or by their rows, or by their tuples.
    between : array, optional
        A key for each row: only the pairs whose rows differ in it count. Its groups are the units
        of the error, as those of `within` are.
    cluster : array, optional
        An id for each row, of any type. Rows that share one may depend on each other, as the
        clicks of one user do. `crossed` takes two such ids. It changes only the error.
    serial : bool or array, default False
        The rows may be autocorrelated. It is a time for each row, or True if they are stored in
        time order. It changes only the error.
    influence : bool, default False
        Keep each row's influence value as `Result.influence`.
    nan_policy, dim, preserve_dims, progress
        As for `ustat`.

    Returns
    -------
    Result
        The value with its standard error.

    Examples
    --------
    >>> ill, marker = [0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 5, 6, 3, 4, 7, 8]
    >>> result = ud.auc(ill, marker)
    >>> print(f"{result:.2f} +- {result.standard_error:.2f}")
    0.75 +- 0.20

    Two rows of one patient tell less than two patients do:

    >>> result = ud.auc(ill, marker, cluster=["a", "a", "b", "b", "c", "c", "d", "d"])
    >>> print(f"{result:.2f} +- {result.standard_error:.2f}")
    0.75 +- 0.35

    Two models, on the columns of a table:

    >>> trial = {"ill": ill, "old": marker, "new": [1, 2, 3, 6, 4, 5, 7, 8]}
    >>> ud.auc("ill", ["old", "new"], data=trial).estimate.values
    array([0.75 , 0.875])
    """
    options = Options.of(locals())
    if max_fpr is not None and positive_number("max_fpr", max_fpr) > 1:
        raise InputError(Option("max_fpr"), f" is a rate, so at most 1, not {max_fpr!r}")
    check_given(y_true=y_true, y_score=y_score)
    part = None if max_fpr is None or max_fpr == 1 else float(max_fpr)
    if part is not None and between is not None:
        raise RefusedOption(
            "the partial auc takes no ", Option("between"), ": " + REASONS["no tuples"]
        )
    columns = {"y_score": y_score, "baseline": baseline, "y_true": y_true}
    others = part, sample_weight, baseline, design, tolerance, groupby, within, between
    is_plain = all(own is None for own in others) and not options.serial
    plan_of = partial(_plan_auc, pos_label, part)
    columns["sample_weight"] = sample_weight
    return of_any_width(columns, "y_score", options, plan_of, False, is_plain)


def _plan_auc(
    pos_label: Hashable, max_fpr: float | None, columns: Mapping[str, Any], options: Options
) -> Plan[Result]:
    matrix, statistic = columns["y_score"], ClassOrder if options.between is None else AreaApart
    numbered = {"y_score": np.arange(matrix.shape[0])} if is_sparse(matrix) else {}
    table = rank_plans.ScoreTable({**columns, **numbered}, "y_score", options)
    if numbered:
        form: ClassOrder = SparseOrder(matrix, table.arguments)
    elif max_fpr is not None:
        form = SweepOfTable(partial_auc(max_fpr), table.arguments, table.models)
    else:
        form = statistic("auc", table.arguments, table.models)
    return table.plan(table.with_two_classes(form, pos_label))


@public(between="a sort leaves out pairs, but not longer tuples; ustat('vus', ...) takes it")
def vus(
    y_true: Array,
    y_score: Scores,
    *,
    data: Table | None = None,
    labels: Sequence[Hashable] | None = None,
    sample_weight: Array | None = None,
    baseline: Array | None = None,
    design: Design | str | None = None,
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
    """The volume under the ROC surface: the chance that one row per class is ranked in order.

    Ties are broken at random, so a constant score gets 1/K! for K classes.

    Parameters
    ----------
    y_true, y_score : array
        The class and the score of each row. As for `auc`, there may be several scores.
    data, sample_weight
        As for `auc`.
    labels : sequence, optional
        The classes, lowest first. Numbers, booleans and ordered categoricals need none.
    baseline : array, optional
        Other scores of the same rows. The result is then `y_score` minus `baseline`.
    design, tolerance, rng
        As for `auc`.
    groupby, within, average, cluster, serial, influence, nan_policy, dim, preserve_dims, progress
        As for `auc`.

    Returns
    -------
    Result
        The value with its standard error.

    Examples
    --------
    >>> ud.vus([0, 0, 1, 1, 2, 2], [1, 3, 2, 4, 5, 6]).estimate
    0.75
    """
    options = Options.of(locals())

    def classes_of(held: np.ndarray, dtype: object) -> Sequence[Hashable]:
        classes = checked_labels(in_own_order(held, dtype, "y_true") if labels is None else labels)
        counting.check_labels(held, classes, "y_true")
        rank_plans.check_classes(classes, "y_true")
        return classes

    table = rank_plans.scored(y_true, y_score, sample_weight, baseline, options)
    least = 2 if labels is None else len(checked_labels(labels))
    statistic = ClassOrder("vus", table.arguments, table.models)
    return table.plan(table.with_classes(statistic, least, classes_of, labels is not None))


@public()
def kendall_tau(
    x: Array,
    y: Scores,
    *,
    data: Table | None = None,
    variant: str = "b",
    sample_weight: Array | None = None,
    baseline: Array | None = None,
    design: Design | str | None = None,
    tolerance: float | None = None,
    rng: Seed = None,
    groupby: Keys | None = None,
    within: Keys | None = None,
    average: Average | None = None,
    between: Array | None = None,
    cluster: Array | CrossedIds | Literal[False] | None = None,
    serial: bool | Array = False,
    influence: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Plan[Result]:
    """Kendall's tau, exactly: the share of pairs that x and y order alike, less those they do not.

    Parameters
    ----------
    x, y : array
        Two values for each row. `y` may be several, as the scores of `auc` may.
    data, sample_weight, baseline
        As for `auc`.
    variant : {"b", "a"}, default "b"
        "b" corrects for ties, as SciPy does. "a" divides by all pairs.
    design, tolerance, rng
        As for `auc`.
    groupby, within, average, between, cluster, serial, influence
        As for `auc`.
    nan_policy, dim, preserve_dims, progress
        As for `ustat`.

    Returns
    -------
    Result
        The value with its standard error.

    Examples
    --------
    >>> ud.kendall_tau([1, 2, 3, 4, 5], [1, 3, 2, 4, 5]).estimate
    0.8
    """
    options = Options.of(locals())
    if variant not in ("a", "b"):
        raise ValueError(f"variant must be 'a' or 'b', not {variant!r}")
    check_given(x=x, y=y)
    columns = {"x": x, "y": y, "baseline": baseline, "sample_weight": sample_weight}
    return of_any_width(
        columns, "y", options, partial(plan_tau, TauA if variant == "a" else TauB), True
    )


def plan_tau(form: type[OfPairs], columns: Mapping[str, Any], options: Options) -> Plan[Result]:
    table = rank_plans.ScoreTable(columns, "y", options)
    return table.plan(form("kendall_tau", table.arguments, table.models))
