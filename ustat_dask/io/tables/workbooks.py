"""A sheet of a workbook, which pandas reads whole. It then goes the way of a text table."""

import warnings

import pandas as pd

from ..._utils.errors import InputError, Option
from ..._utils.messages import listed
from ..names import matching
from .text import Spelling, TextFile

SUFFIXES = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"


def sheet_as_text(path: str, name: str, spelling: Spelling) -> TextFile:
    try:
        with warnings.catch_warnings(
            action="ignore", category=DeprecationWarning
        ):  # of pandas' call
            sheets = pd.read_excel(
                path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
            )
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # the reader has errors of its own for each format
        raise ValueError(f"{name!r} cannot be read as a workbook: {error}") from None
    filled = [key for key, cells in sheets.items() if cells.size]
    with_values = [key for key in filled if not sheets[key].map(_is_text).all(axis=None)]
    filled = with_values or filled  # a sheet of nothing but text holds notes
    if spelling.sheet is not None:
        filled = [matching(spelling.sheet, sheets, name, "sheet")]
    if len(filled) > 1:
        raise InputError(f"{name!r} has the sheets {listed(filled)}; pick with ", Option("sheet"))
    cells = sheets[filled[0]] if filled else pd.DataFrame()
    if spelling.decimal == ",":  # as in the numbers that were typed as text
        cells = cells.map(lambda own: str(own).replace(".", "," if isinstance(own, float) else "."))
    return TextFile(path, name, spelling, cells.to_csv(header=False, index=False).encode(), True)


def _is_text(cell: object) -> bool:
    return isinstance(cell, str)
