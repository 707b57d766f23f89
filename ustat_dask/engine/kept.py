"""Arrays that outlast the graph that made them: in memory, in temporary files, or on workers."""

import os
import shutil
import tempfile
import uuid
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import dask
from dask.task_spec import Task, TaskRef

from ..samples.rows import Rows
from .graph import Graph
from .message_bytes import pack, unpack

if TYPE_CHECKING:
    from distributed import Future

Stored: TypeAlias = Rows | str
"""The arrays, or the file that holds them."""
Kept: TypeAlias = "Stored | Future[Stored]"


class Folder:
    """Temporary files that last as long as anything refers to their folder."""

    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(None, "ustat-", dask.config.get("temporary_directory", None))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def load(self, path: str) -> Rows:
        return loaded(path)


def stored(rows: Rows, folder: str | None) -> Stored:
    if folder is None:
        return rows
    path = os.path.join(folder, f"{uuid.uuid4().hex}.message")
    with open(path, "wb") as file:
        pack(rows.arrays, file.write)
    return path


def loaded(kept: Stored) -> Rows:
    return Rows.of(unpack(memoryview(Path(kept).read_bytes()))) if isinstance(kept, str) else kept


def fetched(graph: Graph, kept: Kept) -> Task:
    """A node with the arrays."""
    if isinstance(kept, str | tuple | list):
        return Task(None, loaded, graph.constant("rows", kept))
    graph.tasks[kept.key] = kept
    return Task(None, loaded, TaskRef(kept.key))
