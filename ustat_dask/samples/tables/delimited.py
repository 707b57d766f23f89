"""CSV and TSV. DuckDB names the separator, and Arrow parses the file as a stream of text cells."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..._memory import MIB
from ..._messages import counted, listed
from . import cells
from .heading import check_text, heading, is_gzipped
from .table import INDEX, Batch, Batches, Note, Table, Texts, in_threads, unused

_BLOCK_BYTES = 2 * MIB
"""Arrow reads 32 blocks ahead, and a line must fit in one."""
_BATCH_CELLS = 4096
"""Per column. Blocks are joined up to this, or a wide table would cost more in calls than work."""
_BATCH_BYTES = 32 * MIB
_FOOT_ROWS = 5
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


class _Block(NamedTuple):
    text: pa.RecordBatch
    lines: np.ndarray
    """Of each row, as a spreadsheet counts them: a cell with line breaks is on one line."""


class Delimited(Table):
    def __init__(self, path: str, name: str) -> None:
        super().__init__(path, name)
        self.top = top = heading(path, name)
        self.check_distinct(top.names)
        numbers = [name for name in top.names if re.match(cells.NUMBER, name)]
        if len(numbers) == len(top.names):
            raise ValueError(
                f"{name!r}, line {top.line} holds only numbers; add a header that names the columns"
            )
        if numbers:
            self.notes[Note("header")] = (
                f"{name!r}, line {top.line} is taken for the header, though it holds "
                f"numbers: {listed(numbers, 3)}"
            )
        if top.titles:
            self.notes[Note("title")] = (
                f"{name!r} has its header in line {top.line}; skipped above it: "
                f"{listed((title[:60] for title in top.titles), 3)}"
            )
        self._positions = {}
        for position, column in enumerate(top.names):
            if not column and position in top.used:
                column = unused(f"column {position + 1}" if position else INDEX, top.names)
                self.index = self.index if position else column
            if column:
                self._positions[column] = position
        self.columns = list(self._positions)
        self._quotes_checked = False

    def batches(self, columns: Sequence[str], texts: Texts) -> Batches:
        self.notes = {note: text for note, text in self.notes.items() if note.column is None}
        totals = _Totals(self)
        for block, batch, notes in in_threads(partial(self._typed, columns, texts), self._blocks()):
            self.notes |= {note: text for note, text in notes.items() if note not in self.notes}
            if len(block.lines):
                totals.add(block, batch)
                yield batch
        totals.check()
        for column in filter(texts.get, texts):
            self.notes.setdefault(
                Note("text", column),
                f"{self.name!r}, column {column!r} is text: no other type holds all its cells",
            )

    def _blocks(self) -> Iterator[_Block]:
        top, width = self.top, len(self.top.names)
        blank: deque[int] = deque()
        ragged: list[pa.csv.InvalidRow] = []

        def on_other_width(row: pa.csv.InvalidRow) -> str:
            if row.text.strip(f" \t\x1a{top.separator}"):
                ragged.append(row)
                return "error"
            blank.append(row.number)
            return "skip"

        def joined(parts: list[pa.RecordBatch], line: int) -> _Block:
            text = parts[0] if len(parts) == 1 else pa.concat_batches(parts)
            skipped: list[int] = []
            while blank and blank[0] < line + len(text) + len(skipped):
                skipped.append(blank.popleft() - line)
            return _Block(text, line + np.delete(np.arange(len(text) + len(skipped)), skipped))

        keys = [str(position) for position in range(width)]
        try:
            with pa.input_stream(self.path, "gzip" if is_gzipped(self.path) else None) as stream:
                reader = pa.csv.open_csv(
                    stream,
                    # With threads, Arrow does not number the rows.
                    pa.csv.ReadOptions(
                        use_threads=False,
                        block_size=_BLOCK_BYTES,
                        skip_rows=top.line,
                        column_names=keys,
                    ),
                    pa.csv.ParseOptions(
                        delimiter=top.separator,
                        newlines_in_values=True,
                        ignore_empty_lines=False,
                        invalid_row_handler=on_other_width,
                    ),
                    pa.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
                )
                line = top.line + 1
                for parts in _gathered(reader):
                    block = joined(parts, line)
                    line = int(block.lines[-1]) + 1
                    yield block
        except (pa.ArrowInvalid, OSError) as error:
            if not ragged or '"' in ragged[0].text:
                check_text(self.path, self.name, top.separator)
            if ragged:
                raise ValueError(self._ragged(ragged[0])) from None
            if not top.has_rows:
                return
            raise ValueError(f"{self.name!r} cannot be read: {error}") from None

    def _ragged(self, row: pa.csv.InvalidRow) -> str:
        more = row.actual_columns > row.expected_columns and self.top.separator == ","
        return (
            f"{self.name!r}, line {row.number:,} has {counted(row.actual_columns, 'cell')}, but "
            f"the header in line {self.top.line} has {row.expected_columns}: {row.text[:80]!r}"
        ) + "; a decimal comma, a thousands separator or an unquoted comma would do that" * more

    def _typed(
        self, columns: Sequence[str], texts: Texts, block: _Block
    ) -> tuple[_Block, Batch, dict[Note, str]]:
        notes: dict[Note, str] = {}
        self._check_quotes(block)
        block = self._without_blank_rows(block, notes)
        self._check_unnamed(block)
        batch = {}
        for column in columns:
            text = block.text[self._positions[column]]
            batch[column] = values = cells.as_text(text) if column in texts else cells.typed(text)
            remarks = list(cells.remarks(text, values, self.top.separator == ","))
            if texts.get(column) and Note("text", column) not in self.notes:
                remarks += cells.first_non_number(values)
            for topic, row, remark in remarks:
                notes[Note(topic, column)] = (
                    f"{self.name!r}, line {block.lines[row]:,}, column {column!r} holds "
                    f"{text[row].as_py()[:60]!r}, {remark}"
                )
        return block, batch, notes

    def _check_quotes(self, block: _Block) -> None:
        """Arrow lets a stray quotation mark swallow the rows below it."""
        if not self._quotes_checked:
            for column in block.text.columns:
                data = cells.raw(column)[1]
                if data.min(initial=32) < 32 and np.isin(data, (10, 13)).any():
                    check_text(self.path, self.name, self.top.separator)
                    self._quotes_checked = True
                    return

    def _without_blank_rows(self, block: _Block, notes: dict[Note, str]) -> _Block:
        filled = np.zeros(len(block.lines), bool)
        for column in block.text.columns:
            filled |= np.diff(cells.raw(pc.ascii_trim_whitespace(column))[0]) > 0
            if filled.all():
                return block
        if len(self.columns) == 1 and filled[filled.argmin() :].any():
            notes[Note("blank")] = (
                f"{self.name!r}, line {block.lines[filled.argmin()]:,} is blank; such lines are "
                "skipped, so write NA for a missing value"
            )
        return _Block(block.text.filter(pa.array(filled)), block.lines[filled])

    def _check_unnamed(self, block: _Block) -> None:
        for position in set(range(block.text.num_columns)).difference(self._positions.values()):
            filled = np.diff(cells.raw(cells.as_text(block.text[position]))[0]) > 0
            if filled.any():
                raise ValueError(
                    f"{self.name!r}, line {block.lines[filled.argmax()]:,} has a value in column "
                    f"{position + 1}, which has no name"
                )


def _gathered(blocks: Iterator[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    parts, rows = [], 0
    for block in blocks:
        parts.append(block)
        rows += len(block)
        if rows >= _BATCH_CELLS or (rows and len(parts) * _BLOCK_BYTES >= _BATCH_BYTES):
            yield parts
            parts, rows = [], 0
    if rows:
        yield parts


class _Totals:
    """A spreadsheet's row of totals would pass for one more row of data."""

    def __init__(self, table: Delimited) -> None:
        self.table = table
        self.sums: dict[str, float] = defaultdict(float)
        self.last: deque[tuple[_Block, Batch]] = deque(maxlen=2)

    def add(self, block: _Block, batch: Batch) -> None:
        self.last.append((block, batch))
        for column, values in batch.items():
            if values.type in (pa.int64(), pa.float64()):
                self.sums[column] += pc.sum(values).as_py() or 0

    def check(self) -> None:
        if not self.last:
            return
        text = pa.Table.from_batches([block.text for block, _ in self.last])
        lines = np.concatenate([block.lines for block, _ in self.last])
        foot = min(_FOOT_ROWS, len(lines) // 2)
        for column in text.columns:
            for row in range(len(lines) - foot, len(lines)):
                word = column[row].as_py()
                # Further up too, the word is a label like any other.
                if _TOTAL.fullmatch(word.strip()) and pc.index(column, word).as_py() == row:
                    raise ValueError(
                        f"{self.table.name!r}, line {lines[row]:,} holds {word!r}, so it looks "
                        "like a summary of the rows above; delete it, or rename it if it is data"
                    )
        block, batch = self.last[-1]
        for column, total in self.sums.items():
            if batch[column].type in (pa.int64(), pa.float64()) and len(lines) > 5:
                last = batch[column][-1].as_py() or 0
                if abs(last) > 1 and abs(total - 2 * last) <= 1e-4 * abs(last) < np.inf:
                    self.table.notes[Note("total")] = (
                        f"{self.table.name!r}, line {block.lines[-1]:,}, column {column!r} is the "
                        "sum of the rows above, and is counted as data; delete it if it is a total"
                    )
