"""The svmlight format, parsed by scikit-learn a run of lines at a time, and made dense."""

import io
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ..._memory import MIB
from .heading import text_lines
from .table import Batches, Table, Texts

_TEXT_BYTES = 4 * MIB
_DENSE_BYTES = 16 * MIB
_MAX_FEATURES = MIB // 8


def begins_as_svmlight(path: str, name: str) -> bool:
    line = _first_row(path, name)
    try:
        return ":" in line and _parsed([line]) is not None
    except (ValueError, OverflowError):
        return False


class Svmlight(Table):
    def __init__(self, path: str, name: str) -> None:
        super().__init__(path, name)
        self.columns = ["X", "label"] + ["qid"] * ("qid:" in _first_row(path, name))

    def batches(self, columns: Sequence[str], texts: Texts) -> Batches:
        first, stop = self._features if "X" in columns else (0, 1)
        step = _DENSE_BYTES // (8 * (stop - first))
        for sparse, labels, queries in self._runs():
            sparse.resize(len(labels), max(stop, sparse.shape[1]))
            whole = (labels == np.rint(labels)).all() and (abs(labels) < 2**53).all()
            for start in range(0, len(labels), step):
                rows = slice(start, start + step)
                dense = pa.array(sparse[rows, first:stop].toarray().ravel())
                batch = {
                    "X": pa.FixedSizeListArray.from_arrays(dense, stop - first),
                    "label": pa.array(labels[rows].astype(np.int64 if whole else float)),
                    "qid": pa.array(queries[rows]),
                }
                yield {column: batch[column] for column in columns}

    @cached_property
    def _features(self) -> tuple[int, int]:
        """The range of their numbers, which start at 1 unless a 0 occurs. It takes a pass."""
        first, stop = 1, 0
        for sparse, _, _ in self._runs():
            first = min(first, sparse.indices.min(initial=1))
            stop = max(stop, sparse.indices.max(initial=first) + 1)
        if stop - first > _MAX_FEATURES:
            raise ValueError(
                f"{self.name!r} has {stop - first:,} features; the limit is {_MAX_FEATURES:,}"
            )
        return int(first), int(max(stop, first + 1))

    def _runs(self) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
        lines, size, start = [], 0, 1
        for line in text_lines(self.path, self.name):
            lines.append(line)
            size += len(line)
            if size >= _TEXT_BYTES:
                yield self._checked(lines, start)
                lines, size, start = [], 0, start + len(lines)
        yield self._checked(lines, start)

    def _checked(self, lines: list[str], start: int) -> tuple[Any, np.ndarray, np.ndarray]:
        try:
            sparse, labels, queries = _parsed(lines)
            if len(queries) != len(labels) * ("qid" in self.columns):
                raise ValueError("some rows have a qid and some have none")
            return sparse, labels, queries
        except (ValueError, OverflowError) as error:
            if len(lines) == 1:
                raise ValueError(
                    f"{self.name!r}, line {start:,} is not svmlight: {error}"
                ) from None
            reason = str(error)
        # scikit-learn names no line, so the halves are tried.
        half = len(lines) // 2
        self._checked(lines[:half], start)
        self._checked(lines[half:], start + half)
        raise ValueError(f"{self.name!r} is not svmlight: {reason}")


def _first_row(path: str, name: str) -> str:
    with closing(text_lines(path, name)) as lines:
        return next(filter(None, (line.partition("#")[0].strip() for line in lines)), "")


def _parsed(lines: list[str]) -> tuple[Any, np.ndarray, np.ndarray]:
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(io.BytesIO("".join(lines).encode()), zero_based=True, query_id=True)
