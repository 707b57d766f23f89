"""Stata's .dta, which pandas reads whole."""

import struct
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from .column_types import without
from .table import Batches, Texts
from .typed_table import TypedTable


class Stata(TypedTable):
    def __init__(self, path: str, name: str, gap_marks: Sequence[str]) -> None:
        try:
            frame = pd.read_stata(path, convert_categoricals=False)
            labelled = pd.read_stata(path).select_dtypes("category")
        except (ValueError, KeyError, EOFError, StopIteration, struct.error) as error:
            raise ValueError(f"{name!r} cannot be read as a Stata file: {error}") from None
        for key, labels in labelled.items():
            gaps = without(pa.array(frame[key]), gap_marks).is_null().to_numpy(False)
            gaps |= labels.isin(gap_marks).to_numpy()
            labels = labels.mask(gaps).cat.remove_unused_categories()
            # A measurement may have labels for a few codes, such as 99 for "refused".
            named = all(isinstance(label, str) for label in labels.cat.categories)
            frame[key] = labels.cat.rename_categories(str) if named else frame[key].mask(gaps)
        self._rows = pa.RecordBatch.from_pandas(frame, preserve_index=False)
        super().__init__(name, [self._rows.schema], ["", *gap_marks])  # Stata's gap in text

    def batches(self, columns: Sequence[str], texts: Texts) -> Batches:
        if len(self._rows):
            yield {column: self.column_of(self._rows, column) for column in columns}
