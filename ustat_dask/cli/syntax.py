"""The commands and their flags. It imports next to nothing, so that `--help` answers at once."""

import argparse
import math
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from .. import __version__

_FORMATS = "CSV, TSV, Parquet, Excel, Stata, svmlight or NetCDF"
_REPORTS = ".csv, .tsv, .parquet, .json, .zarr, .nc"
_OUTCOME = "NAME[,event=NAME][,margin=X][,better=lower]"
_ADJUSTMENTS = "holm", "bonferroni", "fdr", "none"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ustat: error: {message} (see {self.prog} --help)\n")


class _Once(argparse.Action):
    """argparse would keep the last of two values, and drop the first unseen."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        value: object,
        flag: str | None = None,
    ) -> None:
        given = vars(namespace).setdefault("_given", set())
        if self.dest in given:
            parser.error(f"{flag} takes one value, but is given twice")
        given.add(self.dest)
        setattr(namespace, self.dest, value)


def _number(text: str) -> int | float:
    try:
        return int(text)
    except ValueError:
        return float(text)


_number.__name__ = "number"  # argparse names the type in its message


def _rates(text: str) -> list[float]:
    try:
        return [float(word) for word in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no list of rates like 0.01,0.1") from None


def _numbers(text: str) -> list[int | float]:
    try:
        return list(map(_number, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no list of numbers like 365,1826") from None


def _outcome(text: str) -> dict[str, Any]:
    """The arguments of `outcome`, with the names of columns."""
    values, *rest = (word.strip() for word in text.split(","))
    found: dict[str, Any] = {"values": values}
    for key, _, value in (word.partition("=") for word in rest):
        if key.strip() not in {"event", "margin", "better"} - found.keys() or not value.strip():
            raise argparse.ArgumentTypeError(f"{text!r} is not like {_OUTCOME}")
        found[key.strip()] = _finite(value) if key.strip() == "margin" else value.strip()
    return found


def _rate(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is no rate above 0 and up to 1")


def _finite(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(float(text)):
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is no number")


def _names(text: str) -> list[str]:
    names = [word.strip() for word in text.split(",")]
    if not all(names) or len(set(names)) < len(names):
        raise argparse.ArgumentTypeError(f"{text!r} is no list of distinct names like lat,lon")
    return names


def parser() -> argparse.ArgumentParser:
    whole = _Parser(prog="ustat", description="U-statistics with error bars, out of core.")
    whole.add_argument("--version", action="version", version=__version__)
    commands = whole.add_subparsers(dest="command", required=True)
    commands.add_parser(
        "demo", help="write demo-log.parquet, compare its models, and check a known value"
    )
    warm = commands.add_parser("warm", help="compile the loops ahead", allow_abbrev=False)
    warm.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="compile on each worker of this Dask scheduler; default: on this machine",
    )
    convert = commands.add_parser(
        "convert", help="write a file as a Zarr store", allow_abbrev=False
    )
    convert.add_argument("table", help=f"a file: {_FORMATS}")
    convert.add_argument("store", help="the folder to write")
    convert.add_argument("--overwrite", action="store_true", help="replace a store that is there")
    run = commands.add_parser("run", help="compute a statistic", allow_abbrev=False)
    add = run.add_argument
    add(
        "statistic",
        help="variance, gini, distance, cosine, scatter, triplet, kendall, auc, vus, energy, mmd, "
        "kid, roc_curve, pr_curve, average_precision, kendall_tau (values: x, y), "
        "concordance and survival_auc (values: time, risk and maybe event), "
        "ranking_metrics, mean, wins, correlation, agreement, "
        "verification, silhouette, distance_correlation, independence_test, "
        "two_sample_test, quantile or trend (values: y, x)",
    )
    sources = f"one per sample: a Zarr store's path or URL, or a file ({_FORMATS}); or digests"
    add("sources", nargs="+", metavar="source", help=sources)
    repeated = partial(add, action="append", default=[], metavar="NAME")
    repeated("--value", help="a column or variable; repeat for a sample's fields or features")
    repeated("--score", help="a model's score, risk or y; repeat for several models")
    repeated("--against", help="a feature that --value may depend on; may be repeated")
    add("--by", metavar="NAME", help="each row's class, grade, arm, item, identity or cluster")
    add("--labels", metavar="A,B", help="the labels of --by to use, negative or lowest first")
    add("--baseline", metavar="NAME", help="a second score: print the paired difference")
    add("--weight", metavar="NAME", help="a variable of sampling weights")
    add("--max-fpr", type=_rate, metavar="R", help="auc only up to this false-positive rate")
    add("--fpr", type=_rates, metavar="R,R", help="the false-positive rates of roc_curve")
    add("--tpr", type=_rates, metavar="R,R", help="or its true-positive rates")
    add("--threshold", type=_numbers, metavar="X,X", help="or its cut-offs")
    add("--metrics", type=_names, metavar="M,M", help="of ranking_metrics, such as ndcg@10,mrr")
    add("--gain", metavar="G", help="of NDCG: linear (default) or exponential")
    add("--weighting", metavar="W", help="of concordance: harrell (default) or uno")
    add("--horizon", type=_numbers, metavar="T,T", help="of survival_auc; one for concordance")
    repeated("--outcome", type=_outcome, help=f"of wins, the most important first: {_OUTCOME}")
    add("--method", metavar="M", help="of correlation: kendall (default) or spearman")
    add("--level", metavar="L", help="of agreement: nominal (default), ordinal or interval")
    add("--recall", type=_rates, metavar="R,R", help="the recalls of pr_curve")
    add("--far", type=_rates, metavar="R,R", help="the false-accept rates of verification")
    add("--metric", metavar="M", help="of verification: cosine (default) or euclidean")
    add(
        "--kernel",
        metavar="K",
        help="of distance_correlation: distance (default), gaussian, linear; of two_sample_test: "
        "energy (default), mmd, kid; of quantile: a kernel's name",
    )
    add("--q", type=_rates, metavar="Q,Q", help="the shares below each quantile; default: 0.5")
    add("--per", metavar="UNIT", help="the unit of a trend over dates, such as year or day")
    add("--sample-size", type=_number, metavar="N", help="the rows that silhouette measures")
    repeated("--groupby", help="a result for each value of this key; repeat for several keys")
    repeated("--within", help="use only the tuples whose rows share this key; may be repeated")
    add("--between", metavar="NAME", help="use only the tuples whose rows all differ in this key")
    add("--average", metavar="A", help="what a group of --within weighs: groups, rows or tuples")
    add(
        "--crossed",
        type=_names,
        default=[],
        metavar="A,B",
        help="two variables of ids; rows that share either may be dependent",
    )
    add(
        "--no-serial",
        action="store_true",
        help="for trend: the textbook test, whatever the residuals",
    )
    add("--fixed", action="store_true", help="the groups of --within or --between are fixed")
    add("--preserve", type=_names, default=[], metavar="DIM,DIM", help="a result for each cell")
    add("--pairwise", action="store_true", help="compare every two models, and test all at once")
    add("--along", metavar="NAME", help="let --pairwise compare the groups of this --groupby key")
    add(
        "--adjust",
        choices=_ADJUSTMENTS,
        help="how the p-values of --pairwise allow for their number; default: holm",
    )
    add(
        "--adjusted",
        action=argparse.BooleanOptionalAction,
        help="allow for skew and for few or uneven units, as is the default",
    )
    add("--influence", type=_number, metavar="N", help="list the N rows of the most influence")
    add(
        "--design",
        default="auto",
        metavar="D",
        help="auto (default), complete, replacement, without_replacement, bernoulli, subsample, "
        "balanced, partition or binned",
    )
    add("--tuples", type=_number, metavar="N", help="how many tuples; beside --tolerance, a cap")
    add("--tolerance", type=float, metavar="T", help="the Monte Carlo error to reach")
    add("--pooled", action="store_true", help="of digests with groups: one result for all")
    add(
        "--fail-below",
        type=_finite,
        metavar="X",
        help="exit with 3 if some 95%% interval lies wholly below X",
    )
    add("--plan", action="store_true", help="print the plan and stop")
    add("--output-pairs", metavar="PATH", help="write the rows of --pairwise, in the same formats")
    drift = _drift_command(
        commands.add_parser("drift", help="find the columns that have changed", allow_abbrev=False)
    )
    digest = _digest_command(
        commands.add_parser("digest", help="reduce a day to a file that merges", allow_abbrev=False)
    )
    for command in run, drift:
        command.add_argument(
            "--serial",
            nargs="?",
            const=True,
            metavar="NAME",
            help="rows may be autocorrelated: by the times of this variable, or as they are stored",
        )
    for command in run, drift, digest:
        _add_row_flags(command)
    exposure = _exposure_command(
        commands.add_parser("exposure", help="report dietary exposure", allow_abbrev=False)
    )
    for command in run, drift, digest, exposure:
        _add_run_flags(command)
    for command in run, drift, exposure:
        add = command.add_argument
        add("--json", action="store_true", help="print JSON")
        add("--output", metavar="PATH", help=f"write the rows as {_REPORTS}")
    for command in convert, run, drift, digest, exposure:
        add = command.add_argument
        add("--encoding", default="utf-8", help="of a text table, such as cp1252; default: utf-8")
        add("--decimal", metavar="MARK", help="the decimal mark of a text table: . or ,")
        add(
            "--na-value",
            action="append",
            dest="na_values",
            metavar="MARK",
            help="what marks a gap in a table, such as NULL or -9999; may be repeated",
        )
        add("--sheet", metavar="NAME", help="the sheet of a workbook that has several")
    return whole


def _drift_command(command: argparse.ArgumentParser) -> argparse.ArgumentParser:
    add = command.add_argument
    add("source", help=f"a Zarr store's path or URL, or a file ({_FORMATS})")
    add("second", nargs="?", metavar="reference", help="a second source, to compare with")
    add("--reference", metavar="LABEL", help="or the group of --groupby to compare with")
    repeated = partial(add, action="append", default=[], metavar="NAME")
    repeated("--groupby", help="compare each value of this key; repeat for several keys")
    repeated("--value", help="a column to compare; may be repeated; default: all")
    add("--adjust", choices=_ADJUSTMENTS, default="holm", help="of the p-values; default: holm")
    add(
        "--fail-above",
        type=_finite,
        metavar="E",
        help="exit with 3 if some effect exceeds E and is significant at 5%%",
    )
    command.set_defaults(output_pairs=None, seed=0)
    return command


def _digest_command(command: argparse.ArgumentParser) -> argparse.ArgumentParser:
    add = command.add_argument
    add("sources", nargs="+", metavar="source", help="a store or a file; or digests, to merge")
    repeated = partial(add, action="append", default=[], metavar="NAME")
    add("--by", metavar="NAME", help="the variable of each row's class")
    add("--labels", metavar="A,B", help="the two labels of --by, the negative first")
    repeated("--score", help="a model's score; repeat for several models")
    add("--weight", metavar="NAME", help="a variable of sampling weights")
    repeated("--groupby", help="keep each value of this key apart; repeat for several keys")
    add("--output", required=True, metavar="PATH", help="the file to write, ending in .digest")
    return command


def _exposure_command(command: argparse.ArgumentParser) -> argparse.ArgumentParser:
    add = command.add_argument
    add("survey", help="a file or a store with a row a consumer, and a column a food")
    add(
        "measurements",
        help="a table with the columns substance, food, concentration and, if known, "
        "detection_limit, detected and unit",
    )
    repeated = partial(add, action="append", default=[], metavar="NAME")
    add("--body-weight", metavar="NAME", help="without it, exposures are per person")
    add("--weight", metavar="NAME", help="a column of survey weights")
    add("--strata", metavar="NAME", help="a column of the survey's strata")
    add("--non-detects", choices=("zero", "half", "limit"), help="what replaces a non-detect")
    add(
        "--concentration",
        choices=("sampled", "mean"),
        default="sampled",
        help="one measurement of each food, for a day (default), or their mean, for a long time",
    )
    add("--q", type=_rates, default=[0.5, 0.95], metavar="Q,Q", help="quantiles; default: 0.5,0.95")
    repeated("--limit", metavar="SUBSTANCE=X", help="the share above X, and its foods; repeatable")
    repeated("--groupby", help="a result for each value of this key; repeat for several keys")
    add("--pairwise", action="store_true", help="compare groups; Holm's rule adjusts each question")
    add("--output-pairs", metavar="PATH", help="write the rows of --pairwise")
    add("--tuples", type=_number, metavar="N", help="how many exposures to draw")
    return command


def _add_row_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--where",
        action="append",
        default=[],
        metavar="CONDITION",
        help='keep the rows with, say, "day>=13" or "town in Lyon,Nice"; may be repeated',
    )
    add("--dim", metavar="NAME", help="the dimension of the rows")
    add("--nan-policy", default="raise", metavar="P", help="raise (default), or omit the rows")


def _add_run_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--cluster", metavar="NAME", help="a variable of ids; rows that share one may be dependent")
    add("--seed", type=int, metavar="S", help="replay a run")
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="a Dask scheduler, or its scheduler file; default: this machine's cores",
    )
