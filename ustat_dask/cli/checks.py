"""Which flags of `ustat run` go together. They are checked before anything is read."""

from argparse import Namespace
from collections.abc import Iterator

from .._utils.errors import present
from .._utils.messages import listed
from ..kernels.registry import BUILT_IN
from ..statistics.arguments import Options
from ..statistics.catalogue import functions, gives_a_result, parameters_of
from ..statistics.public import declared
from .calls import Function, function_of, score_of, values_of
from .digest import OF_DIGESTS, are_digests
from .flags import PARAMETERS, flag, given_of, is_given, sampling_flags, sorting_flags

_NEEDS = {
    "labels": "by",
    "along": "pairwise",
    "adjust": "pairwise",
    "output_pairs": "pairwise",
}
_EXCLUDES = {
    "fixed": ("cluster", "crossed"),
    "crossed": ("cluster", "serial"),
    "serial": ("no_serial",),
    "plan": ("output", "output_pairs", "fail_below"),
    "pooled": ("groupby",),
    "influence": ("groupby", "preserve"),
}


def check_flags(arguments: Namespace) -> None:
    known = list(_by_name())
    if arguments.statistic == "drift":
        raise ValueError("drift is a command of its own; see ustat drift --help")
    if arguments.statistic not in known:
        raise ValueError(f"unknown statistic {arguments.statistic!r}; choose {listed(known, 40)}")
    of_rows = _of_the_design, _of_the_function, _of_any_statistic, _of_columns, _of_comparisons
    for faults in (_of_digests, _of_any_statistic) if are_digests(arguments.sources) else of_rows:
        if fault := next(faults(arguments), None):
            raise ValueError(fault)
    has_default = arguments.statistic in ("ranking_metrics", "wins")
    if "average" in parameters_of(function_of(arguments)):
        Options(
            within=arguments.within or None,
            between=arguments.between,
            average=arguments.average or ("groups" if has_default and arguments.within else None),
            cluster=False if arguments.fixed else arguments.cluster,
            serial=bool(arguments.serial),
            nan_policy=arguments.nan_policy,
        )


def _of_digests(arguments: Namespace) -> Iterator[str]:
    name = arguments.statistic
    if name not in OF_DIGESTS:
        yield f"a digest gives {listed(OF_DIGESTS)}, not {name}"
    yield from _of_the_function(arguments)
    settled = PARAMETERS.keys() - {"baseline", "fpr", "groupby", "max_fpr", "recall", "score"}
    others = "value", "where", "plan", "seed", "scheduler"
    for own in given_of(arguments, *sorted(settled), *others):
        yield f"{own} does not apply to digests, whose rows were settled by ustat digest"


def _of_the_design(arguments: Namespace) -> Iterator[str]:
    name, flags = arguments.statistic, sampling_flags(arguments)
    if name not in functions() or "baseline" not in parameters_of(functions()[name]):
        return
    sorting = sorting_flags(arguments)
    if flags and name not in BUILT_IN:
        yield f"{name} takes every pair, so {flags[0]} cannot apply"
    if flags and sorting:
        yield f"with {sorting[0]}, {name} takes every pair, so {flags[0]} cannot apply"
    if sorting and name in BUILT_IN and arguments.by is None:
        yield f"{sorting[0]} needs one source, and --by for the class of each row"


def _of_the_function(arguments: Namespace) -> Iterator[str]:
    """The flags for which it has no parameter, with any reason that it declares."""
    name, function = arguments.statistic, function_of(arguments)
    refuses = {} if name in BUILT_IN else present(declared(function)).refuses
    for own, parameters in PARAMETERS.items():
        if is_given(arguments, own) and not _takes(name, function, own):
            others = [other for other, each in _by_name().items() if _takes(other, each, own)]
            reason = next((refuses[each] for each in parameters if each in refuses), None)
            reason = reason or f"it applies to {listed(others, 12)}"
            yield f"{flag(own)} does not apply to {name}; {reason}"
    if name.endswith("_curve") and not given_of(arguments, "fpr", "tpr", "threshold", "recall"):
        for own in given_of(arguments, "fail_below"):
            yield f"{own} does not apply to a whole curve; name its points by --fpr or --recall"
    if not gives_a_result(function):
        of_intervals = [] if name.endswith("_curve") else ["adjusted", "fail_below"]
        for own in given_of(arguments, "pairwise", "influence", *of_intervals):
            yield f"{own} does not apply to {name}"


