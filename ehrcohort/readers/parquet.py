"""Opens a Parquet table."""

import glob
from collections.abc import Collection

import duckdb

from ehrcohort.errors import WardlensError
from ehrcohort.readers.files import File, plain_word
from ehrcohort.readers.scan import Scan, find_header, is_code, is_id, lost_digits
from ehrcohort.readers.sql import Database, first_row, identifier, literal


def scan_parquet(database: Database, files: list[File], required: Collection[str]) -> Scan:
    """One table, which may be split among several files."""
    name, relation, types = _shards_name(files), _read_parquet(files), parquet_types(database, files)
    _, header = find_header(name, [(1, list(types))], required)
    columns = {}
    for column, kind in types.items():
        value, word = identifier(column), plain_word(column)
        columns[word] = f"{value}::VARCHAR"
        if kind in ("FLOAT", "DOUBLE"):
            # A whole number in a column with gaps is saved as a float.
            columns[word] = f"nullif(regexp_replace({value}::VARCHAR, '\\.0$', ''), 'nan')"
        if kind in ("FLOAT", "DOUBLE") or "INT" in kind:
            largest = {"FLOAT": 2**24, "DOUBLE": 2**53}.get(kind, 2**127 - 1)
            short = f"length(replace({columns[word]}, '.', '')) < 5"
            lost = short if is_code(word) else f"isfinite({value}) AND abs({value}) > {largest}"
            if (is_code(word) or is_id(word)) and (
                found := first_row(database, f"SELECT {columns[word]} FROM {relation} WHERE {lost}")
            ):
                raise lost_digits(name, column, found[0])
    return Scan(header, columns, [relation], lambda row: f"{name}, row {row + 1}")


def parquet_types(database: Database, files: list[File]) -> dict[str, str]:
    try:
        described = database.execute(f"DESCRIBE FROM {_read_parquet(files)}").fetchall()
    except duckdb.Error as error:
        raise WardlensError(
            f"{_shards_name(files)} is not Parquet, or is damaged. Export it again."
        ) from error
    return {column: kind for column, kind, *_ in described}


def _shards_name(files: list[File]) -> str:
    return files[0].name + (" or a file that follows" if len(files) > 1 else "")


def _read_parquet(files: list[File]) -> str:
    paths = ", ".join(literal(glob.escape(str(file.path))) for file in files)
    return f"read_parquet([{paths}], union_by_name = true, hive_partitioning = false)"
