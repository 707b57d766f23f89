"""The parsed copy of a text table. A statistic takes several passes, and parsing is slow."""

import os
import shutil
import sys
import tempfile
import threading
import weakref
from collections.abc import Hashable, Sequence
from contextlib import suppress

import dask
import dask.array as da
import xarray as xr

from .._utils.errors import needing_room
from . import chunks, stores
from .tables.table import Table
from .tables.writing import write_table

LINGERS = 300.0
"""The seconds for which the copy that was last asked for stays, even if nothing uses it."""


class Folder:
    """A temporary folder, which goes with this object, or with the process that made it."""

    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(prefix=chunks.TEMPORARY, dir=parent_folder())
        self.remove = weakref.finalize(self, _remove, self.path, os.getpid())

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tuple, ()  # a worker has no say in how long it stays


def parent_folder() -> str:
    return os.path.abspath(dask.config.get("temporary_directory", None) or tempfile.gettempdir())


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        shutil.rmtree(folder, ignore_errors=True)


class Copy(Folder):
    """Some columns of a table, as a store. It stays as long as a lazy array reads it."""

    downloads: Folder | None = None
    """Where the files lie, if they came from a server."""

    def __init__(self, table: Table, columns: Sequence[str], numeric: Sequence[str]) -> None:
        self.columns, self.numeric, table.quantities = set(columns), set(numeric), numeric
        with needing_room(
            f"parsing {table.name!r}", repr(parent_folder()), "Dask's temporary_directory"
        ):
            super().__init__()
            try:
                self._group = write_table(table, columns, os.path.join(self.path, "table.zarr"))
            except BaseException:
                self.remove()
                raise
        self.notes = dict(table.notes)

    def serves(self, columns: Sequence[str], numeric: Sequence[str]) -> bool:
        """A column that was read as a quantity has not been checked for its spellings as a key."""
        return self.columns >= set(columns) and not self.numeric & (set(columns) - set(numeric))

    def dataset(self, columns: Sequence[str]) -> xr.Dataset:
        dataset = stores.dataset_of(self._group, self.path)[list(columns)]
        for reader in chunks.readers_in(dataset.__dask_graph__() or {}):
            reader.owner = self
        return dataset


_copies: "weakref.WeakValueDictionary[Hashable, Copy]" = weakref.WeakValueDictionary()
_last: list[threading.Timer] = []


def found(key: Hashable) -> Copy | None:
    """The copy of the files that had this key, if it is still there."""
    copy = _copies.get(key)
    return copy if copy is not None and os.path.isdir(copy.path) else None


def keep(key: Hashable, copy: Copy) -> None:
    """Hold a copy for the next call, in place of the one before."""
    release()
    _copies[key] = copy
    timer = threading.Timer(LINGERS, lambda _: release(), [copy])
    timer.daemon = True
    _last.append(timer)
    timer.start()


def release() -> None:
    while _last:
        timer = _last.pop()
        timer.cancel()
        timer.args = [None]


def for_the_workers(dataset: xr.Dataset, folder: str) -> xr.Dataset:
    """The dataset, with its chunks handed to the workers of any cluster that cannot see them."""
    client = None
    if "distributed" in sys.modules:
        with suppress(ValueError):
            client = sys.modules["distributed"].default_client()
    if client is None or all(client.run(os.path.isdir, folder).values()):
        return dataset
    sent = dataset.copy()
    for variable in sent.variables.values():
        if isinstance(data := variable.data, da.Array):
            held = (
                (client.scatter(block.compute(scheduler="sync"), hash=False), block)
                for block in data.blocks
            )
            variable.data = da.concatenate(
                [da.from_delayed(own, like.shape, like.dtype) for own, like in held]
            )
    return sent
