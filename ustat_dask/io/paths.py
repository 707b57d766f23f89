"""Whether a path names a file of a table, or a store."""

import os
from pathlib import Path

from . import stores

PARQUET = ".parquet", ".parq", ".pq"


def is_file(path: object) -> bool:
    """True for a local file other than a zipped store, and for a folder of Parquet files."""
    if not isinstance(path, str | os.PathLike):
        return False
    place = Path(os.path.abspath(os.path.expanduser(path)))
    if not os.path.isdir(place):
        return os.path.isfile(place) and stores.zipped_root(str(place)) is None
    if stores.is_store(str(place)):
        return False
    if place.suffix.lower() in PARQUET:
        return True
    # Without the suffix, it must hold parts and partitions alone: it could be any folder.
    entries = [entry for entry in place.iterdir() if not entry.name.startswith(("_", "."))]
    parts = [entry.suffix.lower() in PARQUET or "=" in entry.name for entry in entries]
    return bool(parts) and all(parts)