def _takes(name: str, function: Function, own_flag: str) -> bool:
    taken = set(parameters_of(function)) | ({"samples"} if name == "two_sample_test" else set())
    if name in BUILT_IN:  # the name is the kernel, and one that ranks may have a baseline
        taken = taken - {"kernel"} | ({"baseline"} if name in functions() else set())
    return not taken.isdisjoint(PARAMETERS[own_flag])


def _by_name() -> dict[str, Function]:
    """The function behind each name that `ustat run` takes."""
    each = dict.fromkeys(BUILT_IN, functions()["ustat"]) | functions()
    return {name: each[name] for name in sorted(each) if name not in ("ustat", "drift")}


def _of_any_statistic(arguments: Namespace) -> Iterator[str]:
    if arguments.pooled and not are_digests(arguments.sources):
        yield "--pooled applies to digests; other sources are pooled unless --groupby is given"
    if arguments.fixed and not given_of(arguments, "within", "between"):
        yield "--fixed needs --within or --between"
    if len(arguments.crossed) not in (0, 2):
        yield "--crossed takes two variables, as in --crossed user,item"
    for name, needed in _NEEDS.items():
        if is_given(arguments, name) and not is_given(arguments, needed):
            yield f"{flag(name)} needs {flag(needed)}"
    for name, others in _EXCLUDES.items():
        for other in given_of(arguments, *others) if is_given(arguments, name) else ():
            yield f"give {flag(name)} or {other}, not both"
    if arguments.by is not None and len(arguments.sources) > 1:
        count = len(arguments.sources)
        yield f"--by splits one source, but there are {count}; put a glob in quotes"
    if len(arguments.score) > 1 and arguments.influence is not None:
        yield "--influence lists the rows that move one estimate, so give one --score"


def _of_columns(arguments: Namespace) -> Iterator[str]:
    name, parameters = arguments.statistic, parameters_of(function_of(arguments))
    values, scores, sources = len(arguments.value), arguments.score, len(arguments.sources)
    if "samples" in parameters or name == "two_sample_test":
        if arguments.by is not None and arguments.preserve:
            yield f"--preserve beside --by does not apply to {name}; give a source per sample"
        if name == "quantile" and arguments.kernel is None:
            yield "quantile needs --kernel, such as distance"
        if name in BUILT_IN and name in functions() and values + bool(scores) > 1:
            yield f"{name} takes one --value, the score; for several models give each as --score"
    elif "outcomes" in parameters:
        if values or not (arguments.by and arguments.outcome):
            yield f"{name} takes --by for the arm, and an --outcome for each, but no --value"
    elif "item" in parameters:
        if values > 1 or not arguments.by:
            yield f"{name} takes --value for the rating, and --by for its item"
    elif "table" in parameters:
        if sources > 1:
            yield f"{name} takes one source"
    elif "y_true" in parameters:
        if values + bool(scores) > 1:
            yield f"{name} takes one --value, the score; for several models give each as --score"
        if arguments.by is None:
            kind = "grade" if "metrics" in parameters else "class"
            yield f"{name} needs one source, and --by for the {kind} of each row"
        if "metrics" in parameters and arguments.labels:
            yield f"--labels does not apply to {name}, whose --by has grades"
    elif "Y" in parameters:
        if sources + bool(arguments.against) != 2:
            yield f"{name} takes two sources with the same rows, or one with --value and --against"
    elif "identity" in parameters:
        if not arguments.by or (values and scores):
            yield f"{name} takes --by for the identity, and --value or else a --score per encoder"
    elif "labels" in parameters:
        if sources > 1 or bool(arguments.by) == bool(scores):
            yield f"{name} takes one source, and --by for the labels or a --score per labelling"
    else:
        if "horizons" in parameters and not arguments.horizon:
            yield f"{name} needs --horizon, such as 365,1826"
        wanted = values_of(parameters, bool(scores))
        least = sum(parameters[own].default is parameters[own].empty for own in wanted)
        if sources > 1 or not least <= values <= len(wanted):
            usage = ", ".join([*wanted[:least], *(f"maybe {own}" for own in wanted[least:])])
            usage += f"; --score stands for {score_of(parameters)}" if scores else ""
            yield f"{name} takes one source, and a --value for each of these: {usage}"


def _of_comparisons(arguments: Namespace) -> Iterator[str]:
    if arguments.pairwise and arguments.along is None and len(arguments.score) < 2:
        yield "--pairwise compares several --score, or with --along the groups of a --groupby"
    if arguments.along is not None and arguments.along not in arguments.groupby:
        held = (
            f"which has {listed(arguments.groupby)}" if arguments.groupby else "but none is given"
        )
        yield f"--along {arguments.along} must name a key of --groupby, {held}"
