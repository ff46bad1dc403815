"""What every reader yields: a query for each of the same seven tables."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ehrcohort.errors import WardlensError
from ehrcohort.readers.sql import Database, first_row
from ehrcohort.records import DrugLevel

# An event names its visit or, failing that, its patient and start. With `until` it also holds at each of
# the patient's later visits before that time.
_EVENT = {"visit_id": "VARCHAR", "patient_id": "VARCHAR", "start": "TIMESTAMP", "until": "TIMESTAMP"}
_CODE = _EVENT | {"code": "VARCHAR", "system": "VARCHAR", "name": "VARCHAR", "rank": "BIGINT"}

# A query leaves out the columns that its format lacks. Any query may add `dropped`, the reason not to keep
# a row, and each gives `row`, the row's position in its file.
COLUMNS = {
    "patients": {"patient_id": "VARCHAR", "sex": "VARCHAR", "birth_date": "TIMESTAMP"}
    | {"death_date": "TIMESTAMP", "deceased": "BOOLEAN"},
    # `sequence` orders the visits of a source that has no dates.
    "visits": {"patient_id": "VARCHAR", "visit_id": "VARCHAR", "date": "TIMESTAMP", "ended": "TIMESTAMP"}
    | {"sequence": "BIGINT", "age": "INTEGER", "sex": "VARCHAR", "site": "VARCHAR", "visit_type": "VARCHAR"}
    | {"died": "BOOLEAN"},
    "diagnoses": _CODE,
    "procedures": _CODE,
    "medications": _EVENT
    | {"drug": "VARCHAR", "route": "VARCHAR", "dose": "VARCHAR", "stop": "TIMESTAMP", "rank": "BIGINT"},
    "notes": _EVENT | {"text": "VARCHAR", "category": "VARCHAR"},
    "allergies": {"patient_id": "VARCHAR", "allergy": "VARCHAR"},
}
ONGOING = "'infinity'::TIMESTAMP"
ROUNDED_NUMBER = r"\d[.,]\d+[eE]\+\d+"
ROUNDED_ADVICE = "was rounded by a spreadsheet. Export that column again as text."
LASTING_REMARK = "A condition or long-term drug is recorded once, and counts at every visit until it ends."


@dataclass(frozen=True)
class Table:
    """A loaded file. In SQL it stands for a view with the columns asked for and `row`."""

    database: Database
    view: str
    place: Callable[[int], str]

    def __str__(self) -> str:
        return self.view

    @property
    def stored(self) -> str:
        return f"{self.view}_stored"

    def select(self, columns: str, rest: str = "") -> "Rows":
        return Rows(f"SELECT {self}.row, {columns} FROM {self} {rest}", self)

    def rows(self) -> list[tuple[int, dict[str, str]]]:
        """Each row's number and its cells, for a small table of text."""
        found = self.database.sql(f"FROM {self} ORDER BY row")
        return [
            (row, {name: cell or "" for name, cell in zip(found.columns[1:], cells, strict=True)})
            for row, *cells in found.fetchall()
        ]

    def refuse(self, condition: str, cause: str, value: str = "NULL") -> None:
        """Stops at the first row that meets `condition`. `{}` in the cause stands for `value`."""
        query = f"SELECT row, left({value}::VARCHAR, 60) FROM {self} WHERE {condition} ORDER BY row"
        if found := first_row(self.database, query):
            raise WardlensError(f"{self.place(found[0])}: {cause.format(found[1])}")

    def require(self, *columns: str) -> None:
        for column in columns:
            self.refuse(f"{column} IS NULL", f"{column} is empty. Fill it in or remove the row.")


@dataclass(frozen=True)
class Rows:
    """A query, and the table that its `row` column counts in."""

    query: str
    origin: Table


@dataclass(frozen=True, kw_only=True)
class Extract:
    """`name` is the cohort's, for display. `remarks` tell the user about the format's quirks."""

    name: str
    format: str
    tables: dict[str, Rows]
    synthetic: bool = False
    drug_level: DrugLevel = "class"
    remarks: list[str] = field(default_factory=list)
