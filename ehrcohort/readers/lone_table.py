"""A file that is one table, whatever its name: a site's splits, drug names or interaction rules."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ehrcohort.errors import WardlensError
from ehrcohort.progress import silent
from ehrcohort.readers.extract import Table
from ehrcohort.readers.files import files_at
from ehrcohort.readers.options import ImportOptions
from ehrcohort.readers.source import Source, locations_in
from ehrcohort.readers.sql import Database, connect


class LoneTable:
    def __init__(self, path: Path, scratch: Path, database: Database, encoding: str | None) -> None:
        files = [] if path.is_dir() else files_at(path, scratch)
        if not files or not locations_in(files[0]):
            raise WardlensError(f"{path.name} must be a table. Save it as CSV, Parquet or a workbook.")
        self._name = files[0].stem
        self._source = Source(path.name, files, database, ImportOptions(encoding=encoding), silent)

    def columns(self, required: str) -> Collection[str]:
        return self._source.columns(self._name, required)

    def load(self, required: str, optional: str = "") -> Table:
        return self._source.load(self._name, required, optional)


@contextmanager
def open_table(path: Path, *, encoding: str | None = None) -> Iterator[LoneTable]:
    """In a database of its own."""
    with TemporaryDirectory() as scratch, connect(Path(scratch)) as database:
        yield LoneTable(path, Path(scratch), database, encoding)
