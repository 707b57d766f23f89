"""The `ustat` command: what each word runs, and how errors are reported."""

import atexit
import gc
import io
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from .._utils.errors import InputError, Option
from .syntax import parser

_FAILED = 3
_OBJECTS_BETWEEN_SEARCHES = 500_000
_PATHS = {"source", "sources", "second", "survey", "measurements", "table", "store"}
_PATHS |= {"output", "output_pairs", "scheduler"}
_FLAGS = {
    "adjust": "--adjust",
    "average": "--average",
    "baseline": "--baseline",
    "between": "--between",
    "cluster": "--cluster",
    "decimal": "--decimal",
    "design": "--design",
    "dim": "--dim",
    "encoding": "--encoding",
    "far": "--far",
    "fpr": "--fpr",
    "filters": "--where",
    "gain": "--gain",
    "groupby": "--groupby",
    "horizon": "--horizon",
    "horizons": "--horizon",
    "kernel": "--kernel",
    "labels": "--labels",
    "level": "--level",
    "max_fpr": "--max-fpr",
    "method": "--method",
    "metric": "--metric",
    "metrics": "--metrics",
    "models": "--score",
    "n_tuples": "--tuples",
    "na_values": "--na-value",
    "nan_policy": "--nan-policy",
    "non_detects": "--non-detects",
    "per": "--per",
    "preserve_dims": "--preserve",
    "q": "--q",
    "recall": "--recall",
    "rng": "--seed",
    "sample_size": "--sample-size",
    "serial": "--serial",
    "sheet": "--sheet",
    "strata": "--strata",
    "threshold": "--threshold",
    "tolerance": "--tolerance",
    "tpr": "--tpr",
    "weighting": "--weighting",
    "within": "--within",
}
"""By the name of the argument in Python."""


def _as_flag(option: Option) -> str:
    if option == Option("cluster", False):
        return "--fixed"
    if option.name not in _FLAGS:
        return str(option)
    return _FLAGS[option.name] if option.value is None else f"{_FLAGS[option.name]} {option.value}"


def _one_line(kind: str, message: object) -> None:
    print(f"ustat: {kind}: {' '.join(str(message).split())}", file=sys.stderr)


def _said(text: str, failure: str) -> int:
    print(text, flush=True)
    if failure:
        _one_line("failed", failure)
    return _FAILED if failure else 0


def _joined_labels(words: Sequence[str]) -> list[str]:
    """argparse would take the -1,1 of `--labels -1,1` for a flag."""
    joined: list[str] = []
    for word in words:
        is_value = joined[-1:] in (["--labels"], ["--na-value"], ["--fail-below"], ["--threshold"])
        joined.append(f"{joined.pop()}={word}" if is_value else word)
    return joined


def _as_typed(value: object) -> object:
    """An ASCII locale leaves the bytes of an accent undecoded. Only a path needs them so."""
    if isinstance(value, list):
        return list(map(_as_typed, value))
    with suppress(UnicodeError):
        if isinstance(value, str):
            return value.encode(errors="surrogateescape").decode()
    return value


@contextmanager
def _ending_tidily() -> Iterator[None]:
    """A batch system's SIGTERM, or a closed terminal's SIGHUP, would leave temporary files."""
    before = {}
    if threading.current_thread() is threading.main_thread():
        for name in {"SIGTERM", "SIGHUP"}.intersection(dir(signal)):
            number = getattr(signal, name)
            if signal.getsignal(number) != signal.SIG_IGN:  # as it is under nohup
                before[number] = signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # a process of its own, whose time would go to searching modules for garbage
        gc.set_threshold(_OBJECTS_BETWEEN_SEARCHES)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # as Python does for standard error
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parser().parse_args(_joined_labels(sys.argv[1:] if argv is None else argv))
    for name in vars(arguments).keys() - _PATHS:
        setattr(arguments, name, _as_typed(getattr(arguments, name)))
    try:
        with warnings.catch_warnings(), _ending_tidily():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _one_line("warning", message)
            if arguments.command == "demo":
                from . import demo, run

                demo.main(lambda words: run.run(parser().parse_args(words))[0])
            elif arguments.command == "warm":
                from . import warm

                print(warm.warm(arguments))
            elif arguments.command == "convert":
                from . import convert

                print(convert.convert(arguments))
            elif arguments.command == "drift":
                from . import drift

                return _said(*drift.drift(arguments))
            elif arguments.command == "digest":
                from . import digest

                print(digest.digest(arguments))
            elif arguments.command == "exposure":
                from . import exposure

                print(exposure.exposure(arguments))
            else:
                from . import run

                return _said(*run.run(arguments))
    except InputError as error:
        _one_line("error", error.worded(_as_flag))
        return 1
    except (ValueError, TypeError, OSError, ImportError) as error:
        _one_line("error", error)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
