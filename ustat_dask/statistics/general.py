"""Any kernel under any design."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from .._utils.aliases import Dims, Seed
from .._utils.messages import positive_integer, positive_number
from .._utils.options import omits, seed_of
from ..designs.options import Design, as_design
from ..designs.policy import Policy
from ..engine.grid_plan import GridPlan
from ..engine.job import Job
from ..engine.plan import Plan
from ..inference.result import Result
from ..inference.statistic import Mean, Statistic
from ..inference.weighted import WeightedMean
from ..kernels.contract import Kernel
from ..kernels.registry import as_kernel
from ..samples.grid import as_grid, preserved
from ..samples.sample import Part, PerSample, SampleLike, as_sample, named_fields
from .arguments import Options, dims_of, ids_of, per_sample


def ustat(
    kernel: Kernel | str,
    *samples: SampleLike,
    design: Design | str = "auto",
    n_tuples: int | None = None,
    tolerance: float | None = None,
    rng: Seed = None,
    weights: PerSample = None,
    cluster: PerSample = None,
    serial: bool = False,
    influence: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Result:
    """The mean of a kernel over the tuples of distinct rows of some samples, with its errors.

    Parameters
    ----------
    kernel : str or kernel
        A name such as "gini", an object from `ustat_dask.kernels`, or a function decorated with
        `ustat_dask.kernel`.
    *samples : array, table, path, or tuple of these
        Each has rows on its first axis, or on `dim`. A tuple is one sample with several fields.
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
    cluster : array, or one array or None per sample, optional
        An id for each row, of any type. Rows that share one, in any sample, may depend on each
        other. The parts from `split` take the ids of the whole table. It changes only the error.
    serial : bool, default False
        The rows are in time order, and may be autocorrelated. It changes only the error.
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
    The mean of |x - x'| over the six pairs of four numbers:

    >>> ud.ustat("gini", [1, 2, 4, 7]).estimate
    3.3333333333333335

    The mean distance between 20,000 points, from some of their 200 million pairs:

    >>> X = np.random.default_rng(0).normal(size=(20_000, 3))
    >>> result = ud.ustat("distance", X, design="balanced", rng=0)
    >>> print(f"{result:.2f} +- {result.standard_error:.3f}")
    2.26 +- 0.007
    """
    options = Options(
        cluster=cluster,
        serial=serial,
        influence=influence,
        nan_policy=nan_policy,
        dim=dim,
        preserve_dims=preserve_dims,
        progress=progress,
    )
    return plan_ustat(
        kernel, samples, policy_of(design, n_tuples, tolerance), rng, weights, options
    ).run()


def plan(
    kernel: Kernel | str,
    *samples: SampleLike,
    design: Design | str = "auto",
    n_tuples: int | None = None,
    tolerance: float | None = None,
    rng: Seed = None,
    weights: PerSample = None,
    cluster: PerSample = None,
    serial: bool = False,
    influence: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Plan:
    """What `ustat` would do with these arguments.

    It reads nothing but labels, and chunks whose lengths are unknown, a block at a time.

    Parameters
    ----------
    kernel, *samples, design, n_tuples, tolerance, rng, weights
        As for `ustat`.
    cluster, serial, influence, nan_policy, dim, preserve_dims, progress
        As for `ustat`.

    Returns
    -------
    Plan
        Print it to see the cost, and `run` it for the result.

    Examples
    --------
    >>> ud.plan("distance", np.zeros((100_000, 3))).design
    'balanced'
    """
    options = Options(
        cluster=cluster,
        serial=serial,
        influence=influence,
        nan_policy=nan_policy,
        dim=dim,
        preserve_dims=preserve_dims,
        progress=progress,
    )
    planned = plan_ustat(
        kernel, samples, policy_of(design, n_tuples, tolerance), rng, weights, options
    )
    _ = planned.design  # a run that is past a limit is refused here, not when it is printed
    return planned


def policy_of(design: Any, n_tuples: int | None, tolerance: float | None) -> Policy:
    return Policy(
        as_design(design),
        None if n_tuples is None else positive_integer("n_tuples", n_tuples),
        None if tolerance is None else positive_number("tolerance", tolerance),
    )


def plan_ustat(
    kernel: Any, items: tuple[Any, ...], policy: Policy, rng: Any, weights: Any, options: Options
) -> Plan:
    chosen, dims = as_kernel(kernel), dims_of(options.dim, items)
    weights, ids = per_sample("weights", weights, len(items)), ids_of(options.cluster, items)
    options.check_time(dims)
    weighted = [own is not None for own in weights]
    statistic = WeightedMean(chosen, weighted) if any(weighted) else Mean(chosen)
    request = _Request(statistic, policy, seed_of(rng), rng is not None, options)
    if not (kept := preserved(options.preserve_dims)):
        return request.plan(items, dims, weights, ids)
    if not items or any(isinstance(item, Part) for item in items):
        raise TypeError(
            "preserve_dims needs xarray samples, not parts from split; auc and vus take labels"
        )
    fields, names = zip(
        *(named_fields(item, f"sample {k + 1}", weights[k], ids[k]) for k, item in enumerate(items))
    )
    outlines = [
        _Outline(len(item) if isinstance(item, tuple) else None, has_weights, own is not None)
        for item, has_weights, own in zip(items, weighted, ids)
    ]
    plan_of = partial(_plan_cell, request._replace(options=options.of_a_cell()), outlines)
    return GridPlan(
        as_grid(fields, names, dims, kept), plan_of, options.progress, options.influence
    )


class _Request(NamedTuple):
    statistic: Statistic
    policy: Policy
    seed: int
    seeded: bool
    options: Options

    def plan(
        self, items: Sequence[Any], dims: Sequence[Any], weights: Sequence[Any], ids: Sequence[Any]
    ) -> Plan:
        options, omit = self.options, omits(self.options.nan_policy)
        samples = [
            as_sample(item, k, dims[k], omit, weights[k], ids[k]) for k, item in enumerate(items)
        ]
        job = options.tagged(Job(self.statistic, samples, self.seed, options.progress))
        return Plan(job, self.policy, self.seeded, options.influence)


class _Outline(NamedTuple):
    """Which arrays of a grid a sample has."""

    fields: int | None
    """None for a sample that is no tuple."""
    weights: bool
    ids: bool


def _plan_cell(request: _Request, outlines: Sequence[_Outline], arrays: Sequence[Any]) -> Plan:
    items, weights, ids, rest = [], [], [], iter(arrays)
    for own in outlines:
        items.append(next(rest) if own.fields is None else tuple(islice(rest, own.fields)))
        weights.append(next(rest) if own.weights else None)
        ids.append(next(rest) if own.ids else None)
    return request.plan(items, [None] * len(items), weights, ids)
