"""Opens a table of delimited text, such as CSV."""

import codecs
import csv
import glob
import io
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path

from ehrcohort.errors import WardlensError
from ehrcohort.readers import limits
from ehrcohort.readers.files import File, scratch_file
from ehrcohort.readers.scan import (
    HEADER_WITHIN_ROWS,
    Row,
    Scan,
    best_header,
    find_header,
    numbered,
)
from ehrcohort.readers.sql import literal

_SEPARATORS = ",;\t|"


def scan_text(file: File, required: Collection[str], encoding: str | None, bare_tabs: bool) -> Scan:
    opening = [line[:100_000] for line in islice(_lines(file, encoding), HEADER_WITHIN_ROWS)]
    starts = {mark: list(_text_rows(file, opening, mark)) for mark in _SEPARATORS}
    separator = max(starts, key=lambda mark: best_header(starts[mark], required)[0])
    skip, header = find_header(file.name, starts[separator], required)
    bare = bare_tabs and separator == "\t" and '"' not in opening[0]

    def body(strict: bool) -> Iterator[Row]:
        rows = _text_rows(file, _lines(file, encoding), separator, strict=strict, bare=bare)
        return (row for row in islice(rows, skip, None) if row[1])

    def relations() -> Iterator[str]:
        if encoding is None:
            yield _read_csv(file.path, len(header), separator, skip, gzipped=file.gzipped, bare=bare)
        # Row by row is slower, but takes mixed line endings and names the exact line of a fault.
        yield copied_rows(file, file.name, body(strict=True), len(header))

    def place(row: int) -> str:
        line, _ = next(islice(body(strict=False), row, None), (skip + row + 1, None))
        return f"{file.name}, line {line}"

    return Scan(header, numbered(header), relations(), place)


def _text_rows(
    file: File, lines: Iterable[str], separator: str, *, strict: bool = False, bare: bool = False
) -> Iterator[Row]:
    csv.field_size_limit(limits.ROW_BYTES)
    reader = csv.reader(
        lines, delimiter=separator, quotechar=None if bare else '"', strict=strict, skipinitialspace=True
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise WardlensError(
            f"{file.name}, line {line}: a quoted cell is not closed properly, or is too long ({error}). "
            'Inside a quoted cell, write a quotation mark as "".'
        ) from error


def _lines(file: File, encoding: str | None) -> Iterator[str]:
    try:
        codecs.lookup(encoding or "utf-8")
        text = io.TextIOWrapper(file.open(), encoding or "utf-8", errors="surrogateescape")
    except LookupError as error:
        raise WardlensError(f"{encoding} is not an encoding. Try utf-8, cp1252 or utf-16.") from error
    number = 1
    try:
        with file.reading(), text:
            while line := text.readline(limits.ROW_BYTES):
                if len(line) == limits.ROW_BYTES:
                    raise WardlensError(
                        f"{file.name}, line {number}: the line is longer than the limit of "
                        f"{limits.ROW_BYTES:,} characters."
                    )
                line.encode()  # Fails on the bytes that were escaped, at their own line.
                if number == 1 and "\0" in line:
                    raise UnicodeError
                yield line.removeprefix("\ufeff")
                number += 1
    except UnicodeError as error:
        raise WardlensError(
            f"{file.name}, line {number}: the text is not {encoding or 'UTF-8'}. Save the file as "
            '"CSV UTF-8", or name its encoding, as in --encoding cp1252 or --encoding utf-16.'
        ) from error


def copied_rows(file: File, name: str, rows: Iterable[Row], width: int) -> str:
    """Writes rows to a clean CSV in the scratch folder, and returns the SQL that reads it."""
    path = scratch_file(file.scratch)
    with path.open("w", encoding="utf-8", newline="") as copy:
        writer = csv.writer(copy, quoting=csv.QUOTE_ALL, lineterminator="\n")
        # DuckDB takes its line ending from the first that it meets, even one inside a cell.
        writer.writerow(range(width))
        for line, cells in rows:
            blank = not "".join(cells).strip()
            if not blank and (len(cells) < width or any(cells[width:])):
                raise WardlensError(
                    f"{name}, line {line}: the header has {width} columns but this row has {len(cells)}. "
                    "Put quotation marks around a cell that holds a separator or a line break."
                )
            writer.writerow([""] * width if blank else cells[:width])
    # In parallel, DuckDB can lose its place among many multi-line cells, and then gives up.
    return _read_csv(path, width, ",", 1, parallel=False)


def _read_csv(
    path: Path,
    width: int,
    separator: str,
    skip: int,
    *,
    gzipped: bool = False,
    bare: bool = False,
    parallel: bool = True,
) -> str:
    # Nothing is left to DuckDB's sniffer, which misreads ordinary files silently.
    columns = ", ".join(f"'c{index}': 'VARCHAR'" for index in range(width))
    quote = "" if bare else '"'
    return f"""read_csv({literal(glob.escape(str(path)))}, auto_detect = false, header = false, skip = {skip},
        delim = {literal(separator)}, quote = '{quote}', escape = '{quote}', comment = '', columns = {{{columns}}},
        compression = '{"gzip" if gzipped else "none"}', hive_partitioning = false, parallel = {parallel},
        max_line_size = {limits.ROW_BYTES}, buffer_size = {2 * limits.ROW_BYTES})"""
