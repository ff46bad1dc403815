"""Writes CSV that is safe to open in a spreadsheet. Text that would start a formula stays text."""

import io

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

# Quotes do not stop a spreadsheet from running a cell; a leading apostrophe does.
_FORMULA = r"^([\t\r\n]|\s*[=+\-@＝＋－＠])"
# Without it, Excel reads UTF-8 as the system's own encoding.
_BYTE_ORDER_MARK = "\ufeff".encode()


def csv_bytes(table: pa.Table) -> bytes:
    """Numbers are left as they are, so a negative one is still a number. Lists are joined with semicolons."""
    names = _as_text(pa.array(table.column_names, pa.string())).to_pylist()
    content = io.BytesIO()
    content.write(_BYTE_ORDER_MARK)
    pyarrow.csv.write_csv(pa.Table.from_arrays([*map(_cells, table.columns)], names), content)
    return content.getvalue()


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), "; ")
    is_plain = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_temporal)
    return column if any(test(column.type) for test in is_plain) else _as_text(column.cast(pa.string()))


def _as_text(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.replace_substring_regex(text, _FORMULA, r"'\1", max_replacements=1)
