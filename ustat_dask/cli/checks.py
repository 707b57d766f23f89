"""Which flags of `ustat run` go together. They are checked before anything is read."""

from argparse import Namespace
from collections.abc import Iterator

from .._utils.messages import listed
from ..kernels.registry import BUILT_IN
from ..statistics.catalogue import definitions

SWEPT = definitions()
"""Each takes a class and a score."""
OF_CLASSES = "auc", "vus", "roc_curve", *SWEPT
OF_PAIRS = "kendall_tau", "concordance"
OF_TWO_FIELDS = "distance_correlation", "independence_test"
OF_EMBEDDINGS = "verification", "silhouette", *OF_TWO_FIELDS
OF_CHANGE = "two_sample_test", "quantile", "trend"
_APPLIES_TO = {
    "against": OF_TWO_FIELDS,
    "kernel": (*OF_TWO_FIELDS, "two_sample_test", "quantile"),
    "q": ("quantile",),
    "per": ("trend",),
    "far": ("verification",),
    "metric": ("verification",),
    "sample_size": ("silhouette",),
    "between": tuple(BUILT_IN),
    "score": (*OF_CLASSES, *OF_PAIRS, "verification", "silhouette"),
    "baseline": ("auc", "vus", *SWEPT, *OF_PAIRS),
    "max_fpr": ("auc",),
    "fpr": ("roc_curve",),
}
_NEEDS = {
    "labels": "by",
    "along": "pairwise",
    "adjust": "pairwise",
    "output_pairs": "pairwise",
}
_EXCLUDES = {
    "fixed": ("cluster",),
    "plan": ("output", "output_pairs"),
    "influence": ("groupby", "preserve"),
}
_OF_A_RESULT = "pairwise", "adjusted", "influence", "plan"
_NOT_FOR = {
    "roc_curve": _OF_A_RESULT,
    "verification": ("weight", "labels", "tolerance"),
    "silhouette": ("weight", "labels", "tuples"),
    "distance_correlation": ("weight", "by"),
    "quantile": ("weight", "within", "average", "tolerance", "influence"),
    "trend": ("weight", "by", "average", "fixed", "tuples", "tolerance", "influence"),
    "two_sample_test": (*_OF_A_RESULT, "weight", "tolerance", "groupby", "within", "preserve"),
    "independence_test": (
        *_OF_A_RESULT,
        *("weight", "by", "tuples", "tolerance", "groupby", "within", "preserve"),
    ),
}


def check_flags(arguments: Namespace) -> None:
    known = sorted({*BUILT_IN, *OF_CLASSES, *OF_PAIRS, *OF_EMBEDDINGS, *OF_CHANGE})
    if arguments.statistic == "drift":
        raise ValueError("drift is a command of its own; see ustat drift --help")
    if arguments.statistic not in known:
        raise ValueError(f"unknown statistic {arguments.statistic!r}; choose {listed(known, 30)}")
    for faults in (
        _of_any_statistic,
        _of_scores,
        _of_embeddings,
        _of_change,
        _of_comparisons,
        _of_the_design,
    ):
        if fault := next(faults(arguments), None):
            raise ValueError(fault)


def sampling_flags(arguments: Namespace) -> list[str]:
    """Those given that ask for tuples to be drawn, which only a kernel can do."""
    flags = (
        []
        if arguments.design in ("auto", "complete", "binned")
        else [f"--design {arguments.design}"]
    )
    return flags + _given(arguments, "tuples", "between")


def sorting_flags(arguments: Namespace) -> list[str]:
    """Those given that only the exact statistic of one table's classes can serve."""
    flags = ["a second --score"] if len(arguments.score) > 1 else []
    return flags + _given(arguments, "max_fpr", *(["preserve"] if arguments.by else []))


