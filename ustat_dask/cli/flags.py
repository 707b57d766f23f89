"""The flags of `ustat run` as the keywords of a function."""

import inspect
from argparse import Namespace
from collections.abc import Mapping, Sequence

from ..samples.tags import crossed
from .sources import Source, group_keys

PARAMETERS = {
    "against": ("Y",),
    "average": ("average",),
    "baseline": ("baseline",),
    "between": ("between",),
    "by": ("y_true", "identity", "labels", "samples", "treated", "item"),
    "cluster": ("cluster",),
    "crossed": ("cluster",),
    "design": ("design",),
    "dim": ("dim",),
    "far": ("far",),
    "fixed": ("average",),
    "fpr": ("fpr",),
    "gain": ("gain",),
    "groupby": ("groupby",),
    "horizon": ("horizon", "horizons"),
    "influence": ("influence",),
    "kernel": ("kernel",),
    "labels": ("pos_label", "y_true", "samples"),
    "level": ("level",),
    "max_fpr": ("max_fpr",),
    "method": ("table",),
    "metric": ("metric",),
    "metrics": ("metrics",),
    "nan_policy": ("nan_policy",),
    "no_serial": ("per",),
    "outcome": ("outcomes",),
    "per": ("per",),
    "preserve": ("preserve_dims",),
    "q": ("q",),
    "recall": ("recall",),
    "sample_size": ("sample_size",),
    "score": ("baseline", "identity", "labels"),
    "serial": ("serial",),
    "threshold": ("threshold",),
    "tolerance": ("tolerance",),
    "tpr": ("tpr",),
    "tuples": ("n_tuples",),
    "weight": ("sample_weight", "weights"),
    "weighting": ("weighting",),
    "within": ("within",),
}
"""A flag applies to a function that has one of these parameters."""
_OF_ROWS = {
    "against",
    "by",
    "crossed",
    "fixed",
    "labels",
    "method",
    "no_serial",
    "outcome",
    "score",
}
"""These tell which rows and columns a call takes, and are no keywords."""
_DEFAULTS = {"design": "auto", "nan_policy": "raise"}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def is_given(arguments: Namespace, name: str) -> bool:
    value = getattr(arguments, name)
    return value is not False and value not in (None, [], _DEFAULTS.get(name))


def given_of(arguments: Namespace, *names: str) -> list[str]:
    return [flag(name) for name in names if is_given(arguments, name)]


def sampling_flags(arguments: Namespace) -> list[str]:
    """The given flags that ask for tuples to be drawn, which only a kernel can do."""
    drawn = arguments.design not in ("auto", "complete", "binned")
    flags = [f"--design {arguments.design}"] * drawn + given_of(arguments, "tuples")
    return flags + (given_of(arguments, "between") if arguments.statistic == "vus" else [])


def sorting_flags(arguments: Namespace) -> list[str]:
    """The given flags that only the exact statistic of one table's classes can serve."""
    flags = ["a second --score"] if len(arguments.score) > 1 else []
    return flags + given_of(arguments, "max_fpr", *(["preserve"] if arguments.by else []))


def keywords_of(
    arguments: Namespace, parameters: Mapping[str, inspect.Parameter], sources: Sequence[Source]
) -> dict[str, object]:
    """The options that flags have set. Several sources have a key or a weight each."""
    by_source: dict[str, list[object]] = {
        "groupby": [group_keys(own, arguments) for own in sources],
        "within": [own.named("within") for own in sources],
        "dim": [arguments.dim] * len(sources),
    }
    for name in "between", "cluster", "weight", "baseline":
        by_source[name] = [own.one(name) for own in sources]
    if isinstance(arguments.serial, str):
        by_source["serial"] = [own.one("serial") for own in sources]
    values = {name: own if len(own) > 1 else own[0] for name, own in by_source.items()}
    values = {name: getattr(arguments, name) for name in PARAMETERS.keys() - _OF_ROWS} | values
    values["influence"] = True
    for name in "q", "horizon":
        if len(getattr(arguments, name) or ()) == 1:
            (values[name],) = getattr(arguments, name)
    keywords = {
        parameter: value
        for name, value in values.items()
        for parameter in PARAMETERS[name]
        if parameter in parameters and is_given(arguments, name)
    }
    if arguments.crossed:
        each = [crossed(*own.roles["crossed"]) for own in sources]
        keywords["cluster"] = each if len(each) > 1 else each[0]
    if arguments.method is not None:
        keywords["method"] = arguments.method
    if arguments.no_serial:
        keywords["serial"] = False
    if arguments.fixed:
        keywords["cluster"] = False
    if arguments.seed is not None and "rng" in parameters:
        keywords["rng"] = arguments.seed
    return keywords
