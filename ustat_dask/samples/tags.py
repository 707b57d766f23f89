"""Keys and ids of any type as 64-bit tags. Equal ids get equal tags, however they are stored."""

import numbers
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from .._utils.errors import BadValue
from .._utils.hashing import GOLDEN_STEP, factorized, hashed, mixed
from .._utils.jit import also_in_loops, compiled, read_only
from .values import EXACT, Piece, Plain, plain

ONE_ID = (
    "cluster takes one id a row. Of nested levels, such as patients in hospitals, pass the "
    "coarsest; of crossed ones, such as users and items, pass ustat_dask.crossed(users, items)"
)
_Given = TypeVar("_Given")
_Letters = int | np.integer | np.ndarray
_INTEGER, _UNSIGNED, _HUGE, _FRACTION, _TEXT, _DATE, _DURATION, _OWN_ROW = (
    np.uint64(kind << 56) for kind in range(8)
)
"""They keep ids of different kinds apart. An unsigned integer is one past the range of int64."""


@dataclass(frozen=True, eq=False)
class CrossedIds:
    """What `crossed` returns."""

    first: object
    second: object


def crossed(first: object, second: object) -> CrossedIds:
    """Two kinds of cluster that cut across each other, to pass as `cluster`.

    Rows that share either id may depend on each other, as the clicks of one user do, and those on
    one item.

    Parameters
    ----------
    first, second : array
        An id for each row, or a column's name beside `data`.

    Returns
    -------
    CrossedIds
        The pair. Nothing is read.

    Examples
    --------
    >>> rng, (user, item) = np.random.default_rng(0), np.indices((100, 20)).reshape(2, -1)
    >>> x = rng.normal(size=2000) + rng.normal(size=20)[item]
    >>> kinds = user, ud.crossed(user, item)
    >>> [round(ud.ustat("gini", x, cluster=own).standard_error, 2) for own in kinds]
    [0.02, 0.14]
    """
    if any(own is None or isinstance(own, bool | CrossedIds) for own in (first, second)):
        raise TypeError("crossed takes two columns, each with an id for every row")
    return CrossedIds(first, second)


def time_tags(times: np.ndarray) -> np.ndarray:
    """Tags in the order of some times. They are those of floats, so every unit gives the same."""
    times = times.reshape(len(times))
    if (kind := times.dtype.kind) in "mM":
        times = times.astype(np.result_type(times.dtype, f"{kind}8[s]"))
        times = (times - np.zeros(1, times.dtype)) / np.timedelta64(1, "s")
    bits = (times.astype(np.float64) + 0.0).view(np.int64)
    return (bits ^ ((bits >> 63) | np.int64(-(2**63)))).view(np.uint64)


def times_of(tags: np.ndarray) -> np.ndarray:
    """The floats that have these `time_tags`."""
    bits = tags.view(np.int64)
    return np.asarray(bits ^ ((~bits >> 63) | np.int64(-(2**63)))).view(np.float64)


def as_ids(given: _Given) -> _Given | pd.Series | np.ndarray:
    """Tuples as text, since a column of them would be taken for a matrix."""
    if isinstance(given, tuple | list) and any(getattr(own, "ndim", 0) for own in given[:1]):
        raise ValueError(f"cluster holds {len(given)} arrays, but {ONE_ID}")
    if isinstance(given, Mapping):
        raise ValueError(
            f"cluster names {len(given)} columns, but {ONE_ID}. Only if the columns make one id "
            "together, as a site and its own patient number do, join them into one, as in "
            "table.groupby(names).ngroup()"
        )
    if isinstance(given, CrossedIds):
        raise TypeError(
            "only a statistic with an estimate takes crossed clusters; pass one id a row"
        )
    if isinstance(given, list):
        if not any(isinstance(value, tuple) for value in given[:1]):
            return given
        column = pd.Series(given, dtype=object)
    elif isinstance(given, pd.Series | pd.Index | np.ndarray) and given.ndim == 1:
        if given.dtype != object or np.ma.isMaskedArray(given):
            return given
        column = (
            given if isinstance(given, pd.Series) else pd.Series(np.asarray(given), dtype=object)
        )
    else:
        return given
    if not isinstance(next((value for value in column if pd.isna(value) is not True), None), tuple):
        return given
    spelt = column.map(partial(_spelling, name="cluster"), na_action="ignore")
    return spelt if isinstance(given, pd.Series) else spelt.to_numpy(object)


def id_tags(piece: Piece, name: str) -> Plain:
    """The tags of some ids, and a mask of the missing ones, if any."""
    (tags,), missing = salted_tags(piece, name, [0])
    return tags, missing


