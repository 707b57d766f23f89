"""Any kernel under any design."""

from collections.abc import Callable
from typing import Any, Literal

from .._utils.aliases import Dims, Keys, Seed, Table
from .._utils.errors import InputError, Option
from .._utils.messages import positive_integer, positive_number
from .._utils.options import seed_of
from ..designs.groups.averaging import Average
from ..designs.options import Design, as_design
from ..designs.policy import Policy
from ..engine.plan import Plan
from ..inference.result import Result
from ..inference.statistic import BoundStatistic
from ..kernels.between import Between
from ..kernels.means import Mean
from ..kernels.registry import as_kernel
from ..kernels.weighted import WeightedMean
from ..samples.sample import (
    PerSample,
    SampleLike,
)
from ..samples.tags import CrossedIds
from ..tuples.contract import Kernel
from .arguments import Options
from .parser import samples_for_a_kernel
from .plans import planned
from .public import declared, planner, public


@public(baseline="give the kernel two values, and compare them by the result's pairwise method")
def ustat(
    kernel: Kernel | str,
    *samples: SampleLike,
    data: Table | None = None,
    design: Design | str = "auto",
    n_tuples: int | None = None,
    tolerance: float | None = None,
    rng: Seed = None,
    weights: PerSample = None,
    groupby: Keys | None = None,
    within: Keys | None = None,
    average: Average | None = None,
    between: PerSample = None,
    cluster: PerSample | CrossedIds | Literal[False] = None,
    serial: bool | PerSample = False,
    influence: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Plan[Result]:
    """The mean of a kernel over the tuples of distinct rows of some samples, with its errors.

    Parameters
    ----------
    kernel : str or kernel
        A name such as "gini", an object from `ustat_dask.kernels`, or a function decorated with
        `ustat_dask.kernel`.
    *samples : array, table, path, or tuple of these
        Each has rows on its first axis, or on `dim`. A tuple is one sample with several fields.
    data : table or path, optional
        A pandas, Dask, polars or Arrow frame, a Dataset, or the path of a file or a store. Any
        argument with a value for each row may then be a column's name. Only those are read.
        A list of names is one sample with those features.
    design : str or design, default "auto"
        Which tuples are used: a name, or an object from `ustat_dask.designs`.
    n_tuples : int, optional
        How many tuples. Beside `tolerance` it is a cap.
    tolerance : float, optional
        The Monte Carlo error to reach. Without it and `n_tuples`, the aim is a quarter of the
        standard error that independent rows would have.
    rng : int or numpy.random.Generator, optional
        The seed. `Result.seed` replays a run.
    weights : array, or one array or None per sample, optional
        Sampling weights. Their scale does not matter.
    groupby : array, or several, optional
        A key for each row: there is a result for each group of rows that share it, along a
        dimension named after the key. Where the statistic is undefined, it is NaN. Separate
        samples take a key each.
    within : array, or several, optional
        A key for each row: only the tuples whose rows share it count, and the result is a mean
        over these groups. They are the units of the error, unless `cluster` names coarser ones or
        is False, which says that the groups are fixed and the rows independent.
    average : {"groups", "rows", "tuples"}, optional
        Needed beside `within`. The groups weigh alike, or by their rows, or by their tuples.
    between : array, or one per sample, optional
        A key for each row: only the tuples whose rows all differ in it count, and the result is the
        mean over those. Its groups are the units of the error, as those of `within` are.
    cluster : array, or one array or None per sample, optional
        An id for each row, of any type. Rows that share one, in any sample, may depend on each
        other. The parts from `split` take the ids of the whole table. `crossed` takes two such
        ids. It changes only the error.
    serial : bool, array, or one array per sample, default False
        The rows may be autocorrelated. It is a time for each row, or True if they are stored in
        time order. It changes only the error.
    influence : bool, default False
        Keep each row's influence value as `Result.influence`. It repeats the last round of work.
    nan_policy : {"raise", "omit"}, default "raise"
        "omit" drops the rows that have a missing value or id.
    dim : str or list, optional
        The dimension of the rows of xarray input: one name, one per sample, or several that every
        sample has, whose combinations are then the rows.
    preserve_dims : str or list, optional
        Dimensions of xarray input to keep: one statistic per cell, as DataArrays.
    progress : bool, optional
        Show a bar. By default long runs do, in a terminal or a notebook.

    Returns
    -------
    Result
        The estimate with its errors.

    See Also
    --------
    plan : What this would do, and what it would cost.

    Examples
    --------
    The mean of `|x - x'|` over the six pairs of four numbers:

    >>> ud.ustat("gini", [1, 2, 4, 7]).estimate
    3.3333333333333335

    The mean distance between 20,000 points, from some of their 200 million pairs:

    >>> X = np.random.default_rng(0).normal(size=(20_000, 3))
    >>> result = ud.ustat("distance", X, design="balanced", rng=0)
    >>> print(f"{result:.2f} +- {result.standard_error:.3f}")
    2.26 +- 0.007
    """
    options = Options.of(locals())
    policy = policy_of(design, n_tuples, tolerance)
    chosen = as_kernel(kernel)
    held, options = samples_for_a_kernel(samples, weights, options)
    weighted = [sample.weights is not None for sample in held]
    statistic: BoundStatistic = WeightedMean(chosen, weighted) if any(weighted) else Mean(chosen)
    if options.between is not None:
        if any(weighted) and options.average == "tuples":
            raise InputError(
                "with weights and ", Option("between"), ", the weight of a group's tuples is not "
                "known; choose another ", Option("average"),
            )  # fmt: skip
        statistic = Between(chosen, weighted)
    return planned(statistic, held, options, policy, seed_of(rng), rng is not None)


def plan(
    statistic: Callable[..., object] | Kernel | str, /, *arguments: object, **options: object
) -> Plan[object]:
    """What a statistic would do with these arguments, and what it would cost.

    It reads nothing but labels and keys, and chunks whose lengths are unknown, a block at a time.
    Printing it reads one block more, to estimate the time.

    Parameters
    ----------
    statistic : function, Statistic or kernel
        A statistic's function, such as `auc` or `drift`; or a kernel or its name, as for `ustat`.
    *arguments, **options
        Those of the function. For a kernel, the samples and options of `ustat`.

    Returns
    -------
    Plan
        Print it to see the cost, and `run` it for the result.

    Examples
    --------
    >>> ud.plan("distance", np.zeros((100_000, 3))).design
    'balanced'
    >>> ud.plan(ud.auc, [0, 0, 1, 1], [1, 3, 2, 4]).n_tuples
    4
    """
    if (own := declared(statistic)) is not None:
        made = own.plan(*arguments, **options)
    else:
        made = planner(ustat)(statistic, *arguments, **options)
    _ = made.design  # a run that is past a limit is refused here, not when it is printed
    return made


def policy_of(design: Any, n_tuples: int | None, tolerance: float | None) -> Policy:
    return Policy(
        as_design(design),
        None if n_tuples is None else positive_integer("n_tuples", n_tuples),
        None if tolerance is None else positive_number("tolerance", tolerance),
    )
