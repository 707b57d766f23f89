"""Whether two samples come from one distribution."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._utils.aliases import Dims, Seed, Table
from .._utils.errors import InputError, Option
from .._utils.messages import positive_integer, warn
from .._utils.options import omits, seed_of
from .._utils.views import Lines, as_html
from ..designs.scheme import Problem
from ..engine.job import Job
from ..engine.omitted import told
from ..inference.printing import as_printed
from ..kernels.registry import as_kernel
from ..samples.sample import PerSample, SampleLike, as_sample
from ..samples.table import as_samples
from ..tuples.contract import Kernel
from ..tuples.tile_kernels import TileKernel
from .arguments import Options, by_sample, dims_of
from .landmarks.features import landmarks_for
from .landmarks.two_samples import PERMUTED_ROWS, Decided, TwoSampleScans
from .swapping import Swapping
from .wild_bootstrap import WildBootstrap, check_sizes

_WIDE_FEATURES = 256


@dataclass(frozen=True, kw_only=True)
class TwoSampleResult:
    """What `two_sample_test` found.

    Attributes
    ----------
    statistic : float
        The energy distance or the squared MMD: unbiased, or as far as the landmarks show it.
    pvalue : float
        Small values speak against one distribution.
    seed : int
        Pass it as `rng` to replay the test.
    n_tuples, n_resamples : int
        The tuples behind the statistic, and the resamples behind the p-value.
    sizes : (int, int)
        The rows used of each sample.
    method : str
        "landmarks" or "cyclic".
    omitted : str
        The rows that `nan_policy` dropped, and for which columns.

    Examples
    --------
    >>> ud.two_sample_test(np.arange(50.0), np.arange(80.0), rng=0).sizes
    (50, 80)
    """

    statistic: float
    pvalue: float
    seed: int
    n_tuples: int
    n_resamples: int
    sizes: tuple[int, int]
    method: str = "cyclic"
    omitted: str = ""

    def _lines(self) -> Lines:
        resamples = f", from {self.n_resamples:,} resamples" if self.n_resamples else ""
        return [
            ("p-value", f"{self.pvalue:.4g}{resamples}"),
            ("statistic", f"{self.statistic:.6g}, on {self.n_tuples:,} tuples"),
            ("rows", " + ".join(f"{n:,}" for n in self.sizes)),
            *[("omitted", self.omitted)] * bool(self.omitted),
            ("method", self.method),
            ("seed", str(self.seed)),
        ]

    def __str__(self) -> str:
        return as_printed(self._lines())

    def _repr_html_(self) -> str:
        return as_html("Two-sample test", self._lines())


def two_sample_test(
    x: SampleLike,
    y: SampleLike,
    *,
    data: Table | None = None,
    kernel: Kernel | str = "energy",
    n_tuples: int | None = None,
    n_resamples: int = 999,
    method: Literal["landmarks", "cyclic"] | None = None,
    rng: Seed = None,
    cluster: PerSample = None,
    serial: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    progress: bool | None = None,
) -> TwoSampleResult:
    """Test that the rows of `x` and `y` have one distribution, in time linear in the rows.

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
        For the cyclic test, which it chooses. The default is 4 million or 16 a row, if more.
    n_resamples : int, default 999
        Of the cyclic test, whose least p-value is 1 / (n_resamples + 1); or the permutations of up
        to 4,096 independent rows.
    method : {"landmarks", "cyclic"}, optional
        The first uses every row, and its p-value has no floor. It is the default, except for a
        decorated kernel, and for a few thousand rows of over 256 features.
    rng, cluster, serial, nan_policy, dim, progress
        As for `ustat`.

    Returns
    -------
    TwoSampleResult
        With `statistic` and `pvalue`.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 100))
    >>> ud.two_sample_test(x, y + 2, rng=0).pvalue < 1e-10
    True
    """
    n_tuples = None if n_tuples is None else positive_integer("n_tuples", n_tuples)
    n_resamples = positive_integer("n_resamples", n_resamples)
    if method not in (None, "landmarks", "cyclic"):
        raise InputError(Option("method"), f" must be 'landmarks' or 'cyclic', not {method!r}")
    options, similarity = Options.of(locals()), as_kernel(kernel)
    cyclic, dependent = method == "cyclic" or n_tuples is not None, serial or cluster is not None
    if cyclic and (dependent or method == "landmarks"):
        raise InputError(
            Option("n_tuples"), " and ", Option("method", "cyclic"), " ask for the cyclic test, "
            "which needs independent rows; the landmarks take every row, and allow for ",
            Option("cluster"), " and ", Option("serial"),
        )  # fmt: skip
    numeric = ("x", "y") if similarity.roles == ("vector",) else ()
    given, options = options.resolved({"x": x, "y": y}, numeric)
    items = as_samples(list(given.values()))
    dims, ids = dims_of(dim, items), by_sample("cluster", options.ids, items, data is not None)
    options.check_time(dims)
    omit = omits(nan_policy)
    samples = [
        as_sample(own, k, dims[k], omit, None, ids[k], "xy"[k]) for k, own in enumerate(items)
    ]
    job = Job(Swapping(similarity), samples, seed_of(rng), progress)
    job = job.dependent(serial)
    problem = job.problem()
    if cyclic or not (method or dependent or _suits_landmarks(problem)):
        method, found, sizes = "cyclic", *_cyclic(job, problem, n_tuples, n_resamples)
    else:
        method, found, sizes = "landmarks", _by_landmarks(job, problem, n_resamples), problem.sizes
    job.check_underflow(found.statistic, 0.0 if found.statistic == 0 else np.inf)
    if found.looks_like_a_distance:
        warn(
            f"{job.statistic.name} looks like a distance; the test needs a similarity, such as its "
            "negative"
        )
    return TwoSampleResult(
        statistic=found.statistic,
        pvalue=found.pvalue,
        seed=job.seed,
        n_tuples=found.n_tuples,
        n_resamples=found.n_resamples,
        sizes=(sizes[0], sizes[1]),
        method=method,
        omitted=told(job, sum(problem.sizes)),
    )


def _suits_landmarks(problem: Problem) -> bool:
    """They can miss what a user's kernel sees, and some directions among very many features."""
    statistic = problem.statistic
    assert isinstance(statistic, Swapping)
    all_are_landmarks = sum(problem.sizes) <= landmarks_for(statistic.features)
    few_and_wide = statistic.features > _WIDE_FEATURES and max(problem.sizes) <= PERMUTED_ROWS
    return isinstance(statistic.kernel, TileKernel) and (all_are_landmarks or not few_and_wide)


def _by_landmarks(job: Job, problem: Problem, n_resamples: int) -> Decided:
    check_sizes(problem, n_resamples)
    found: Decided = job.run(TwoSampleScans(job.calibrated(problem), n_resamples))
    return found


def _cyclic(
    job: Job, problem: Problem, n_tuples: int | None, n_resamples: int
) -> tuple[Decided, tuple[int, ...]]:
    WildBootstrap(problem, n_tuples, n_resamples)  # refuses before the pilot reads anything
    scheme = WildBootstrap(job.calibrated(problem), n_tuples, n_resamples)
    statistic, pvalue, far_below = scheme.outcome(job.run(scheme))
    found = Decided(float(statistic), float(pvalue), far_below, scheme.n_tuples, n_resamples)
    return found, (scheme.units, scheme.units)
