"""Writes the six tables that `ehrcohort.cohort` describes."""

from pathlib import Path

import pyarrow.parquet as pq

from ehrcohort.readers.sql import Database

_DRUGS_OF_VISITS = """
    SELECT visit, sum(orders)::INT AS order_count, list_sort(list(number)) AS drugs,
        list_sort(list(number) FILTER (all_stop AND stop <= ended - INTERVAL 1 DAY)) AS stopped
    FROM (
        SELECT visit, number, count(*) AS orders, count(stop) = count(*) AS all_stop, max(stop) AS stop
        FROM orders GROUP BY ALL)
    JOIN visits USING (visit)
    GROUP BY visit"""
# Each table's query and rows per group. Reading one patient decodes a whole group of orders and of notes.
_TABLES = {
    "patients": ("FROM patients", 1 << 17),
    "visits": (
        f"""SELECT visit_id, date, age, sex, site, visit_type, died, coalesce(order_count, 0) AS order_count,
            coalesce(note_count, 0) AS note_count, coalesce(codes, []) AS codes, coalesce(drugs, []) AS drugs,
            coalesce(stopped, []) AS stopped
        FROM visits
        LEFT JOIN (SELECT visit, list(number ORDER BY position) AS codes FROM visit_codes GROUP BY visit)
            USING (visit)
        LEFT JOIN ({_DRUGS_OF_VISITS}) USING (visit)
        LEFT JOIN (SELECT visit, count(*)::INT AS note_count FROM notes WHERE dropped IS NULL GROUP BY visit)
            USING (visit)
        ORDER BY visit""",
        1 << 17,
    ),
    "codes": ("SELECT * EXCLUDE (number, named) FROM codes ORDER BY number", 1 << 17),
    "drugs": ("SELECT * EXCLUDE (number) FROM drugs ORDER BY number", 1 << 17),
    "orders": (
        "SELECT number AS drug, dose, start, stop FROM orders ORDER BY visit, start, rank, row, drug",
        1 << 14,
    ),
}
_NOTES_PER_GROUP = 1 << 11
_NOTE_BYTES_PER_SORT = 300 * 10**6


def write_tables(database: Database, folder: Path) -> None:
    for name, (query, group_size) in _TABLES.items():
        _write(database, folder / f"{name}.parquet", [query], group_size)
    _write(database, folder / "notes.parquet", _note_queries(database), _NOTES_PER_GROUP)


def _note_queries(database: Database) -> list[str]:
    """The notes in order, a run of visits at a time: DuckDB cannot sort gigabytes of long text in its memory."""
    runs = database.execute(f"""
        SELECT min(visit), max(visit) FROM (
            SELECT visit, sum(sum(strlen(text))) OVER (ORDER BY visit) // {_NOTE_BYTES_PER_SORT} AS run
            FROM notes WHERE dropped IS NULL GROUP BY visit)
        GROUP BY run ORDER BY run""").fetchall()
    return [
        f"""SELECT text, category FROM notes WHERE dropped IS NULL AND visit BETWEEN {first} AND {last}
        ORDER BY visit, start, row, category"""
        for first, last in runs or [(0, 0)]
    ]


def _write(database: Database, path: Path, queries: list[str], group_size: int) -> None:
    schema = database.sql(f"{queries[0]} LIMIT 0").to_arrow_reader().schema
    with pq.ParquetWriter(path, schema, compression="zstd", write_page_checksum=True) as writer:
        for query in queries:
            # Arrow's batches have a fixed size, so the bytes do not depend on how threads shared the work.
            for batch in database.sql(query).to_arrow_reader(group_size):
                writer.write_batch(batch)
