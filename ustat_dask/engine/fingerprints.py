"""Noticing that lazy input comes out differently in two reads.

Every task that reads a chunk reports its fingerprint beside its result, and the caller compares
that with the first. So the check costs no pass of its own.
"""

import json
import math
import os
import uuid
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakSet, WeakValueDictionary

import numpy as np
import pandas as pd

from .._utils.errors import InputChanged
from .._utils.hashing import factorized
from .._utils.jit import read_only, vectorised
from ..samples.lazy_work import PERSIST, LazyWork
from ..samples.tags import has_arrow_categories, id_tags
from ..samples.values import Piece
from .schedulers import current_worker

if TYPE_CHECKING:
    from distributed import Client

_TOPIC = "ustat-fingerprints"
_LANES = 1021
"""Words are summed in so many lanes, which is far quicker than a CRC and sees their order."""
_ROUNDING = {4: 1e-5, 8: 1e-10}
"""By the bytes of a float: its arithmetic may round differently on other threads or processors."""


class Fingerprint(NamedTuple):
    checksum: int
    """Of the shape, and of all that is not a float."""
    sums: Sequence[tuple[float, float]]
    """Weighted sums of floats, each with the amount by which rounding could move it."""

    def matches(self, other: "Fingerprint") -> bool:
        gaps = (
            abs(mine - theirs) - room for (mine, room), (theirs, _) in zip(self.sums, other.sums)
        )
        return self.checksum == other.checksum and not any(gap > 0 for gap in gaps)


Read = tuple[int, tuple[int, ...], Fingerprint]
"""A field's number in its graph, the position of one of its chunks, and what that held."""


def fingerprint(chunk: Piece, is_stored: bool = False) -> Fingerprint:
    """A chunk that `is_stored` has been through no arithmetic, so its bits must hold."""
    checksum, sums = zlib.crc32(str(chunk.shape).encode()), []
    for values in _arrays(chunk):
        if values.dtype.kind == "f" and values.itemsize in _ROUNDING and not is_stored:
            flat = read_only(values.astype(f"f{values.itemsize}", copy=False)).reshape(-1)
            weighted, squares, gaps = _weighted_sums(flat)
            norm, share = math.sqrt(squares), _ROUNDING[values.itemsize]
            sums += [(weighted, share * norm), (norm, share * norm), (gaps, 0.5)]
        else:
            stored = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
            whole = len(stored) - len(stored) % (8 * _LANES)
            lanes = stored[:whole].view(np.uint64).reshape(-1, _LANES).sum(axis=0)
            checksum = zlib.crc32(stored[whole:].data, zlib.crc32(lanes.data, checksum))
    return Fingerprint(checksum, sums)


def _arrays(chunk: Piece) -> list[np.ndarray]:
    """Arrays of fixed-size values that are equal whenever the chunks are."""
    if isinstance(chunk, pd.DataFrame):
        if chunk.dtypes.nunique() == 1 and isinstance(chunk.dtypes.iloc[0], np.dtype):
            return _arrays(chunk.to_numpy().T)
        return [array for _, column in chunk.items() for array in _arrays(column)]
    if isinstance(chunk, np.ma.MaskedArray):
        return [np.ma.getmaskarray(chunk), *_arrays(chunk.filled(np.zeros(1, chunk.dtype)[0]))]
    if isinstance(chunk.dtype, np.dtype) and chunk.dtype.kind not in "OT":
        return [np.asarray(chunk)]
    if isinstance(chunk, pd.Series) and has_arrow_categories(chunk):
        return [id_tags(chunk, "")[0]]
    if chunk.dtype.kind == "f":
        return [chunk.to_numpy(chunk.dtype.numpy_dtype, na_value=np.nan)]  # type: ignore[union-attr]
    values = chunk if isinstance(chunk, pd.Series) else np.asarray(chunk, object).ravel()
    try:
        codes, distinct = factorized(values)
    except TypeError:  # unhashable objects, which no kernel takes
        return []
    return [codes, np.frombuffer("\0".join(map(str, distinct)).encode(errors="replace"), np.uint8)]


@vectorised
def _weighted_sums(values: np.ndarray) -> tuple[float, float, float]:
    """Sums of the finite values, their squares and the others, with weights by position."""
    weighted = squares = gaps = 0.0
    for i in range(len(values)):
        weight = np.float64(np.int32(np.int32(i) * np.int32(-1640531535)) >> np.int32(16)) + 0.5
        finite = abs(values[i]) < np.inf
        value = np.float64(values[i] if finite else 0.0)
        weighted += weight * value
        squares += value * value
        gaps += 0.0 if finite else weight
    return weighted / 2**15, squares, gaps


@_weighted_sums.in_numpy(8)
def _(values: np.ndarray) -> tuple[float, float, float]:
    weights = (np.arange(len(values), dtype=np.int32) * np.int32(-1640531535) >> 16) + 0.5
    finite = np.isfinite(values)
    values = np.where(finite, values, 0).astype(float, copy=False)
    weighted, squares = (float(np.einsum("i,i", own, values)) for own in (weights, values))
    return weighted / 2**15, squares, float(weights[~finite].sum())


class Checksums:
    """Receives the fingerprints of one graph's reads, and compares them."""

    def __init__(self) -> None:
        self.token = uuid.uuid4().hex
        self.fields: list[tuple[LazyWork, str, str]] = []
        """By number: a field's work, its token and its name."""
        self.reads: list[Read] = []
        _by_token[self.token] = self

    def listen(self, client: "Client") -> None:
        if client not in _listening:
            client.subscribe_topic(_TOPIC, _on_event)
            _listening.add(client)

    def collect(self, folder: str) -> None:
        for path in Path(folder).glob("*.reads"):
            self.reads += _decoded(path.read_text())

    def check(self) -> None:
        while self.reads:
            number, position, found = self.reads.pop()
            work, token, name = self.fields[number]
            if not work.seen.setdefault((token, position), found).matches(found):
                raise InputChanged(
                    f"{name} changed during the run: its chunk {position[0]} came out differently "
                    f"in two reads. Seed whatever is random in it, or {PERSIST}"
                )


_by_token: WeakValueDictionary[str, Checksums] = WeakValueDictionary()
_listening: WeakSet["Client"] = WeakSet()


def report(token: str, folder: str | None, reads: list[Read]) -> None:
    """Send a task's reads to the checksums. Dask delivers events before their tasks' results."""
    if folder is not None:  # a local scheduler's processes share nothing else
        Path(folder, f"{os.urandom(16).hex()}.reads").write_text(json.dumps(reads))
    elif (checksums := _by_token.get(token)) is not None:
        checksums.reads.extend(reads)
    elif (worker := current_worker()) is not None:
        worker.log_event(_TOPIC, [token, json.dumps(reads)])


def _on_event(event: tuple[float, Sequence[str]]) -> None:
    _, (token, reads) = event
    if (checksums := _by_token.get(token)) is not None:
        checksums.reads.extend(_decoded(reads))


def _decoded(text: str) -> list[Read]:
    return [(number, tuple(at), Fingerprint(*found)) for number, at, found in json.loads(text)]
