"""`ustat digest`, and digests as the sources of `ustat run`."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from .._utils.errors import present
from .._utils.messages import counted, listed
from ..digests import function
from ..digests.digest import Digest
from ..inference.result import Result
from . import output
from .flags import given_of
from .labels import classes_of
from .scheduler import connected
from .sources import Source, read_source

ENDING = ".digest"
OF_DIGESTS = "auc", "average_precision", "roc_curve", "pr_curve"
_SOURCES_LISTED = 7


def are_digests(sources: Sequence[str]) -> bool:
    others = [own for own in sources if not own.lower().endswith(ENDING)]
    if 0 < len(others) < len(sources):
        raise ValueError("some sources are digests and some are not; digest the others first")
    return not others


def digest(arguments: Namespace) -> str:
    if not arguments.output.lower().endswith(ENDING):
        raise ValueError(f"--output must end in {ENDING}, by which ustat run knows a digest")
    if "://" in arguments.output or not Path(arguments.output).expanduser().parent.is_dir():
        raise FileNotFoundError("--output must lie in a local folder that exists")
    made = _merged(arguments) if are_digests(arguments.sources) else _of_rows(arguments)
    made.save(arguments.output)
    return f"wrote {arguments.output}\n{made}"


def _merged(arguments: Namespace) -> Digest:
    of_rows = "by", "labels", "score", "weight", "groupby", "cluster", "where", "nan_policy", "seed"
    for own in given_of(arguments, *of_rows):
        raise ValueError(f"{own} does not apply to digests, which are merged as they are")
    return Digest.merge(arguments.sources)


def _of_rows(arguments: Namespace) -> Digest:
    if len(arguments.sources) > 1:
        raise ValueError('digest takes one source; put a glob in quotes, as in "day-29-*.parquet"')
    if arguments.by is None or not arguments.score:
        raise ValueError("digest needs --by for the class of each row, and a --score per model")
    output.check_sources("--output", arguments.output, arguments.sources)
    arguments.statistic, arguments.kernel = "digest", None
    with connected(arguments.scheduler):
        source = read_source(arguments.sources[0], arguments)
        y_true, classes = classes_of(arguments, present(source.by), False, may_lack_one=True)
        return function.digest(
            y_true,
            source.models,
            pos_label=classes[1],
            sample_weight=source.weight,
            cluster=source.one("cluster"),
            groupby=source.named("groupby") or None,
            nan_policy=arguments.nan_policy,
            rng=arguments.seed,
        )


def answer_of_digests(arguments: Namespace) -> tuple[Result | xr.Dataset, list[Source]]:
    paths = arguments.sources
    merged = Digest.merge(paths)
    keys = [] if arguments.pooled else arguments.groupby or merged.groupby
    scores = arguments.score
    options = {"models": scores[0] if len(scores) == 1 else scores or None, "groupby": keys}
    own = {name: getattr(arguments, name) for name in ("baseline", "fpr", "max_fpr", "recall")}
    options |= {name: value for name, value in own.items() if value is not None}
    if arguments.adjusted is False and arguments.statistic.endswith("_curve"):
        options["method"] = "normal"
    if arguments.along is not None and arguments.along not in keys:
        raise ValueError(
            f"--along must name a key of the groups, which are {listed(keys) or 'none'}"
        )
    answer = getattr(merged, arguments.statistic)(**options)
    if (
        arguments.pairwise
        and arguments.along is None
        and "model" not in getattr(answer.estimate, "dims", ())
    ):
        raise ValueError("--pairwise compares several models, or with --along the groups of a key")
    if len(paths) > _SOURCES_LISTED:
        paths = [f"{counted(len(paths), 'digest')}, from {paths[0]} to {paths[-1]}"]
    return answer, [Source(path, ()) for path in paths]
