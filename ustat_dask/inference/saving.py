"""Models, checkpoints and digests on disk: a NumPy .npz file with a JSON header, never a pickle."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from ..io.replacing import replacing
from .result import Result

FORMAT_VERSION = 1
_HEADER = "ustat_dask"
_OPTIONAL = (
    *("_skew", "_adjusted_freedom", "_trials", "_units", "counts", "_doubts", "_paired"),
    *("_covariance", "_group_dim", "_group_correlation", "_inflation", "_null_error"),
)
"""Fields of a Result that the header lists beside the content. The first files of this format
lack them, and their reader passes over them."""

PathLike = str | os.PathLike[str]


def write(path: PathLike, kind: str, content: dict[str, object]) -> None:
    """The file appears whole or not at all, and an older one stays until then."""
    arrays: dict[str, Any] = {}
    optional: list[Any] = []
    encoded = _encoded(content, arrays, optional)
    header = {"format": FORMAT_VERSION, "kind": kind, "content": encoded, "results": optional}
    arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    target = Path(path).expanduser()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {str(target)!r}: its folder does not exist")
    with replacing(target) as new, new.open("xb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def read(path: PathLike, kind: str, needed: Sequence[str]) -> dict[str, Any]:
    """The content, which has at least the `needed` entries."""
    name = os.fspath(path)
    with Path(path).expanduser().open("rb") as file, _as_damage(name):
        arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        header = json.loads(arrays[_HEADER].tobytes())
        version = header["format"]
    if version != FORMAT_VERSION:
        raise ValueError(f"{name!r} has format version {version!r}; upgrade ustat_dask to read it")
    if header.get("kind", kind) != kind:
        raise ValueError(f"{name!r} holds a {header['kind']}, not a {kind}")
    with _as_damage(name):
        content = _decoded(header["content"], arrays, iter(header.get("results", ())))
        return content | {key: content[key] for key in needed}


@contextmanager
def _as_damage(name: str) -> Iterator[None]:
    """A damaged zip file raises whatever its broken field happens to lead to."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{name!r} is damaged, or ustat_dask did not save it") from error


def _encoded(value: object, arrays: dict[str, object], optional: list[object]) -> Any:
    """JSON, in which an object of one key tags what JSON itself lacks."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return {"objects": _encoded(value.tolist(), arrays, optional)}
    if isinstance(value, np.ndarray | np.generic):
        key = f"array_{len(arrays)}"
        arrays[key] = np.asarray(value)
        return {"array" if isinstance(value, np.ndarray) else "scalar": key}
    if isinstance(value, Result):
        held = {
            f.name: getattr(value, f.name)
            for f in fields(value)
            if f.name not in ("influence", "_curve", "_rungs", "_carried", "_is_ratio")
        }
        for name in "_omitted", "_subtraction", "_physical_units":  # earlier readers lack these
            if not held[name]:
                del held[name]
        optional.append(_encoded({name: held.pop(name) for name in _OPTIONAL}, arrays, optional))
        return {"result": _encoded(held, arrays, optional)}
    if isinstance(value, dict):
        return {"dict": _encoded([list(item) for item in value.items()], arrays, optional)}
    if isinstance(value, list | tuple | range):
        items = [_encoded(item, arrays, optional) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f"a {type(value).__name__} cannot be saved: only numbers, text and arrays can")


def _decoded(value: object, arrays: dict[str, np.ndarray], optional: Iterator[object]) -> Any:
    if isinstance(value, list):
        return [_decoded(item, arrays, optional) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, held),) = value.items()
    if tag in ("array", "scalar"):
        return arrays[held] if tag == "array" else arrays[held][()]
    held = _decoded(held, arrays, optional)
    if tag == "result":
        held |= _decoded(next(optional, {"dict": []}), arrays, optional)
        return Result(**{name: own for name, own in held.items() if own is not None})
    return np.array(held, object) if tag == "objects" else {"dict": dict, "tuple": tuple}[tag](held)