def _given(arguments: Namespace, *names: str) -> list[str]:
    values = {_flag(name): getattr(arguments, name) for name in names}
    return [flag for flag, own in values.items() if own is not False and own not in (None, [])]


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _of_any_statistic(arguments: Namespace) -> Iterator[str]:
    name = arguments.statistic
    for flag, statistics in _APPLIES_TO.items():
        if _given(arguments, flag) and name not in statistics:
            yield f"{_flag(flag)} applies to {listed(statistics)}, not to {name}"
    for flag in _given(arguments, *_NOT_FOR.get(name, ())):
        yield f"{flag} does not apply to {name}"
    if arguments.fixed and not _given(arguments, "within", "between"):
        yield "--fixed needs --within or --between"
    for flag, needed in _NEEDS.items():
        if _given(arguments, flag) and not _given(arguments, needed):
            yield f"{_flag(flag)} needs {_flag(needed)}"
    for flag, others in _EXCLUDES.items():
        for other in _given(arguments, *others) if _given(arguments, flag) else ():
            yield f"give {_flag(flag)} or {other}, not both"
    if arguments.by is not None and len(arguments.sources) > 1:
        yield f"--by splits one source, but there are {len(arguments.sources)}"
    if (
        arguments.by is not None
        and arguments.preserve
        and name not in (*OF_CLASSES, *OF_EMBEDDINGS)
    ):
        yield f"--preserve beside --by applies to {listed(OF_CLASSES)}; give a source per sample"


def _of_scores(arguments: Namespace) -> Iterator[str]:
    name, values, scores = arguments.statistic, len(arguments.value), len(arguments.score)
    if name in OF_CLASSES:
        if values + bool(scores) > 1:
            yield f"{name} takes one --value, the score; for several models give each as --score"
        needing = [name] if name not in BUILT_IN else sorting_flags(arguments)
        if needing and arguments.by is None:
            yield f"{needing[0]} needs one source, and --by for the class of each row"
    elif name in OF_PAIRS:
        counts, usage = {
            "kendall_tau": ((2,), "two --value: x and y; --score may stand for y"),
            "concordance": (
                (2, 3),
                "two or three --value: time, risk and event; --score may stand for the risk",
            ),
        }[name]
        if len(arguments.sources) > 1 or values + bool(scores) not in counts or arguments.by:
            yield f"{name} takes one source, no --by, and {usage}"
    if scores > 1 and arguments.influence is not None:
        yield "--influence lists the rows that move one estimate, so give one --score"


def _of_embeddings(arguments: Namespace) -> Iterator[str]:
    name, sources = arguments.statistic, len(arguments.sources)
    if name in OF_TWO_FIELDS and sources + bool(arguments.against) != 2:
        yield f"{name} takes two sources with the same rows, or one with --value and --against"
    if name == "verification" and (not arguments.by or (arguments.value and arguments.score)):
        yield "verification takes --by for the identity, and --value or else a --score per encoder"
    if name == "silhouette" and (sources > 1 or bool(arguments.by) == bool(arguments.score)):
        yield "silhouette takes one source, and --by for the labels or else a --score per labelling"
    if name in OF_EMBEDDINGS and name != "distance_correlation" and arguments.design != "auto":
        yield f"--design does not apply to {name}"


def _of_change(arguments: Namespace) -> Iterator[str]:
    name = arguments.statistic
    if name == "trend" and (len(arguments.sources) > 1 or len(arguments.value) != 2):
        yield "trend takes one source and two --value: y, and then the time"
    if name == "quantile" and arguments.kernel is None:
        yield "quantile needs --kernel, such as distance"
    if name in OF_CHANGE and arguments.design != "auto":
        yield f"--design does not apply to {name}"


def _of_comparisons(arguments: Namespace) -> Iterator[str]:
    if arguments.pairwise and arguments.along is None and len(arguments.score) < 2:
        yield "--pairwise compares several --score, or with --along the groups of a --groupby"
    if arguments.along is not None and arguments.along not in arguments.groupby:
        held = (
            f"which has {listed(arguments.groupby)}" if arguments.groupby else "but none is given"
        )
        yield f"--along {arguments.along} must name a key of --groupby, {held}"


def _of_the_design(arguments: Namespace) -> Iterator[str]:
    name, flags = arguments.statistic, sampling_flags(arguments)
    if flags and name in (*OF_PAIRS, *SWEPT, "roc_curve"):
        yield f"{name} takes every pair, so {flags[0]} cannot apply"
    elif flags and name in OF_CLASSES and (sorting := sorting_flags(arguments)):
        yield f"with {sorting[0]}, {name} takes every pair, so {flags[0]} cannot apply"
