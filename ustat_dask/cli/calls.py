"""`ustat run` as a call of a public function. Its parameters tell which flags it takes."""

import inspect
from argparse import Namespace
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import xarray as xr

from .._utils.aliases import Array
from .._utils.errors import PastLimit, UnlistedLabels, present
from .._utils.messages import listed
from ..engine.plan import Plan
from ..kernels.ranks import VUS
from ..kernels.registry import BUILT_IN, as_kernel
from ..samples.sample import SampleLike, beside
from ..statistics.catalogue import functions, parameters_of
from ..statistics.general import ustat
from ..statistics.public import planner
from ..statistics.splitting import split
from ..statistics.wins import Outcome, outcome
from .digest import are_digests
from .flags import keywords_of, sampling_flags, sorting_flags
from .labels import classes_of, label_counts, others_than, parse_labels
from .sources import Source

Function = Callable[..., object]
_OF_VALUES = "y_score", "x", "y", "time", "risk", "event", "values", "rating"


def function_of(arguments: Namespace) -> Function:
    """A name of both a function and a kernel is the kernel where only that can serve the flags."""
    name = arguments.statistic
    if are_digests(arguments.sources):
        return functions()[name]
    as_kernel_only = name not in functions() or not arguments.by or sampling_flags(arguments)
    return ustat if name in BUILT_IN and as_kernel_only else functions()[name]


def plan_of(arguments: Namespace, sources: Sequence[Source]) -> Plan[object]:
    function = function_of(arguments)
    if "samples" in parameters_of(function) or arguments.statistic == "two_sample_test":
        return _of_samples(function, arguments, sources)
    try:
        return _of_columns(function, arguments, sources)
    except PastLimit:  # a kernel can draw tuples from more rows than can be sorted
        if arguments.statistic not in BUILT_IN or sorting_flags(arguments):
            raise
    return _of_samples(ustat, arguments, sources)


def _of_columns(
    function: Function, arguments: Namespace, sources: Sequence[Source]
) -> Plan[object]:
    """Two sources hold the same rows, so the first has their keys."""
    parameters, source = parameters_of(function), sources[0]
    given, values = keywords_of(arguments, parameters, sources[:1]), list(source.values)
    if "X" in parameters:
        has_models = source.scores and "identity" in parameters
        given["X"], values = source.models if has_models else _matrix(source), []
    if "Y" in parameters:
        given["Y"] = _matrix(sources[1]) if len(sources) > 1 else _matrix(source, "against")
    if "table" in parameters:
        given["table"], values = source.named("value"), []
    if "item" in parameters:
        given["item"] = source.by
    if "outcomes" in parameters:
        given["treated"], given["pos_label"] = _arms(arguments, present(source.by))
        given["outcomes"] = list(_outcomes(arguments, source))
    if "metrics" in parameters:
        given["y_true"] = source.by
    elif "y_true" in parameters:
        given["y_true"], classes = classes_of(arguments, present(source.by), "labels" in parameters)
        given |= {"labels": classes} if "labels" in parameters else {"pos_label": classes[1]}
    elif "labels" in parameters:
        given["labels"] = source.models if source.scores else source.by
    if "method" in parameters and "y_true" in parameters and arguments.adjusted is False:
        given["method"] = "normal"
    if "identity" in parameters:
        given["identity"] = source.by
    if source.scores and (score := score_of(parameters)) is not None:
        given[score] = source.models
    return planner(function)(
        **given | dict(zip(values_of(parameters, bool(source.scores)), values))
    )


def score_of(parameters: Mapping[str, inspect.Parameter]) -> str | None:
    """The parameter that may be several models."""
    return next((name for name in ("y_score", "risk", "y", "values") if name in parameters), None)


def values_of(parameters: Mapping[str, inspect.Parameter], has_scores: bool) -> list[str]:
    """The parameters that take a --value each, in order."""
    names = [name for name in parameters if name in _OF_VALUES]
    return [name for name in names if not (has_scores and name == score_of(parameters))]


def _arms(arguments: Namespace, by: xr.DataArray) -> tuple[xr.DataArray, Hashable]:
    """The arm of each row, and the label of the treated."""
    treated, labels = classes_of(arguments, by, False)
    if not isinstance(treated, xr.DataArray):
        raise ValueError(f"--by {by.name!r} has more than two arms; pick the rows by --where")
    return treated, labels[1]


def _outcomes(arguments: Namespace, source: Source) -> Iterator[Outcome]:
    events = iter(source.roles.get("event", ()))
    for given, values in zip(arguments.outcome, source.roles["outcome"]):
        event = next(events) if "event" in given else None
        yield outcome(**given | {"values": values, "event": event})


def _matrix(source: Source, role: str = "value") -> Array:
    first, *others = source.as_features(role).values
    if others:
        raise ValueError(f"--{role} must name one variable with features, or several columns")
    return first


def _of_samples(
    function: Function, arguments: Namespace, sources: Sequence[Source]
) -> Plan[object]:
    by = sources[0].by
    if by is None or arguments.labels is None:
        return _of_parts(function, arguments, sources, None, ())
    labels = parse_labels(arguments.labels, by)
    try:
        plan = _of_parts(function, arguments, sources, labels, ())
        # The engine counts the labels anyway, so only a table with others is scanned for them.
        _ = plan.design
    except UnlistedLabels:
        others = others_than(labels, by, label_counts(by))
        return _of_parts(function, arguments, sources, labels, others)
    return plan


def _of_parts(
    function: Function,
    arguments: Namespace,
    sources: Sequence[Source],
    labels: Sequence[Hashable] | None,
    left_out: Sequence[Hashable],
) -> Plan[object]:
    """The samples are the sources, or the parts of one that --by gives."""
    parameters, name = parameters_of(function), arguments.statistic
    kernel = as_kernel(arguments.kernel or (name if name in BUILT_IN else "energy"))
    if kernel.roles == ("vector",):
        sources = [source.as_features() for source in sources]
    given = keywords_of(arguments, parameters, sources)
    given.pop("kernel", None)
    if isinstance(kernel, VUS) and arguments.baseline is not None:
        kernel = kernel.against_baseline()
    samples: list[SampleLike] = [source.sample for source in sources]
    by: xr.DataArray | None = sources[0].by
    if by is not None:
        parts = split(sources[0].sample, by, labels, dim=arguments.dim)
        if name == "auc" and len(parts) != 2:
            held = listed(part.label for part in parts)
            raise ValueError(f"auc takes 2 classes, but --by {arguments.by!r} has {held}")
        samples = [beside(part, left_out) for part in parts]
        given.pop("dim", None)
        if "weights" in given:
            given["weights"] = [given["weights"]] * len(parts)
    if "samples" in parameters:
        return planner(function)(kernel, *samples, **given)
    if len(samples) != 2:
        raise ValueError(f"{name} takes two sources, or one with two labels of --by")
    return planner(function)(*samples, kernel=kernel, **given)
