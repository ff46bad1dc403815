"""What delimited text, workbooks and Parquet share: a header to find, and a way to read the table as text."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from ehrcohort.errors import WardlensError
from ehrcohort.readers.files import plain_word

HEADER_WITHIN_ROWS = 30
# A row's line or number in its file, and its cells.
Row = tuple[int, list[Any]]


@dataclass(frozen=True)
class Scan:
    """How to read a table. `columns` maps each plain column name to SQL that gives it as text.

    `relations` yields what to select from: a quick way, then perhaps a careful one, for when that fails.
    """

    header: list[str]
    columns: dict[str, str]
    relations: Iterable[str]
    place: Callable[[int], str]


def best_header(rows: list[Row], required: Collection[str]) -> tuple[int, int]:
    """The most required columns that a row names, and the first such row."""
    wanted = set(map(plain_word, required))
    scores = [len(wanted & {plain_word(str(cell)) for cell in cells}) for _, cells in rows] or [0]
    return max(scores), scores.index(max(scores))


def find_header(name: str, rows: list[Row], required: Collection[str]) -> tuple[int, list[str]]:
    """How many rows to skip, and the plain names of the columns."""
    if not any(cells for _, cells in rows):
        raise WardlensError(f"{name} is empty. It needs a header row with {', '.join(required)}.")
    _, index = best_header(rows, required)
    header = [plain_word(str(cell)) for cell in rows[index][1]]
    if missing := [column for column in required if plain_word(column) not in header]:
        raise WardlensError(
            f"{name} has no column named {' or '.join(missing)}. Its header must name {', '.join(required)}."
        )
    return index + 1, header


def numbered(header: list[str]) -> dict[str, str]:
    return {column: f"c{header.index(column)}" for column in header}


def is_code(word: str) -> bool:
    return word in ("code", "icdcode", "icd9code")


def is_id(word: str) -> bool:
    return word in ("patientid", "visitid", "subjectid", "hadmid", "personid", "visitoccurrenceid")


def lost_digits(place: str, column: str, value: str) -> WardlensError:
    return WardlensError(
        f"{place}: {column} {value} is stored as a number, so it may have lost zeros or digits. "
        "Export that column again as text."
    )
