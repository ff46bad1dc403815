"""What a user can say about their files."""

from dataclasses import dataclass
from pathlib import Path

from ehrcohort.records import DrugLevel


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportOptions:
    """Every option may be left out.

    `drug_level`: what MetaDrug predicts; None takes the format's own default.
    `splits`: a table of patient_id and split, to use in place of the built-in split.
    `encoding`: that of the text tables, when it is not UTF-8.
    `date_format`: a strptime format such as "%d/%m/%Y", for dates that could be read two ways.
    `code_system`: "icd9" or "icd10", for codes that are valid in both and come without a system.
    `drug_table`: a site's table of further drug names and classes.
    """

    drug_level: DrugLevel | None = None
    splits: Path | None = None
    encoding: str | None = None
    date_format: str | None = None
    code_system: str | None = None
    drug_table: Path | None = None
