"""Whether two samples come from one distribution."""

from dataclasses import dataclass

import numpy as np

from .._utils.aliases import Dims, Seed, Table
from .._utils.messages import positive_integer, warn
from .._utils.options import omits, seed_of
from .._utils.views import as_html
from ..engine.job import Job
from ..kernels.contract import Kernel
from ..kernels.registry import as_kernel
from ..samples.sample import SampleLike, as_sample
from ..samples.table import as_samples, with_columns
from .arguments import dims_of
from .swapping import Swapping
from .wild_bootstrap import WildBootstrap


@dataclass(frozen=True, kw_only=True)
class TwoSampleResult:
    """What `two_sample_test` found.

    Attributes
    ----------
    statistic : float
        Unbiased for the energy distance or the squared MMD.
    pvalue : float
        Small values speak against one distribution.
    seed : int
        Pass it as `rng` to replay the test.
    n_tuples, n_resamples : int
        The tuples behind the statistic, and the resamples behind the p-value.
    sizes : (int, int)
        The rows used of each sample.

    Examples
    --------
    >>> ud.two_sample_test(np.arange(50.0), np.arange(80.0), rng=0).sizes
    (50, 50)
    """

    statistic: float
    pvalue: float
    seed: int
    n_tuples: int
    n_resamples: int
    sizes: tuple[int, int]

    def _repr_html_(self) -> str:
        lines = [
            ("p-value", f"{self.pvalue:.4g}, from {self.n_resamples:,} resamples"),
            ("statistic", f"{self.statistic:.6g}, on {self.n_tuples:,} tuples"),
            ("rows", " + ".join(f"{n:,}" for n in self.sizes)),
            ("seed", str(self.seed)),
        ]
        return as_html("Two-sample test", lines)


def two_sample_test(
    x: SampleLike,
    y: SampleLike,
    *,
    data: Table | None = None,
    kernel: Kernel | str = "energy",
    n_tuples: int | None = None,
    n_resamples: int = 999,
    rng: Seed = None,
    nan_policy: str = "raise",
    dim: Dims = None,
    progress: bool | None = None,
) -> TwoSampleResult:
    """Test that the rows of `x` and `y` have one distribution, in time linear in `n_tuples`.

    It uses equally many random rows of each, so all of the smaller sample.

    Parameters
    ----------
    x, y : array, table or path
        The two samples, with the same features.
    data : table or path, optional
        With it, `x` and `y` may name its columns. A list of names is one sample with those
        features, and two such lists pair their features in order.
    kernel : {"energy", "mmd"} or kernel, default "energy"
        A name, an `MMD` object, or a decorated function of two rows that is larger the more alike
        they are, such as minus a distance.
    n_tuples : int, optional
        More give more power. The default is 4 million or 16 a row, whichever is more.
    n_resamples : int, default 999
        The least p-value is 1 / (n_resamples + 1).
    rng, nan_policy, dim, progress
        As for `ustat`.

    Returns
    -------
    TwoSampleResult
        With `statistic` and `pvalue`.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 100))
    >>> ud.two_sample_test(x, y + 2, rng=0).pvalue
    0.001
    """
    n_tuples = None if n_tuples is None else positive_integer("n_tuples", n_tuples)
    n_resamples = positive_integer("n_resamples", n_resamples)
    omit, similarity = omits(nan_policy), as_kernel(kernel)
    numeric = ("x", "y") if similarity.roles == ("vector",) else ()
    items = as_samples(list(with_columns(data, {"x": x, "y": y}, numeric).values()))
    dims = dims_of(dim, items)
    samples = [as_sample(item, k, dims[k], omit, name="xy"[k]) for k, item in enumerate(items)]
    job = Job(Swapping(similarity), samples, seed_of(rng), progress)
    problem = job.problem()
    WildBootstrap(problem, n_tuples, n_resamples)  # refuses before the pilot reads anything
    scheme = WildBootstrap(job.calibrated(problem), n_tuples, n_resamples)
    statistic, pvalue, far_below = scheme.outcome(job.run(scheme))
    job.check_underflow(statistic, 0.0 if statistic == 0 else np.inf)
    if far_below:
        warn(
            f"the statistic lies far below its resamples, so {job.statistic.name} looks like a "
            "distance; the test needs a similarity, such as its negative"
        )
    return TwoSampleResult(
        statistic=float(statistic),
        pvalue=float(pvalue),
        seed=job.seed,
        n_tuples=scheme.n_tuples,
        n_resamples=n_resamples,
        sizes=(scheme.units, scheme.units),
    )
