"""Putting a store in place only once it is whole."""

import ctypes
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from ..stores import is_store

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def replacing(name: str, overwrite: bool) -> Iterator[str]:
    """A path to write at, which becomes `name` if the block ends well."""
    if "://" in name:
        raise ValueError("a store is written to a local folder; copy it to a server afterwards")
    target = os.path.realpath(os.path.expanduser(name))
    _check_free(target, name, overwrite)
    parent = os.path.dirname(target)
    if not os.path.isdir(parent):
        raise ValueError(f"there is no folder {parent!r} to write {name!r} in")
    with tempfile.TemporaryDirectory(prefix=".ustat-unfinished-", dir=parent) as holder:
        new = os.path.join(holder, "new")
        yield new
        _check_free(target, name, overwrite)
        if not os.path.exists(target):
            os.rename(new, target)
        elif not _exchanged(new, target):
            old = os.path.join(holder, "old")
            try:
                os.rename(target, old)
                os.rename(new, target)
            finally:
                if not os.path.exists(target):
                    os.rename(old, target)


def _check_free(target: str, name: str, overwrite: bool) -> None:
    if not os.path.exists(target):
        return
    if not (is_store(target) or (os.path.isdir(target) and not os.listdir(target))):
        raise ValueError(f"{name!r} exists and is not a Zarr store, so it is never replaced")
    if not overwrite:
        raise ValueError(f"{name!r} exists; --overwrite replaces it")


def _exchanged(one: str, other: str) -> bool:
    """Swap two folders in one step, where the system can."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    paths = os.fsencode(one), os.fsencode(other)
    return bool(swap) and swap(_AT_FDCWD, paths[0], _AT_FDCWD, paths[1], _RENAME_EXCHANGE) == 0  # type: ignore[misc]
