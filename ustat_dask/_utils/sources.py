"""The package's code as it was when this process imported it. The package imports this first."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

_ROOT = files(__name__.partition(".")[0])


def _modules(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, Traversable]]:
    """The modules that Python could import, and so no lock file or backup of an editor."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if not entry.name.removesuffix(".py").isidentifier() or entry.name == "__pycache__":
            continue
        if entry.name.endswith(".py"):
            yield prefix + entry.name, entry
        elif entry.is_dir():
            yield from _modules(entry, f"{prefix}{entry.name}/")


def _digest() -> str:
    """A clone on Windows has other line ends, but the same code."""
    digest = hashlib.sha256()
    for name, file in _modules(_ROOT):
        digest.update(b"%b\0%b\0" % (name.encode(), file.read_bytes().replace(b"\r\n", b"\n")))
    return digest.hexdigest()[:16]


def _writes() -> list[tuple[int, int, int]]:
    found = [file.stat() for _, file in _modules(_ROOT) if isinstance(file, Path)]
    return [(own.st_mtime_ns, own.st_ctime_ns, own.st_size) for own in found]


_WRITES = _writes()
DIGEST = _digest()


def untouched() -> bool:
    """False once a file has been written, since a module imported later may hold other code."""
    with suppress(OSError):
        return _writes() == _WRITES
    return False
