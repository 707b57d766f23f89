"""The files that a source names: a path, a folder, a glob, a URL, or a list of them."""

import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias, cast

import fsspec
from dask.utils import natural_sort_key
from fsspec.implementations.local import LocalFileSystem

from .._utils.errors import InputChanged, InputError, StoreNotFoundError
from . import stores
from .secrets import cause, public_name, secrets_of

PARQUET = ".parquet", ".parq", ".pq"
NETCDF = ".nc", ".nc4", ".cdf", ".netcdf"
_OF_FILES = (*PARQUET, *NETCDF, ".csv", ".tsv", ".tab", ".txt", ".dta", ".xlsx", ".xls", ".ods")
_LOGS = "_delta_log", ".hoodie", "_spark_metadata", "metadata/*.metadata.json"
_VERSIONS = "ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created"
Info: TypeAlias = Mapping[str, object]
"""What a file system tells of a file."""
Source: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True, repr=False)
class File:
    """One file as it was when it was listed."""

    system: fsspec.AbstractFileSystem
    path: str
    name: str
    """Free of credentials."""
    size: int
    version: str
    folders: tuple[str, ...] = ()
    """Those between the source and the file."""
    secrets: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return repr(self.name)

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, LocalFileSystem)

    @property
    def suffix(self) -> str:
        return suffix_of(self.name)

    def check_unchanged(self) -> None:
        with self.reading():
            info = self.system.info(self.path)
        if (info["size"], _version(info)) != (self.size, self.version):
            raise InputChanged(f"{self.name!r} has changed since it was opened; open it again")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Within this, a failure names the file, and no secret."""
        with _reaching(self.name, self.secrets, "; workers must see it under the same path"):
            yield


class RemoteBytes(io.RawIOBase):
    """A file on a server, for a library that wants to seek in it. It can be sent to a worker."""

    def __init__(self, file: File, cache: str) -> None:
        self._file, self._cache = file, cache
        with file.reading():
            self._opened = file.system.open(file.path, "rb", cache_type=cache)

    def __reduce__(self) -> tuple[type, tuple[File, str]]:
        return RemoteBytes, (self._file, self._cache)

    def __dask_tokenize__(self) -> tuple[str, int, str]:
        return self._file.path, self._file.size, self._file.version

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        with self._file.reading():
            return int(self._opened.seek(offset, whence))

    def tell(self) -> int:
        return int(self._opened.tell())

    def read(self, size: int = -1) -> bytes:
        left = self._file.size - self.tell()
        with self._file.reading():
            data = bytes(self._opened.read(size))
            if len(data) < (left if size < 0 else min(size, left)):
                raise OSError("the server sent too few bytes")
        return data

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        room = memoryview(buffer).cast("B")
        data = self.read(len(room))
        room[: len(data)] = data
        return len(data)


@contextmanager
def _reaching(name: str, secrets: Sequence[str], if_absent: str = "") -> Iterator[None]:
    """Each file system has errors of its own, and some quote the URL or the options."""
    try:
        yield
        return
    except (MemoryError, InputError, InputChanged, StoreNotFoundError):
        raise
    except FileNotFoundError:
        failure: Exception = StoreNotFoundError(f"{name!r} does not exist{if_absent}")
    except Exception as error:
        failure = stores.unreachable(name, error, cause(error, list(secrets)))
    raise failure from None


def suffix_of(name: str) -> str:
    return os.path.splitext(name.lower().removesuffix(".gz"))[1]


def is_source(given: object) -> bool:
    several = isinstance(given, list | tuple) and len(given) > 0
    each = cast(Sequence[object], given) if several else [given]
    return all(isinstance(own, str | os.PathLike) for own in each)


def name_of(source: Source) -> str:
    """What messages call a source. It is free of credentials."""
    if isinstance(source, str | os.PathLike):
        return public_name(text) if "://" in (text := os.fspath(source)) else text
    return name_of(source[0]) + f" and {len(source) - 1:,} more" * (len(source) > 1)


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


def _is_glob(place: str) -> bool:
    if "://" not in place and os.path.exists(os.path.expanduser(place)):
        return False
    path = place.partition("?")[0] if place.startswith("http") else place
    return re.search(r"[*?]|\[[^\]:]+\]", path) is not None


def located(
    source: Source, options: stores.StorageOptions = None
) -> list[File] | tuple[stores.Node, str]:
    """The files that a source names; or else the root of its Zarr store, with its name."""
    if not is_source(source):
        kind = "an empty list" if source == [] else f"a {type(source).__name__}"
        raise TypeError(f"a source is a path, a glob, a URL or a list of them, not {kind}")
    if not isinstance(source, str | os.PathLike):
        return _files_of([os.fspath(own) for own in source], options)
    place = os.fspath(source)
    remote = "://" in place
    if is_file(place) or _is_glob(place) or (remote and suffix_of(name_of(place)) in _OF_FILES):
        return _files_of([place], options)
    try:
        return stores.open_node(place, options)
    except StoreNotFoundError as error:
        if not remote or place.startswith("http") or suffix_of(place.rstrip("/")) == ".zarr":
            raise
        absent = error
    try:
        return _files_of([place], options)
    except StoreNotFoundError:
        raise absent from None


def _files_of(places: Sequence[str], options: stores.StorageOptions) -> list[File]:
    """In the order of the list, and within each entry in the natural order of the paths."""
    if options and not any("://" in place for place in places):
        raise ValueError("storage_options apply to a URL, not to a local file")
    found = [_listed(place, options) for place in places]
    roots = [root.split("/") for root, _ in found]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*roots))))
    files = [file for _, own in found for file in own]
    seen = set[str]()
    for file in files:
        if file.path in seen:
            raise ValueError(f"{file.name!r} is given twice, so its rows would count twice")
        seen.add(file.path)
    return [replace(file, folders=tuple(file.path.split("/")[shared:-1])) for file in files]


def _listed(place: str, options: stores.StorageOptions) -> tuple[str, list[File]]:
    """The folder in which the files of one place lie, and those files."""
    name, secrets = name_of(place), secrets_of(place, options) if "://" in place else []
    with _reaching(name, secrets):
        system, path = _system_of(place, options)
        if _is_glob(place):
            root = re.split(r"[*?[]", path)[0].rpartition("/")[0]
            matches = system.glob(path, detail=True)
        else:
            matches = {path: system.info(path)}
            root = (
                path.rstrip("/")
                if matches[path]["type"] == "directory"
                else path.rpartition("/")[0]
            )
        infos: dict[str, Info] = {}
        for own, info in matches.items():
            infos |= _inside(system, own) if info["type"] == "directory" else {own: info}
        log = _log_above(system, root) if list(infos) != [path] else None
    if log is not None:
        raise ValueError(
            f"{name!r} has a log, {log!r}, so its files may hold deleted rows; read it with the "
            "library of its format (Delta, Iceberg, Hudi) and pass the frame"
        )
    # Spark and others keep their own records, and parts that are not finished, under such names.
    kept = [own for own in infos if own == path or not re.search("/[._]", own.removeprefix(root))]
    if not kept:
        raise StoreNotFoundError(
            f"{name!r} {'matches no' if _is_glob(place) else 'holds no Parquet'} file"
        )
    top = re.split(r"[*?[]", name)[0].rpartition("/")[0] if _is_glob(place) else name.rstrip("/")
    files = []
    for own in sorted(kept, key=natural_sort_key):
        own_name = (
            name if own == path else (top + own.removeprefix(root)).removeprefix("/" * (not top))
        )
        with _reaching(own_name, secrets):  # a listing may lack what a file's own record has
            info = (
                infos[own]
                if infos[own].get("size") and not infos[own].get("islink")
                else system.info(own)
            )
        if not isinstance(size := info["size"], int):
            raise ValueError(
                f"the server does not tell the size of {own_name!r}; download it first"
            )
        files.append(File(system, own, own_name, size, _version(info), (), tuple(secrets)))
    return root, files


def _system_of(place: str, options: stores.StorageOptions) -> tuple[fsspec.AbstractFileSystem, str]:
    if "://" not in place:
        return LocalFileSystem(), Path(os.path.abspath(os.path.expanduser(place))).as_posix()
    # A remembered listing would hide a file that is new, or that has changed.
    fresh = {"use_listings_cache": False} if "::" not in place else {}
    system, path = fsspec.core.url_to_fs(place, **fresh | dict(options or {}))
    return system, path


def _inside(system: fsspec.AbstractFileSystem, folder: str) -> dict[str, Info]:
    """The files in a folder and below. A link to a folder is followed."""
    found: dict[str, Info] = {}
    for own, info in system.find(folder, detail=True).items():
        is_folder = info.get("islink") and system.isdir(own)
        found |= (
            _inside(system, own + "/") if is_folder else {} if own.endswith("/") else {own: info}
        )
    return found


def _log_above(system: fsspec.AbstractFileSystem, root: str) -> str | None:
    """The log of a table format. On a server, only the folders of partitions are climbed."""
    folders = root.split("/")
    while folders:
        top = "/".join(folders)
        for pattern in _LOGS:
            folder, _, files = pattern.partition("/")
            if system.exists(f"{top}/{folder}") and (not files or system.glob(f"{top}/{pattern}")):
                return f"{top}/{folder}"
        last = folders.pop()
        if not isinstance(system, LocalFileSystem) and "=" not in last and last != "data":
            break
    return None


def _version(info: Info) -> str:
    """A listing may spell a time otherwise than the file's own record does."""
    found = next((info[key] for key in _VERSIONS if info.get(key) is not None), "")
    return str(found.timestamp() if isinstance(found, datetime) else found)
