"""Any kernel under any design."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

from .._utils.messages import positive_integer, positive_number
from .._utils.options import omits, seed_of
from ..designs.options import as_design
from ..designs.policy import Policy
from ..engine.grid_plan import GridPlan
from ..engine.job import Job
from ..engine.plan import Plan
from ..inference.result import Result
from ..kernels.contract import Kernel
from ..kernels.registry import as_kernel
from ..kernels.weighted import Weighted
from ..samples.grid import as_grid, preserved
from ..samples.sample import Part, as_sample, named_fields
from .arguments import Options, dims_of, weights_of


def ustat(
    kernel: Any,
    *samples: Any,
    design: Any = "auto",
    n_tuples: int | None = None,
    tolerance: float | None = None,
    rng: Any = None,
    weights: Any = None,
    nan_policy: str = "raise",
    dim: Any = None,
    preserve_dims: Any = (),
    progress: bool | None = None,
) -> Result:
    """The mean of a kernel over the tuples of distinct rows of some samples, with its errors.

    Parameters
    ----------
    kernel : a name, an object from `ustat_dask.kernels`, or a function decorated with `kernel`.
    *samples : each has rows on its first axis, or on `dim`. A tuple is one sample with fields.
    design : which tuples are used; a name or an object from `ustat_dask.designs`.
    n_tuples : how many. Beside `tolerance` it is a cap.
    tolerance : the Monte Carlo error to reach. Without it and `n_tuples`, a quarter of the
        standard error.
    rng : a seed or a NumPy Generator. `Result.seed` replays a run.
    weights : sampling weights, one array or None per sample. Their scale does not matter.
    nan_policy : 'raise', or 'omit' to drop the rows that have a missing value.
    dim : the dimension of the rows of xarray input; one name, one per sample, or several
        that every sample has, whose combinations are then the rows.
    preserve_dims : dimensions of xarray input to keep: one statistic per cell, as DataArrays.
    progress : show a bar. By default long runs do, in a terminal or a notebook.
    """
    options = Options(
        nan_policy=nan_policy, dim=dim, preserve_dims=preserve_dims, progress=progress
    )
    return plan_ustat(
        kernel, samples, policy_of(design, n_tuples, tolerance), rng, weights, options
    ).run()


def plan(
    kernel: Any,
    *samples: Any,
    design: Any = "auto",
    n_tuples: int | None = None,
    tolerance: float | None = None,
    rng: Any = None,
    weights: Any = None,
    nan_policy: str = "raise",
    dim: Any = None,
    preserve_dims: Any = (),
    progress: bool | None = None,
) -> Plan:
    """What `ustat` would do with these arguments.

    It reads nothing but labels, and chunks whose lengths are unknown, a block at a time.
    """
    options = Options(
        nan_policy=nan_policy, dim=dim, preserve_dims=preserve_dims, progress=progress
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
    kernel, seed, progress = as_kernel(kernel), seed_of(rng), options.progress
    omit, dims = omits(options.nan_policy), dims_of(options.dim, items)
    weights = weights_of(weights, len(items))
    weighted = [own is not None for own in weights]
    if any(weighted):
        kernel = Weighted(kernel, weighted)
    if not (kept := preserved(options.preserve_dims)):
        samples = [as_sample(item, k, dims[k], omit, weights[k]) for k, item in enumerate(items)]
        return Plan(Job(kernel, samples, seed, progress), policy, seeded=rng is not None)
    if not items or any(isinstance(item, Part) for item in items):
        raise TypeError(
            "preserve_dims needs xarray samples, not parts from split; auc and vus take labels"
        )
    fields, names = zip(
        *(named_fields(item, f"sample {k + 1}", weights[k]) for k, item in enumerate(items))
    )
    widths = [len(item) if isinstance(item, tuple) else None for item in items]
    plan_of = partial(_plan_cell, kernel, policy, seed, rng is not None, omit, widths, weighted)
    return GridPlan(as_grid(fields, names, dims, kept), plan_of, progress)


def _plan_cell(
    kernel: Kernel,
    policy: Policy,
    seed: int,
    seeded: bool,
    omit: bool,
    widths: Sequence[int | None],
    weighted: Sequence[bool],
    arrays: Sequence[Any],
) -> Plan:
    """`widths` are the samples' numbers of fields; None for a sample that is no tuple."""
    samples, rest = [], iter(arrays)
    for k, width in enumerate(widths):
        item = next(rest) if width is None else tuple(islice(rest, width))
        samples.append(as_sample(item, k, None, omit, next(rest) if weighted[k] else None))
    return Plan(Job(kernel, samples, seed, False), policy, seeded)
