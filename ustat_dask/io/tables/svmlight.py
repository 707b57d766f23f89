"""The svmlight format, parsed by scikit-learn a run of lines at a time, and made dense."""

import io
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from ..._utils.errors import PastLimit
from ..._utils.memory import MIB
from .column_types import EXACT
from .table import Batches, Table, Texts
from .text import TextFile

_TEXT_BYTES, _DENSE_BYTES = 4 * MIB, 16 * MIB
_MAX_FEATURES = MIB // 8

Run = tuple[csr_matrix, np.ndarray, np.ndarray]
"""Features, labels and queries."""


def begins_as_svmlight(file: TextFile) -> bool:
    line = _first_row(file)
    try:
        return ":" in line and _parsed([line]) is not None
    except (ValueError, OverflowError):
        return False


class Svmlight(Table):
    def __init__(self, file: TextFile) -> None:
        if file.spelling.decimal == ",":
            raise ValueError(f"{file.name!r} is svmlight, which has no decimal commas")
        super().__init__(file.name, ["X", "label", "qid"][: 3 if "qid:" in _first_row(file) else 2])
        self.file = file

    def batches(self, columns: Sequence[str], texts: Texts) -> Batches:
        first, stop = 1, 0  # features are numbered from 1, unless a 0 occurs
        for sparse, _, _ in self._runs() if "X" in columns else ():
            first = int(sparse.indices.min(initial=first))
            stop = max(stop, int(sparse.indices.max(initial=0)) + 1)
        if (width := max(stop - first, 1)) > _MAX_FEATURES:
            raise PastLimit(f"{self.name!r} has {width:,} features; the limit is {_MAX_FEATURES:,}")
        step = _DENSE_BYTES // (8 * width)
        for sparse, labels, queries in self._runs():
            sparse.resize(len(labels), first + width)
            whole = (labels == np.rint(labels)).all() and (abs(labels) < EXACT).all()
            for rows in (slice(start, start + step) for start in range(0, len(labels), step)):
                dense = pa.array(sparse[rows, first:].toarray().ravel())
                batch = {
                    "X": pa.FixedSizeListArray.from_arrays(dense, width),
                    "label": pa.array(labels[rows].astype(np.int64 if whole else float)),
                    "qid": pa.array(queries[rows]),
                }
                yield {column: batch[column] for column in columns}

    def _runs(self) -> Iterator[Run]:
        lines, size, start = [], 0, 1
        for line in self.file.lines():
            lines.append(line)
            size += len(line)
            if size >= _TEXT_BYTES:
                yield self._checked(lines, start)
                lines, size, start = [], 0, start + len(lines)
        yield self._checked(lines, start)

    def _checked(self, lines: list[str], start: int) -> Run:
        try:
            sparse, labels, queries = _parsed(lines)
            if len(queries) != (len(labels) if "qid" in self.columns else 0):
                raise ValueError("some rows have a qid and some have none")
            return sparse, labels, queries
        except (ValueError, OverflowError) as error:
            reason = str(error)
        if half := len(lines) // 2:  # scikit-learn names no line, so the halves are tried
            self._checked(lines[:half], start)
            self._checked(lines[half:], start + half)
        raise ValueError(f"{self.name!r}, line {start:,} is not svmlight: {reason}")


def _first_row(file: TextFile) -> str:
    return next(filter(None, (line.partition("#")[0].strip() for line in file.lines())), "")


def _parsed(lines: list[str]) -> Run:
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(io.BytesIO("".join(lines).encode()), zero_based=True, query_id=True)