def salted_tags(
    piece: Piece, name: str, salts: Sequence[int]
) -> tuple[list[np.ndarray], np.ndarray | None]:
    """The `id_tags` under each salt. Ids that share a tag under one salt differ under another."""
    if isinstance(piece, pd.DataFrame):
        piece = piece.iloc[:, 0]
    bits = list(map(np.uint64, salts))
    plain_type = isinstance(piece.dtype, np.dtype) and piece.dtype.kind not in "OT"
    if plain_type or piece.dtype.kind in "biufmM":
        values, missing = plain(piece, "class", name)
        return [_tags(values.reshape(len(values)), name, salt, missing) for salt in bits], missing
    if isinstance(piece, pd.Series) and has_arrow_categories(piece):
        codes, (each, _) = (
            piece.cat.codes.to_numpy(),
            salted_tags(piece.cat.categories.to_series(), name, salts),
        )
        return [
            np.append(own, np.uint64(0)).take(codes) for own in each
        ], codes < 0 if piece.hasnans else None
    if isinstance(piece, pd.Series) and _is_arrow_text(piece.dtype):
        texts = pa.chunked_array(pa.array(piece)).cast(pa.large_string())
        missing = np.asarray(texts.is_null()) if texts.null_count else None
        return [_arrow_tags(texts, _TEXT + salt) for salt in bits], missing
    if isinstance(piece, np.ndarray):
        objects = np.ma.getdata(piece).astype(object)
        objects[np.ma.getmaskarray(piece)] = None
        piece = objects.reshape(len(objects))
    try:
        codes, distinct = factorized(piece)
    except TypeError as error:
        raise TypeError(f"{name} holds values that cannot be ids: {error}") from None
    tags = [np.append(_object_tags(distinct, name, salt), np.uint64(0))[codes] for salt in bits]
    return tags, codes < 0 if (codes < 0).any() else None


def has_arrow_categories(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and _is_arrow_text(
        column.dtype.categories.dtype
    )


def _is_arrow_text(dtype: object) -> bool:
    if isinstance(dtype, pd.ArrowDtype):
        return dtype.pyarrow_dtype in (pa.string(), pa.large_string())
    return isinstance(dtype, pd.StringDtype) and dtype.storage.startswith("pyarrow")


def _arrow_tags(texts: pa.ChunkedArray, kind: np.uint64) -> np.ndarray:
    """Tags from Arrow's own buffers, in a tenth of the time of finding the distinct texts."""
    tags = [np.zeros(0, np.uint64)]
    for chunk in filter(len, texts.chunks):
        _, offsets, data = chunk.buffers()
        edges = np.frombuffer(offsets, np.int64)[chunk.offset : chunk.offset + len(chunk) + 1]
        letters = np.frombuffer(data or b"", np.uint8)
        tags.append(_hashed_utf8(read_only(edges), read_only(letters), kind))
    return np.concatenate(tags)


def _text_tags(texts: Sequence[str] | np.ndarray, kind: np.uint64) -> np.ndarray:
    encoded = [text.encode(errors="surrogatepass") for text in texts]
    return _arrow_tags(pa.chunked_array([pa.array(encoded, pa.large_binary())]), kind)


def own_tags(positions: np.ndarray, sample: int) -> np.ndarray:
    """A cluster for each row, for a sample without ids beside one with them."""
    return hashed(positions, _OWN_ROW + np.uint64(sample << 48))


def _object_tags(objects: np.ndarray, name: str, salt: np.uint64) -> np.ndarray:
    """Type by type, so that an id's tag does not depend on the others in its chunk."""
    if pd.api.types.infer_dtype(objects) == "string":
        return _text_tags(objects, _TEXT + salt)
    tags = np.empty(len(objects), np.uint64)
    kinds, types = pd.factorize(np.array([type(value) for value in objects], object))
    for kind in range(len(types)):
        own = objects[kinds == kind]
        try:
            tags[kinds == kind] = _tags(plain(own, "class", name)[0], name, salt)
        except TypeError:  # such as a tuple
            tags[kinds == kind] = _text_tags([_spelling(v, name) for v in own], _TEXT + salt)
    return tags


def _plain_object_tags(objects: np.ndarray, name: str, salt: np.uint64) -> np.ndarray:
    """The tags of long texts, or of integers that no one type of NumPy's holds."""
    if isinstance(objects[0], bytes):
        return _text_tags([own.decode("latin-1") for own in objects], _TEXT + salt)
    if isinstance(objects[0], str):
        return _text_tags(objects, _TEXT + salt)
    tags = _text_tags(list(map(hex, objects)), _HUGE + salt)
    for dtype in np.int64, np.uint64:
        fits = (objects >= np.iinfo(dtype).min) & (objects <= np.iinfo(dtype).max)
        tags[fits] = _tags(objects[fits].astype(dtype), name, salt)
    return tags


def _spelling(value: Hashable, name: str) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(_spelling(part, name) for part in value)},)"
    if isinstance(value, str | bytes):  # in quotes, unlike a number
        return repr(str.__str__(value) if isinstance(value, str) else bytes(value))
    if type(value).__repr__ is object.__repr__ and type(value).__str__ is object.__str__:
        raise TypeError(
            f"{name} holds objects of the class {type(value).__name__}, which differ from one "
            "process to the next; pass a number or a text that names each"
        )
    if isinstance(value, numbers.Real) and value % 1 == 0:  # type: ignore[operator]
        value = int(value)  # type: ignore[call-overload]
    return str(value)


