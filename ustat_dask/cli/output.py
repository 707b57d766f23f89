"""`--output` and `--output-pairs`: where a report may go, and what each file holds."""

import glob
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from ..io.replacing import places_of
from ..io.reports import check_report_path, write_report
from .report import Report


def check_paths(arguments: Namespace) -> None:
    paths = {"--output": arguments.output, "--output-pairs": arguments.output_pairs}
    paths = {flag: path for flag, path in paths.items() if path is not None}
    for flag, path in paths.items():
        check_sources(flag, path, arguments.sources)
        check_report_path(path)
    if len(paths) > 1 and _overlap(*map(_resolved, paths.values())):
        raise ValueError("--output and --output-pairs need a path each")


def check_sources(flag: str, path: str, sources: Sequence[str]) -> None:
    """A report must not replace a source, nor become a part of it."""
    for source in sources:
        local = source.rpartition("::")[2] if "://" in source else source  # a chain's last link
        if "://" in local.removeprefix("file://"):
            continue
        target, pattern = _resolved(path), _resolved(local)
        places = [
            own
            for match in (str(pattern), *glob.glob(str(pattern), recursive=True))
            for own in places_of(Path(match))
        ]
        if target.match(str(pattern)) or any(_overlap(target, own) for own in places):
            raise ValueError(f"{flag} {path} would change the source {local}; name another")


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
