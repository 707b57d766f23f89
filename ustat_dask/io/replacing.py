"""A file or a folder appears whole or not at all, and an older one stays until then."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Gives a place to write to. What lies there at the end takes the place of `target`.

    It keeps the permissions of what it replaces, and any link to that stays a link.
    """
    target = Path(os.path.realpath(target))
    with tempfile.TemporaryDirectory(prefix=".ustat-unfinished-", dir=target.parent) as holder:
        new, old = Path(holder, "new"), Path(holder, "old")
        yield new
        if new.is_file():
            with new.open("r+b") as file:
                os.fsync(file.fileno())
        if target.exists():
            _take_permissions(new, target)
        if new.is_file():
            new.replace(target)
            return
        try:  # no system call replaces a folder that holds files
            if target.exists():
                os.rename(target, old)
            os.rename(new, target)
        finally:
            if old.exists() and not target.exists():
                os.rename(old, target)


def _take_permissions(new: Path, old: Path) -> None:
    before, written = old.stat(), new.stat()
    with suppress(AttributeError, OSError):  # Windows has no owners, and only root may give away
        os.chown(new, -1, before.st_gid)
        os.chown(new, before.st_uid, -1)
    with suppress(OSError):  # some file systems have no modes
        shutil.copystat(old, new)  # unlike copymode, with any access control list
        os.utime(new, ns=(written.st_atime_ns, written.st_mtime_ns))
        if new.stat().st_gid != before.st_gid:  # another group gets no more than anybody
            mode = stat.S_IMODE(before.st_mode)
            new.chmod(mode & ~stat.S_IRWXG | mode & (mode & stat.S_IRWXO) << 3)


def places_of(source: Path) -> Iterator[Path]:
    """Where a source's data lie: in itself, and wherever a link inside it leads."""
    waiting, seen = [source], set()
    while waiting:
        place = Path(os.path.realpath(waiting.pop()))
        if place not in seen:
            seen.add(place)
            yield place
            for folder, folders, files in os.walk(place):
                entries = (os.path.join(folder, name) for name in (*folders, *files))
                waiting += map(Path, filter(os.path.islink, entries))