def _tags(
    values: np.ndarray, name: str, salt: np.uint64, missing: np.ndarray | None = None
) -> np.ndarray:
    kind = values.dtype.kind
    if kind == "O":
        return _plain_object_tags(values, name, salt)
    if kind in "US":
        width = values.dtype.itemsize // (4 if kind == "U" else 1)
        letters = np.ascontiguousarray(values).view(np.uint32 if kind == "U" else np.uint8)
        return _hashed_text(read_only(letters.reshape(len(values), width)), _TEXT + salt)
    if kind in "mM":
        seconds, own = values.astype(f"{kind}8[s]"), (_DATE if kind == "M" else _DURATION) + salt
        rest = (values - seconds).astype("m8[ns]").view(np.uint64)
        return hashed(hashed(seconds.view(np.uint64), own) + rest, own)
    if kind in "biu":
        signed = values.astype(np.int64, copy=False)
        tags = hashed(signed.view(np.uint64), _INTEGER + salt)
        if kind == "u" and (wrapped := signed < 0).any():
            tags[wrapped] = hashed(values[wrapped], _UNSIGNED + salt)
        return tags
    if kind != "f":
        raise TypeError(f"{name} holds values of type {values.dtype}, which cannot be ids")
    floats = values.astype(np.float64)
    if missing is not None:
        floats[missing] = 0
    exact_up_to = min(2 ** (np.finfo(values.dtype).nmant + 1), EXACT)
    if len(floats) and np.abs(floats).max() > exact_up_to:
        raise BadValue(
            f"{name} holds ids past {exact_up_to:,} as {values.dtype}, which rounds different ids "
            "to one; read them as integers or as text"
        )
    fractions = hashed(floats.view(np.uint64), _FRACTION + salt)
    return np.where(floats % 1 == 0, _tags(floats.astype(np.int64), name, salt), fractions)


@also_in_loops
def _of_letter(letter: _Letters, place: _Letters, offset: np.uint64) -> np.uint64:
    """A text's tag is made of the sum of these."""
    return mixed(offset + np.uint64(letter) + np.uint64(place) * GOLDEN_STEP)  # type: ignore[arg-type]


@compiled
def _hashed_text(letters: np.ndarray, kind: np.uint64) -> np.ndarray:
    tags, offset = np.empty(len(letters), np.uint64), mixed(kind + GOLDEN_STEP)
    for i in range(len(letters)):
        tag, length = offset, letters.shape[1]
        while length and letters[i, length - 1] == 0:  # NumPy pads with zeros
            length -= 1
        for place in range(length):
            tag += _of_letter(letters[i, place], place, offset)
        tags[i] = mixed(tag)
    return tags


@_hashed_text.in_numpy(15)
def _(letters: np.ndarray, kind: np.uint64) -> np.ndarray:
    inside = np.logical_or.accumulate(letters[:, ::-1] > 0, axis=1)[:, ::-1]
    return _of_letters(letters[inside], np.append(0, inside.sum(axis=1).cumsum()), kind)


def _of_letters(letters: np.ndarray, edges: np.ndarray, kind: np.uint64) -> np.ndarray:
    offset = mixed(kind + GOLDEN_STEP)
    places = np.arange(len(letters)) - edges[:-1].repeat(np.diff(edges))
    sums = np.append(np.uint64(0), np.cumsum(_of_letter(letters, places, offset)))
    return mixed(offset + np.diff(sums[edges]))


@compiled
def _hashed_utf8(edges: np.ndarray, data: np.ndarray, kind: np.uint64) -> np.ndarray:
    tags, offset = np.empty(len(edges) - 1, np.uint64), mixed(kind + GOLDEN_STEP)
    for i in range(len(tags)):
        tag, at, place = offset, edges[i], 0
        while at < edges[i + 1]:
            letter = np.int64(data[at])
            following = (letter >= 0xC0) + (letter >= 0xE0) + (letter >= 0xF0)
            if following:
                letter &= 0x3F >> following
            for byte in range(at + 1, at + 1 + following):
                letter = letter << 6 | data[byte] & 0x3F
            tag += _of_letter(letter, place, offset)
            at, place = at + 1 + following, place + 1
        tags[i] = mixed(tag)
    return tags


@_hashed_utf8.in_numpy(25, lambda edges, *rest: len(edges) + edges[-1] - edges[0])
def _(edges: np.ndarray, data: np.ndarray, kind: np.uint64) -> np.ndarray:
    data = data[edges[0] : edges[-1]]
    text = data.tobytes().decode(errors="surrogatepass")
    letters = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    begun = np.append(0, np.cumsum(data & 0xC0 != 0x80))
    return _of_letters(letters, begun[edges - edges[0]], kind)
