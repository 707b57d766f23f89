"""The statistics of embeddings, from the flags of `ustat run`."""

from argparse import Namespace
from collections.abc import Sequence

from .._utils.aliases import Array
from ..engine.plan import Plan
from ..statistics.arguments import Options
from ..statistics.distance_correlation import Measure, distance_correlation
from ..statistics.landmarks.independence import IndependenceResult, independence_of
from ..statistics.silhouette.function import silhouette
from ..statistics.verification.function import Metric, verification
from .sources import Source, options_of, plan_by_flags


def plan_of_embeddings(arguments: Namespace, sources: Sequence[Source]) -> Plan:
    source, options = sources[0], _options(arguments, sources)
    if arguments.statistic == "silhouette":
        labels = source.models if source.scores else source.by
        return plan_by_flags(
            silhouette, options, _matrix(source), labels, sample_size=arguments.sample_size
        )
    if arguments.statistic == "verification":
        features = source.models if source.scores else _matrix(source)
        metric: Metric = arguments.metric or "cosine"
        far = arguments.far or 1e-3
        return plan_by_flags(
            verification, options, features, source.by, metric, far, n_tuples=arguments.tuples
        )
    kernel: Measure = arguments.kernel or "distance"
    return plan_by_flags(
        distance_correlation, options, *_both(sources), kernel, n_tuples=arguments.tuples
    )


def independence(arguments: Namespace, sources: Sequence[Source]) -> IndependenceResult:
    kernel: Measure = arguments.kernel or "distance"
    return independence_of(*_both(sources), kernel, _options(arguments, sources))


def _options(arguments: Namespace, sources: Sequence[Source]) -> Options:
    """Two sources hold the same rows, so the first has their keys."""
    return options_of(arguments, sources[:1])


def _both(sources: Sequence[Source]) -> tuple[Array, Array]:
    other = _matrix(sources[1]) if len(sources) > 1 else _matrix(sources[0], "against")
    return _matrix(sources[0]), other


def _matrix(source: Source, role: str = "value") -> Array:
    first, *others = source.as_features(role).values
    if others:
        raise ValueError(f"--{role} must name one variable with features, or several columns")
    return first
