"""The `ustat` command: its flags, and how it reports errors. It imports the rest on demand."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from . import __version__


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
    run = commands.add_parser("run", help="compute a statistic on Zarr stores", allow_abbrev=False)
    add = run.add_argument
    add(
        "statistic",
        help="variance, gini, distance, scatter, triplet, kendall, auc, vus, energy, mmd, "
        "kendall_tau (values: x, y) or concordance (values: time, risk and maybe event)",
    )
    add("sources", nargs="+", metavar="source", help="a Zarr store's path or URL: one per sample")
    add("--value", action="append", metavar="NAME", help="a variable; repeat it for several fields")
    add("--by", metavar="NAME", help="split one source into samples by this variable")
    add("--labels", metavar="A,B", help="the labels of --by in order, negative or lowest first")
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


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(_joined_labels(sys.argv[1:] if argv is None else argv))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _one_line("warning", message)
            if arguments.command == "demo":
                from . import demo

                demo.main()
            else:
                from . import cli_run

                print(cli_run.run(arguments))
    except (ValueError, TypeError, OSError, ImportError) as error:
        _one_line("error", error)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
