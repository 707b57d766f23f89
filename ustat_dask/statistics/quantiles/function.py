"""`quantile`."""

from collections.abc import Sequence

import numpy as np

from ..._utils.aliases import Dims, Keys, Seed, Table
from ..._utils.errors import InputError, Option
from ..._utils.options import seed_of
from ...engine.plan import Plan
from ...inference.moments import MOST_COMPARED
from ...inference.result import Result
from ...kernels.registry import as_kernel
from ...samples.sample import PerSample, SampleLike
from ...samples.tags import CrossedIds
from ...tuples.contract import Kernel
from ..arguments import Options
from ..general import policy_of
from ..parser import samples_for_a_kernel
from ..plans import planned
from ..public import REASONS, public
from .schemes import Quantile, QuantileTuples


@public(
    weights=REASONS["no weighted form"],
    baseline=REASONS["no scores"],
    between=REASONS["not derived"],
    influence=REASONS["no influence"],
    within="no error has been derived for a mean of quantiles; groupby gives each",
)
def quantile(
    kernel: Kernel | str,
    *samples: SampleLike,
    q: float | Sequence[float] = 0.5,
    data: Table | None = None,
    n_tuples: int | None = None,
    rng: Seed = None,
    groupby: Keys | None = None,
    cluster: PerSample | CrossedIds = None,
    serial: bool | PerSample = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Plan[Result]:
    """A quantile of a kernel's values over all tuples, such as the median distance.

    Up to 8 million tuples it is exact, and what `numpy.quantile` gives. Beyond, tuples are drawn.

    Parameters
    ----------
    kernel, *samples
        As for `ustat`. For `scatter` and `triplet`, only the tuples whose labels fit count.
    q : float or sequence of float, default 0.5
        The share of the tuples that lie below. Several give a result along "q".
    data, n_tuples, rng, groupby, cluster, serial, nan_policy, dim, preserve_dims, progress
        As for `ustat`.

    Returns
    -------
    Result
        The ends of its interval are quantiles too, so they need not lie equally far from it.

    Examples
    --------
    The six gaps between these numbers are 1, 2, 3, 3, 5 and 6:

    >>> ud.quantile("gini", [1, 2, 4, 7]).estimate
    3.0
    """
    options = Options.of(locals())
    shares = np.asarray(q)
    if shares.ndim > 1 or shares.dtype.kind not in "iuf" or not 0 < shares.size <= MOST_COMPARED:
        raise TypeError(f"q must be a share, such as 0.5, or a list of up to {MOST_COMPARED}")
    if not ((shares > 0) & (shares < 1)).all() or len(np.unique(shares)) < shares.size:
        raise InputError(Option("q"), " must hold distinct shares above 0 and below 1")
    statistic = Quantile(as_kernel(kernel), shares.astype(float))
    policy = policy_of(QuantileTuples(), n_tuples, None)
    held, options = samples_for_a_kernel(samples, None, options)
    seed, seeded = seed_of(options.rng), options.rng is not None
    return planned(statistic, held, options, policy, seed, seeded)
