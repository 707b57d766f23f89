"""One Parquet file: its footer, and some rows of one of its columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet

from ..._utils.errors import InputChanged, StoreNotFoundError
from ..paths import File, RemoteBytes

_BATCH_ROWS = 2**14


class Span(NamedTuple):
    """Consecutive rows of one part: those of some row groups, or a slice of a large one."""

    part: int
    groups: tuple[int, ...]
    rows: int
    skipped: int | None = None
    """For a slice, the rows of its group before it."""


@contextmanager
def opened(
    file: File,
    footer: pa.parquet.FileMetaData | None = None,
    coded: list[str] | None = None,
    whole: bool = False,
) -> Iterator[pa.parquet.ParquetFile]:
    """The file, with `coded` columns as dictionaries. Unless it is read `whole`, it is streamed."""
    # In nanoseconds, the old timestamps of Spark and Hive would wrap around outside 1677 to 2262.
    options = {"coerce_int96_timestamp_unit": "us", "metadata": footer, "read_dictionary": coded}
    stream = 0 if whole else 2**16 if file.is_local else 2**22
    try:
        source = file.path if file.is_local else RemoteBytes(file, "none")
        with pa.parquet.ParquetFile(
            source, buffer_size=stream, pre_buffer=False, **options
        ) as found:
            yield found
        failure = None
    except (InputChanged, StoreNotFoundError):
        raise
    except (pa.ArrowException, OSError) as error:
        failure = str(error)
    file.check_unchanged()
    if failure is not None:
        unfinished = (
            "; it may be half written" if "magic bytes" in failure or "size is" in failure else ""
        )
        raise ValueError(
            f"{file.name!r} cannot be read as Parquet: {failure.rstrip('. ')}{unfinished}"
        )


@lru_cache(maxsize=32)
def footer_of(file: File) -> pa.parquet.FileMetaData:
    with opened(file) as parquet:
        return parquet.metadata


def read(file: File, span: Span, key: str, coded: bool) -> pa.ChunkedArray:
    """The rows of one column."""
    with opened(file, footer_of(file), [key] * coded, span.skipped is None) as parquet:
        if span.skipped is None:
            return parquet.read_row_groups(span.groups, [key], use_threads=False)[key]
        parts, start, stop = [], span.skipped, span.skipped + span.rows
        for batch in parquet.iter_batches(min(span.rows, _BATCH_ROWS), span.groups, [key], False):
            if start < len(batch):
                parts.append(batch[key][max(start, 0) : stop])
            start, stop = start - len(batch), stop - len(batch)
            if stop <= 0:
                break
        return pa.chunked_array(parts)
