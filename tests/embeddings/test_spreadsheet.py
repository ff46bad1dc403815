import csv
import io

import pyarrow as pa
import pytest

from wardlens.spreadsheet import csv_bytes


def read(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "＝1"])
@pytest.mark.parametrize(
    "column", [pa.array, lambda t: pa.array(t, pa.large_string()), lambda t: pa.array(t).dictionary_encode()]
)
def test_text_that_would_start_a_formula_stays_text(text, column):
    assert read(csv_bytes(pa.table({text: column([text])}))) == [[f"'{text}"], [f"'{text}"]]


def test_everything_else_is_unchanged():
    table = pa.table(
        {"id": ["007", 'a,"b"\n=c', "Zoë"], "change": [-1.5, None, 2.0], "drugs": [["=a", "b"], [], None]}
    )
    assert read(csv_bytes(table)) == [
        ["id", "change", "drugs"],
        ["007", "-1.5", "'=a; b"],
        ['a,"b"\n=c', "", ""],
        ["Zoë", "2", ""],
    ]
