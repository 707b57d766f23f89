"""A sheet of a workbook, which pandas reads whole. It then goes the way of a text table."""

import pandas as pd

from ..._utils.errors import InputError, Option
from ..._utils.messages import listed
from ..names import matching
from .text import Spelling, TextFile

SUFFIXES = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"


def sheet_as_text(path: str, name: str, spelling: Spelling) -> TextFile:
    try:
        sheets = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # the reader has errors of its own for each format
        raise ValueError(f"{name!r} cannot be read as a workbook: {error}") from None
    filled = [key for key, cells in sheets.items() if cells.size]
    if spelling.sheet is not None:
        filled = [matching(spelling.sheet, sheets, name, "sheet")]
    if len(filled) > 1:
        raise InputError(f"{name!r} has the sheets {listed(filled)}; pick with ", Option("sheet"))
    text = "".join(sheets[key].to_csv(header=False, index=False) for key in filled)
    return TextFile(path, name, spelling, text.encode())
