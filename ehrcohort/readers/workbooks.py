"""Opens the sheets of a workbook."""

import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from ehrcohort.errors import WardlensError
from ehrcohort.readers import limits
from ehrcohort.readers.delimited import copied_rows
from ehrcohort.readers.files import File, members
from ehrcohort.readers.scan import (
    HEADER_WITHIN_ROWS,
    Scan,
    find_header,
    is_code,
    is_id,
    lost_digits,
    numbered,
)

_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,10})"[^>/]*>')


def scan_sheet(file: File, sheet: str, required: Collection[str]) -> Scan:
    name = f"{file.name}, sheet {sheet}"
    with _workbook(file) as workbook:
        grid = workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
    rows = list(enumerate(grid, 1))
    skip, header = find_header(name, rows[:HEADER_WITHIN_ROWS], required)
    body = (
        (line, [_cell_text(f"{name}, row {line}", *cell) for cell in zip(header, cells, strict=True)])
        for line, cells in rows[skip:]
    )
    relation = copied_rows(file, name, body, len(header))
    return Scan(header, numbered(header), [relation], lambda row: f"{name}, row {skip + row + 1}")


def sheet_names(file: File) -> list[str]:
    if zipfile.is_zipfile(file.path):
        # A workbook is an archive, and has the same limits.
        for member in members(file):
            if "/worksheets/" in member.name:
                _check_extent(file.name, member)
    with _workbook(file) as workbook:
        return workbook.sheet_names


def _check_extent(name: str, sheet: File) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell far from the rest can exhaust the memory."""
    last_row, last_column, text = 0, 0, b""
    with sheet.open() as opened:
        while chunk := opened.read(1 << 20):
            text = text[-200:] + chunk
            cells = _FILLED_CELL.findall(text)
            last_row = max([last_row, *(int(row) for _, row in cells)])
            last_column = max([last_column, *map(_column_number, {column for column, _ in cells})])
    if last_row * last_column > limits.SHEET_CELLS:
        raise WardlensError(
            f"{name} has a sheet that reaches row {last_row:,} and column {last_column:,}, past the limit of "
            f"{limits.SHEET_CELLS:,} cells. Delete any stray cell (Ctrl+End finds it), or save the sheet as CSV."
        )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


@contextmanager
def _workbook(file: File) -> Iterator[CalamineWorkbook]:
    try:
        with (
            file.open() as opened,
            CalamineWorkbook.from_filelike(opened) as workbook,
        ):
            yield workbook
    except CalamineError as error:
        raise WardlensError(f"{file.name} is damaged or has a password. Save it again as .xlsx.") from error


def _cell_text(place: str, column: str, value: Any) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    text = str(value).removesuffix(".0")
    # No ICD code has more than five digits, so one that has five has lost none.
    if (is_code(column) and len(text.replace(".", "")) < 5) or (
        (is_code(column) or is_id(column)) and abs(value) >= 10**15
    ):
        raise lost_digits(place, column, text)
    return text
