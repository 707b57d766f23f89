"""A file or a folder appears whole or not at all, and an older one stays until then."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Gives a place to write to. What lies there at the end takes the place of `target`."""
    with tempfile.TemporaryDirectory(prefix=".ustat-unfinished-", dir=target.parent) as holder:
        new, old = Path(holder, "new"), Path(holder, "old")
        yield new
        if new.is_file():
            with new.open("r+b") as file:
                os.fsync(file.fileno())
            new.replace(target)
            return
        try:  # no system call replaces a folder that holds files
            if target.exists():
                os.rename(target, old)
            os.rename(new, target)
        finally:
            if old.exists() and not target.exists():
                os.rename(old, target)
