"""`--output` and `--output-pairs`: where a report may go, and what each file holds."""

from argparse import Namespace
from pathlib import Path

from ..io.replacing import places_of
from ..io.reports import check_report_path, write_report
from .report import Report


def check_paths(arguments: Namespace) -> None:
    paths = {"--output": arguments.output, "--output-pairs": arguments.output_pairs}
    paths = {flag: path for flag, path in paths.items() if path is not None}
    for flag, path in paths.items():
        for source in arguments.sources:
            local = source.rpartition("::")[2] if "://" in source else source  # a chain's last link
            if "://" not in local.removeprefix("file://") and any(
                _overlap(_resolved(path), place) for place in places_of(_resolved(local))
            ):
                raise ValueError(f"{flag} {path} would change the source {local}; name another")
        check_report_path(path)
    if len(paths) > 1 and _overlap(*map(_resolved, paths.values())):
        raise ValueError("--output and --output-pairs need a path each")


def write(report: Report, arguments: Namespace) -> None:
    if arguments.output is None and arguments.output_pairs is None:
        return
    dataset = report.dataset()
    described = dataset.attrs | report.origin
    if arguments.output is not None:
        facts = report.all_facts() if _is_json(arguments.output) else described
        write_report(arguments.output, report.frame(), dataset, facts)
    if arguments.output_pairs is not None and (comparisons := report.comparisons):
        facts = described | comparisons.facts(with_pairs=False)
        write_report(arguments.output_pairs, comparisons.pairs, None, facts)


def _is_json(path: str) -> bool:
    return Path(path).suffix.lower() == ".json"


def _resolved(path: str) -> Path:
    return Path(path.removeprefix("file://")).expanduser().resolve()


def _overlap(first: Path, second: Path) -> bool:
    """True if they are one place, or if either lies inside the other."""
    return _holds(first, second) or _holds(second, first)


def _holds(outer: Path, inner: Path) -> bool:
    # Two spellings are one place where a file system ignores case.
    return any(
        own == outer or (own.exists() and outer.exists() and own.samefile(outer))
        for own in (inner, *inner.parents)
    )
