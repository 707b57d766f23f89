"""Whether two samples come from one distribution."""

from dataclasses import dataclass
from functools import partial
from typing import Literal, cast

import numpy as np

from .._utils.aliases import Dims, Keys, Seed, Table
from .._utils.errors import InputError, Option
from .._utils.messages import positive_integer, warn
from .._utils.views import Lines
from ..designs.scheme import Problem
from ..engine.plan import Plan
from ..inference.result import Result
from ..kernels.registry import as_kernel
from ..samples.sample import PerSample, SampleLike
from ..tuples.contract import Kernel
from ..tuples.tile_kernels import TileKernel
from .arguments import Options
from .hypotheses import REFUSES, Deciding, Tested, plan_of_test
from .landmarks.features import landmarks_for
from .landmarks.two_samples import PERMUTED_ROWS, TwoSampleScans
from .parser import samples_for_a_kernel
from .public import public
from .swapping import Swapping
from .wild_bootstrap import WildBootstrap, check_sizes

_WIDE_FEATURES = 256


@dataclass(frozen=True, kw_only=True)
class TwoSampleResult(Tested):
    """What `two_sample_test` found.

    Attributes
    ----------
    statistic : float or DataArray
        The energy distance or the squared MMD: unbiased, or as far as the landmarks show it.
    pvalue : float or DataArray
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

    n_tuples: int
    n_resamples: int
    sizes: tuple[int, int]
    method: str = "cyclic"
    _title = "Two-sample test"

    def _facts(self) -> Lines:
        resamples = f", with {self.n_resamples:,} resamples" if self.n_resamples else ""
        return [
            ("rows", " + ".join(f"{n:,}" for n in self.sizes)),
            ("method", f"{self.method}, on {self.n_tuples:,} tuples{resamples}"),
        ]


@public(**REFUSES)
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
    groupby: Keys | None = None,
    cluster: PerSample = None,
    serial: bool | PerSample = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Plan[TwoSampleResult]:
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
    rng, groupby, cluster, serial, nan_policy, dim, preserve_dims, progress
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
    cyclic, dependent = (
        method == "cyclic" or n_tuples is not None,
        options.serial or cluster is not None,
    )
    if cyclic and (dependent or method == "landmarks"):
        raise InputError(
            Option("n_tuples"), " and ", Option("method", "cyclic"), " ask for the cyclic test, "
            "which needs independent rows; the landmarks take every row, and allow for ",
            Option("cluster"), " and ", Option("serial"),
        )  # fmt: skip
    numeric = similarity.roles == ("vector",)
    samples, options = samples_for_a_kernel([x, y], None, options, "xy", numeric)
    by_landmarks = False if cyclic else (True if method or dependent else None)
    scheme_for = partial(_scheme, by_landmarks, n_tuples, n_resamples)
    return plan_of_test(Swapping(similarity), samples, options, scheme_for)._then(_as_result)


def _scheme(
    by_landmarks: bool | None, n_tuples: int | None, n_resamples: int, problem: Problem
) -> Deciding:
    if not (_suits_landmarks(problem) if by_landmarks is None else by_landmarks):
        return WildBootstrap(problem, n_tuples, n_resamples)
    check_sizes(problem, n_resamples)
    return TwoSampleScans(problem, n_resamples)


def _as_result(found: Result) -> TwoSampleResult:
    if np.nansum(found.counts["far_below"]):
        warn(
            f"{found.kernel} looks like a distance; the test needs a similarity, such as its "
            "negative"
        )
    first, second = found.sizes
    if found.design == "cyclic" and not np.ndim(found.estimate):  # it pairs the rows off
        first = second = int(float(found.counts["units"]))
    return TwoSampleResult(
        statistic=found.estimate,
        pvalue=found.counts["pvalue"],
        seed=found.seed,
        n_tuples=found.n_tuples,
        n_resamples=int(np.nanmax(found.counts["n_resamples"])),
        sizes=(first, second),
        method=found.design,
        omitted=found._omitted,
    )


def _suits_landmarks(problem: Problem) -> bool:
    """Whether landmarks serve. They can miss what a user's kernel sees, or among many features."""
    statistic = cast(Swapping, problem.statistic)
    all_are_landmarks = sum(problem.sizes) <= landmarks_for(statistic.features)
    few_and_wide = statistic.features > _WIDE_FEATURES and max(problem.sizes) <= PERMUTED_ROWS
    return isinstance(statistic.kernel, TileKernel) and (all_are_landmarks or not few_and_wide)
