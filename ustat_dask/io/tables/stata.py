"""Stata's .dta, which pandas reads whole."""

import struct
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from .table import Batches, Texts
from .typed_table import TypedTable


class Stata(TypedTable):
    def __init__(self, path: str, name: str, gap_marks: Sequence[str]) -> None:
        try:
            frame = pd.read_stata(path)
        except (ValueError, KeyError, EOFError, StopIteration, struct.error) as error:
            raise ValueError(f"{name!r} cannot be read as a Stata file: {error}") from None
        for key, column in frame.select_dtypes("category").items():
            frame[key] = column.cat.rename_categories(str)  # a value may have no label
        self._rows = pa.RecordBatch.from_pandas(frame, preserve_index=False)
        super().__init__(name, [self._rows.schema], ["", *gap_marks])  # Stata's gap in text

    def batches(self, columns: Sequence[str], texts: Texts) -> Batches:
        if len(self._rows):
            yield {column: self.column_of(self._rows, column) for column in columns}
