"""CSV and TSV, which Arrow parses as a stream of blocks of text entries."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..._utils.errors import InputError, Option
from ..._utils.messages import counted, listed
from ..names import unused
from . import column_types, dates
from .column_types import Notation
from .heading import NUMBER, heading
from .remarks import first_non_number, remarks
from .spellings import Spellings
from .table import INDEX, THREADS, Batch, Batches, Table, Texts
from .text import MAX_LINE, TextFile

_BLOCK_BYTES = MAX_LINE
_BLOCK_ROWS, _MOST_JOINED = 4096, 8
"""Blocks are joined up to these, or a wide table would cost more in calls than in work."""
_FOOT_ROWS = 5
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


class _Block(NamedTuple):
    text: pa.RecordBatch
    rows: np.ndarray
    """Their numbers among the rows that Arrow gives."""


class _Typed(NamedTuple):
    block: _Block
    text: Batch
    values: Batch
    notes: dict[tuple[str, str], str]


class Delimited(Table):
    def __init__(self, file: TextFile) -> None:
        self.file, self.top = file, heading(file)
        super().__init__(file.name, names := self.top.names)
        place, numbers = (
            f"{self.name!r}, line {self.top.line}",
            list(filter(NUMBER.fullmatch, names)),
        )
        if len(numbers) == len(names):
            raise ValueError(f"{place} holds only numbers; add a header that names the columns")
        if numbers:
            held = listed(numbers, 3)
            self.notes["header", ""] = f"{place} is taken for the header, though it holds {held}"
        if titles := listed((title[:60] for title in self.top.titles), 3):
            self.notes["title", ""] = f"{place} is the header; skipped above it: {titles}"
        self._positions, self._quotes_checked = {}, False
        for at, column in enumerate(names):
            if not column and any(row[at] for row in self.top.rows if len(row) == len(names)):
                column = unused(f"column {at + 1}" if at else INDEX, names)
                self.index = self.index if at else column
            if column:
                self._positions[column] = at
        self.columns = list(self._positions)

    def batches(self, columns: Sequence[str], texts: Texts) -> Batches:
        self.notes = {key: note for key, note in self.notes.items() if not key[1]}
        notations = {column: self._notation(self._positions[column]) for column in columns}
        spellings = {
            c: self.spellings.setdefault(c, Spellings(self.top.decimal))
            for c in columns
            if c not in self.quantities
        }
        running: deque[Future[_Typed]] = deque()
        last: deque[tuple[_Block, Batch]] = deque(maxlen=2)
        sums: Counter[str] = Counter()
        with ThreadPoolExecutor(THREADS) as pool:
            for waiting in chain(self._blocks(), [None]):
                if waiting is not None:
                    running.append(pool.submit(self._typed, waiting, notations, texts))
                while len(running) > (0 if waiting is None else THREADS):
                    block, text, batch, notes = running.popleft().result()
                    self.notes = notes | self.notes
                    if len(block.rows):
                        last.append((block, batch))
                        sums.update({c: pc.sum(v).as_py() or 0 for c, v in _numbers(batch)})
                        for column, spelt in spellings.items():
                            if column_types.is_number(batch[column].type):
                                spelt.add(text[column], batch[column])
                        yield batch
        self.respelt = [  # in a workbook, only a cell of text has needless zeros
            column
            for column, spelt in spellings.items()
            if spelt.differ or (spelt.padded and self.file.is_sheet)
        ]
        if last:
            self._check_totals(last, sums)

    def _blocks(self) -> Iterator[_Block]:
        top, keys = self.top, list(map(str, range(len(self.top.names))))
        self._skipped: list[int] = []
        ragged: list[pa.csv.InvalidRow] = []

        def on_other_width(row: pa.csv.InvalidRow) -> str:
            if row.text.strip(f" \t\x1a{top.separator}") and not row.text.startswith("# "):
                ragged.append(row)
                return "error"
            self._skipped.append(row.number)
            return "skip"

        reading = pa.csv.ReadOptions(
            use_threads=False,  # with threads, Arrow does not number the rows
            block_size=_BLOCK_BYTES,
            skip_rows=top.last_line,
            column_names=keys,
            encoding=self.file.spelling.encoding,
        )
        parsing = pa.csv.ParseOptions(delimiter=top.separator, newlines_in_values=True)
        parsing.ignore_empty_lines, parsing.invalid_row_handler = False, on_other_width
        as_text = pa.csv.ConvertOptions(
            column_types=dict.fromkeys(keys, pa.string()),
            null_values=column_types.GAPS[1:],
            strings_can_be_null=top.quotes_text,
            quoted_strings_can_be_null=False,
        )
        parts, start, stop = [], 0, 0
        try:
            with self.file.stream() as stream:
                for part in pa.csv.open_csv(stream, reading, parsing, as_text):
                    parts.append(part)
                    stop += len(part)
                    if stop - start >= _BLOCK_ROWS or len(parts) == _MOST_JOINED:
                        yield _Block(_joined(parts), np.arange(start, stop))
                        parts, start = [], stop
        except (pa.ArrowInvalid, OSError, UnicodeError) as error:
            if not ragged or '"' in ragged[0].text:
                self.file.check(top.separator, top.line - 1)
            if ragged:
                raise self._ragged(ragged[0]) from None
            if top.rows:
                raise ValueError(f"{self.name!r} cannot be read: {error}") from None
        if parts:
            yield _Block(_joined(parts), np.arange(start, stop))

    def _place(self, row: int) -> str:
        """Lines are counted as a spreadsheet does: an entry with line breaks is on one line."""
        line = self.top.last_line + 1 + int(row)
        for skipped in self._skipped:
            line += skipped <= line
        return f"{self.name!r}, line {line:,}"

    def _ragged(self, row: pa.csv.InvalidRow) -> InputError:
        fact = (
            f"{self.name!r}, line {row.number:,} has {counted(row.actual_columns, 'cell')}, but "
            f"the header in line {self.top.line} has {row.expected_columns}: {row.text[:80]!r}"
        )
        if row.actual_columns < row.expected_columns or self.top.separator != ",":
            return InputError(fact)
        causes = "; an unquoted comma, a thousands separator or a decimal comma (see "
        return InputError(fact, causes, Option("decimal"), ") would do that")

    def _notation(self, at: int) -> Notation:
        return Notation(self.top.decimal, self.top.decimal_is_known, self._day_first(at))

    def _day_first(self, at: int) -> bool | None:
        """Told by the first date that has a part above 12. None for a column without one."""
        if any(re.match(dates.EITHER_ORDER, entry) for r in self.top.rows for entry in r[at:][:1]):
            for block in self._blocks():
                text = column_types.as_text(block.text[at])
                first, _, second, _ = pc.extract_regex(text, dates.EITHER_ORDER).flatten()
                for numbers in first, second:
                    if (pc.max(numbers.cast(pa.int8())).as_py() or 0) > 12:
                        return numbers is first
        return None

    def _typed(self, block: _Block, notations: dict[str, Notation], texts: Texts) -> _Typed:
        notes: dict[tuple[str, str], str] = {}
        top, marks = self.top, self.file.spelling.na_values
        typed = _Typed(self._checked(block, notes), {}, {}, notes)
        mark_in_doubt = self.file.spelling.decimal is None and top.separator != ","
        gaps_in_doubt = marks is None and (top.quotes_all or not top.quotes_text)
        for column, notation in notations.items() if len(typed.block.rows) else ():
            text = column_types.as_text(typed.block.text[self._positions[column]])
            text = typed.text[column] = column_types.without(text, marks or ())
            values = text if column in texts else column_types.typed(text, notation)
            typed.values[column] = column_types.without(values, ["", *(marks or ())])
            found = list(remarks(text, values, notation, mark_in_doubt, gaps_in_doubt))
            if texts.get(column):
                found.append(first_non_number(text, notation))
            for topic, row, words in found:
                if row >= 0:
                    held = f"column {column!r} holds {text[row].as_py()[:60]!r}"
                    notes[topic, column] = f"{self._place(typed.block.rows[row])}, {held}, {words}"
        return typed

    def _checked(self, block: _Block, notes: dict[tuple[str, str], str]) -> _Block:
        """The block without its blank rows."""
        filled = np.zeros(len(block.rows), bool)
        named = {*self._positions.values(), *(at for at, own in enumerate(self.top.names) if own)}
        for at, column in enumerate(block.text.columns):
            data = column_types.raw(column)
            # Arrow lets a stray quotation mark swallow the rows below it.
            if not self._quotes_checked and data.min(initial=32) < 32 and data.tobytes().count(10):
                self._quotes_checked = True
                self.file.check(self.top.separator, self.top.line - 1)
            if at not in named or not filled.all():
                lengths = pc.binary_length(pc.ascii_trim_whitespace(column))
                own = lengths.fill_null(1).to_numpy() > 0
                filled |= own
                if at not in named and own.any():
                    place = self._place(block.rows[own.argmax()])
                    raise ValueError(f"{place} has a value in column {at + 1}, which has no name")
        if filled.all():
            return block
        if len(self.columns) == 1 and filled[filled.argmin() :].any():
            place = self._place(block.rows[filled.argmin()])
            notes["blank", ""] = f"{place} is blank and skipped; write NA for a missing value"
        return _Block(block.text.filter(pa.array(filled)), block.rows[filled])

    def _check_totals(self, last: Sequence[tuple[_Block, Batch]], sums: Counter[str]) -> None:
        """A spreadsheet's row of totals would pass for one more row of data."""
        rows = np.concatenate([block.rows for block, _ in last])
        foot = len(rows) - min(_FOOT_ROWS, len(rows) // 2)
        for column in _joined([block.text for block, _ in last]).columns:
            for row, word in enumerate(column[foot:].fill_null("").to_pylist(), foot):
                # Further up too, the word is a label like any other.
                if _TOTAL.fullmatch(word.strip()) and pc.index(column, word).as_py() == row:
                    raise ValueError(
                        f"{self._place(rows[row])} holds {word!r}, so it looks like a summary of "
                        "the rows above; delete it, or rename it if it is data"
                    )
        for name, values in _numbers(last[-1][1]) if len(rows) > _FOOT_ROWS else ():
            value = values[-1].as_py() or 0
            if abs(value) > 1 and abs(sums[name] - 2 * value) <= 1e-4 * abs(value) < np.inf:
                self.notes["total", ""] = (
                    f"{self._place(rows[-1])}, column {name!r} is the sum of the rows above, and "
                    "is counted as data; delete it if it is a total"
                )


def _joined(parts: list[pa.RecordBatch]) -> pa.RecordBatch:
    return parts[0] if len(parts) == 1 else pa.concat_batches(parts)


def _numbers(batch: Batch) -> list[tuple[str, pa.Array]]:
    return [(name, own) for name, own in batch.items() if own.type in (pa.int64(), pa.float64())]
