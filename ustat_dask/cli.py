"""The `ustat` command: its flags, and how it reports errors. It imports the rest on demand."""

import argparse
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from . import __version__

_FORMATS = "CSV, TSV, Parquet, svmlight or NetCDF"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ustat: error: {message} (see {self.prog} --help)\n")


def _number(text: str) -> int | float:
    try:
        return int(text)
    except ValueError:
        return float(text)


_number.__name__ = "number"  # argparse names the type in its message


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ustat", description="U-statistics with error bars, out of core.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="estimate a known value from a small store made on the spot")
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
        help="variance, gini, distance, scatter, triplet, kendall, auc, vus, energy, mmd, "
        "kendall_tau (values: x, y) or concordance (values: time, risk and maybe event)",
    )
    sources = f"one per sample: a Zarr store's path or URL, or a file ({_FORMATS})"
    add("sources", nargs="+", metavar="source", help=sources)
    add("--value", action="append", metavar="NAME", help="a column or variable; repeat for several")
    add("--by", metavar="NAME", help="split one source into samples by this variable")
    add("--labels", metavar="A,B", help="the labels of --by to use, negative or lowest first")
    add("--baseline", metavar="NAME", help="a second score: print the paired difference")
    add("--weight", metavar="NAME", help="a variable of sampling weights")
    add("--dim", metavar="NAME", help="the dimension of the rows")
    add(
        "--design",
        default="auto",
        metavar="D",
        help="auto (default), complete, replacement, without_replacement, bernoulli, subsample "
        "or balanced",
    )
    add("--tuples", type=_number, metavar="N", help="how many tuples; beside --tolerance, a cap")
    add("--tolerance", type=float, metavar="T", help="the Monte Carlo error to reach")
    add("--seed", type=int, metavar="S", help="replay a run")
    add("--nan-policy", default="raise", metavar="P", help="raise (default), or omit the rows")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler; default: this machine's cores")
    add("--plan", action="store_true", help="print the plan and stop")
    add("--json", action="store_true", help="print JSON")
    return parser


def _one_line(kind: str, message: Any) -> None:
    print(f"ustat: {kind}: {' '.join(str(message).split())}", file=sys.stderr)


def _joined_labels(words: Sequence[str]) -> list[str]:
    """argparse would take the -1,1 of `--labels -1,1` for a flag."""
    joined: list[str] = []
    for word in words:
        joined.append(f"{joined.pop()}={word}" if joined[-1:] == ["--labels"] else word)
    return joined


@contextmanager
def _ending_tidily() -> Iterator[None]:
    """A batch system ends a job with SIGTERM, which would leave temporary files behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(_joined_labels(sys.argv[1:] if argv is None else argv))
    try:
        with warnings.catch_warnings(), _ending_tidily():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _one_line("warning", message)
            if arguments.command == "demo":
                from . import demo

                demo.main()
            elif arguments.command == "convert":
                from . import cli_convert

                print(cli_convert.convert(arguments))
            else:
                from . import cli_run

                print(cli_run.run(arguments))
    except (ValueError, TypeError, OSError, ImportError) as error:
        _one_line("error", error)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
