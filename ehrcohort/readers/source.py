"""The files being imported, and how a reader loads a table from them."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import count
from pathlib import PurePosixPath
from typing import Any

import duckdb

from ehrcohort.errors import WardlensError
from ehrcohort.progress import Progress, Reporter
from ehrcohort.readers import limits
from ehrcohort.readers.dates import iso_date, read_other_dates
from ehrcohort.readers.delimited import scan_text
from ehrcohort.readers.extract import Table
from ehrcohort.readers.files import TEXT_TABLES, WORKBOOKS, File, plain_word
from ehrcohort.readers.options import ImportOptions
from ehrcohort.readers.parquet import parquet_types, scan_parquet
from ehrcohort.readers.scan import Scan
from ehrcohort.readers.sql import Database, identifier
from ehrcohort.readers.workbooks import scan_sheet, sheet_names

# What R, SQL clients and spreadsheets write in an empty cell. An id or a note is never read that way.
MISSING = "('', 'NA', 'N/A', 'n/a', '#N/A', 'NULL', 'null', '\\N', 'NaN', 'nan', 'NaT')"
# pandas and R write 12.0 for 12 in a column that has gaps.
_WHOLE_NUMBERS = ("id", "_nbr", "_flag", "_version", "iserror", "seqno")
_view_numbers = count()

# A file, and the sheet in it if it is a workbook.
Location = tuple[File, str | None]


class Source:
    """Tables are found by name, in any folder, whatever their case or kind of file."""

    def __init__(
        self, name: str, files: list[File], database: Database, options: ImportOptions, report: Reporter
    ) -> None:
        self.name, self.files, self.database, self.options = name, files, database, options
        self.report = report
        self._unread_columns: dict[Location, tuple[str, ...]] = {}

    def has(self, *names: str) -> bool:
        return all(plain_word(name) in self._tables for name in names)

    def columns(self, name: str, required: str) -> Collection[str]:
        """The plain names of a table's columns."""
        return self._scan(self._locate(name), required.split()).columns

    def columns_of(self, parquet: File) -> set[str]:
        return set(map(plain_word, parquet_types(self.database, [parquet])))

    def about(self, name: str) -> dict[str, Any]:
        """The JSON object in `<name>.json`, or an empty one."""
        for file in self.files:
            if (file.stem, file.suffix) == (name, ".json"):
                try:
                    with file.reading(), file.open() as opened:
                        return dict(json.loads(opened.read(limits.ROW_BYTES)))
                except (ValueError, TypeError, RecursionError) as error:
                    raise WardlensError(f"{file.name} is not a JSON object. Correct or remove it.") from error
        return {}

    def load(
        self,
        name: str,
        required: str,
        optional: str = "",
        *,
        dates: str = "",
        needed: bool = False,
        bare_tabs: bool = False,
    ) -> Table:
        """Loads the columns named, as text or, for `dates`, as times. An absent table is an empty one.

        With `bare_tabs`, a quotation mark in a tab-separated file is an ordinary character.
        """
        if needed and not self.has(name):
            raise WardlensError(f"{self.name} has no {name} table, which these records cannot do without.")
        return self.load_from(self._locate(name), required, optional, dates=dates, bare_tabs=bare_tabs)

    def load_from(
        self,
        locations: Sequence[Location],
        required: str,
        optional: str = "",
        *,
        dates: str = "",
        only: str = "true",
        bare_tabs: bool = False,
    ) -> Table:
        """As `load`, from given files. `only` is a condition on the rows to load."""
        if locations:
            self.report(Progress(f"Reading {PurePosixPath(locations[0][0].name).name}", 0, 1))
        scan = self._scan(locations, required.split(), bare_tabs)
        table = Table(self.database, f"table_{next(_view_numbers)}", scan.place)
        names, date_names = f"{required} {optional}".split(), dates.split()
        if repeated := [name for name in names if scan.header.count(plain_word(name)) > 1]:
            raise WardlensError(
                f"{locations[0][0].name} has two columns named {repeated[0]}. Remove or rename one."
            )
        known = {"", *map(plain_word, names)}
        self._unread_columns |= dict.fromkeys(
            locations, tuple(word for word in scan.columns if word not in known)
        )
        cells = ", ".join(_cell(name, scan.columns.get(plain_word(name))) for name in names)
        stored = ", ".join(
            f"{iso_date(f'cells.{name}')} AS {name}_iso, CASE WHEN {name}_iso IS NULL THEN {name} END AS {name}_text"
            if name in date_names
            else identifier(name)
            for name in names
        )
        for relation in scan.relations:
            try:
                self.database.execute(
                    f"""CREATE TABLE {table.stored} AS
                    SELECT {stored} FROM (SELECT {cells} FROM {relation}) cells WHERE {only}"""
                )
                break
            # The parallel reader gives up with "not implemented" on some large files of multi-line notes.
            except (
                duckdb.InvalidInputException,
                duckdb.IOException,
                duckdb.NotImplementedException,
            ) as error:
                failure = error
        else:
            if isinstance(failure, duckdb.IOException):
                raise failure
            raise WardlensError(
                f"{locations[0][0].name} is damaged, or has a row past the limit on size. Export it again."
            ) from failure
        for name in date_names:
            self.database.execute(f"ALTER TABLE {table.stored} RENAME {name}_iso TO {name}")
        if date_names:
            read_other_dates(self.database, table, date_names, self.options.date_format)
        columns = list(map(identifier, names))
        self.database.execute(f"""
            CREATE VIEW {table} AS SELECT rowid AS row, {", ".join(columns)} FROM {table.stored}
            WHERE {" OR ".join(f"{column} IS NOT NULL" for column in columns)}""")
        return table

    def unread(self) -> list[str]:
        """The tables that no reader has loaded, and the columns passed over in the others."""
        found = []
        for file, sheet in dict.fromkeys(location for same in self._tables.values() for location in same):
            name = file.name if sheet is None else f"sheet {sheet}"
            columns = self._unread_columns.get((file, sheet))
            if columns != ():
                found.append(f"{name} (columns {', '.join(columns)})" if columns else name)
        return found

    def _scan(self, locations: Sequence[Location], required: Sequence[str], bare_tabs: bool = False) -> Scan:
        if not locations:
            return Scan([], {}, ["range(0)"], str)
        file, sheet = locations[0]
        if sheet is not None:
            return scan_sheet(file, sheet, required)
        if file.suffix == ".parquet":
            return scan_parquet(self.database, [file for file, _ in locations], required)
        return scan_text(file, required, self.options.encoding, bare_tabs)

    def _locate(self, name: str) -> list[Location]:
        found = self._tables.get(plain_word(name), [])
        # People keep a download beside its unpacked copy.
        names = {file.name for file, _ in found}
        found = [(file, sheet) for file, sheet in found if not (file.gzipped and file.name[:-3] in names)]
        if len(found) > 1:
            raise WardlensError(
                f"Both {found[0][0].name} and {found[1][0].name} hold a {name} table. "
                "Import a folder that has only one of them."
            )
        return found

    @cached_property
    def _tables(self) -> dict[str, list[Location]]:
        tables = defaultdict(list)
        for file in self.files:
            for name, location in locations_in(file).items():
                tables[name].append(location)
        return dict(tables)


def locations_in(file: File) -> dict[str, Location]:
    """The tables in a file, by plain name. A workbook's first sheet also goes by the name of the file."""
    if file.suffix in (*TEXT_TABLES, ".parquet"):
        return {file.stem: (file, None)}
    if file.suffix in WORKBOOKS and (names := sheet_names(file)):
        return {file.stem: (file, names[0])} | {plain_word(name): (file, name) for name in names}
    return {}


def _cell(name: str, value: str | None) -> str:
    value = f"({value})" if value else "(NULL::VARCHAR)"
    text = f"trim({value})"
    if name in ("patient_id", "visit_id"):
        # A tab comes along with an id pasted from a spreadsheet, and would make a second patient.
        text = f"trim(replace({value}, chr(9), ' '))"
    if name.endswith(_WHOLE_NUMBERS):
        is_float = rf"suffix({value}, '.0') AND regexp_full_match({value}, '-?\d+\.0')"
        text = f"CASE WHEN {is_float} THEN {value}[:-3] ELSE {text} END"
    missing = "('')" if name in ("patient_id", "visit_id", "text") else MISSING
    return f"CASE WHEN {text} IN {missing} THEN NULL ELSE {text} END AS {identifier(name)}"
