"""Any kernel under any design."""

from typing import Any

from .._messages import positive_integer, positive_number
from ..designs.options import as_design
from ..designs.policy import Policy
from ..engine.plan import Plan
from ..inference.result import Result
from ..kernels.registry import as_kernel
from ..samples.sample import as_sample
from .arguments import dims_of, omits, seed_of


def ustat(
    kernel: Any,
    *samples: Any,
    design: Any = "auto",
    n_tuples: int | None = None,
    tolerance: float | None = None,
    rng: Any = None,
    nan_policy: str = "raise",
    dim: Any = None,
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
    nan_policy : 'raise', or 'omit' to drop the rows that have a missing value.
    dim : the dimension of the rows of xarray input; one name, or one per sample.
    progress : show a bar. By default long runs do, in a terminal or a notebook.
    """
    options = design, n_tuples, tolerance, rng, nan_policy, dim, progress
    return _plan(kernel, samples, *options).run()


def plan(
    kernel: Any,
    *samples: Any,
    design: Any = "auto",
    n_tuples: int | None = None,
    tolerance: float | None = None,
    rng: Any = None,
    nan_policy: str = "raise",
    dim: Any = None,
    progress: bool | None = None,
) -> Plan:
    """What `ustat` would do with these arguments.

    It reads nothing but labels, and chunks whose lengths are unknown, a block at a time.
    """
    options = design, n_tuples, tolerance, rng, nan_policy, dim, progress
    planned = _plan(kernel, samples, *options)
    _ = planned.design  # a run that is past a limit is refused here, not when it is printed
    return planned


def _plan(
    kernel: Any,
    items: tuple[Any, ...],
    design: Any,
    n_tuples: int | None,
    tolerance: float | None,
    rng: Any,
    nan_policy: str,
    dim: Any,
    progress: bool | None,
) -> Plan:
    kernel = as_kernel(kernel)
    policy = Policy(
        as_design(design),
        None if n_tuples is None else positive_integer("n_tuples", n_tuples),
        None if tolerance is None else positive_number("tolerance", tolerance),
    )
    omit, dims = omits(nan_policy), dims_of(dim, len(items))
    samples = [as_sample(item, k, dims[k], omit) for k, item in enumerate(items)]
    kernel, samples = kernel.bind(samples)
    return Plan(kernel, samples, policy, seed_of(rng), progress)
