"""Turns a source in any supported format into the folder that `ehrcohort.cohort` reads."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from ehrcohort.errors import WardlensError
from ehrcohort.importing import events, output, people, summary
from ehrcohort.importing.staging import Staging
from ehrcohort.progress import Progress, Reporter, silent
from ehrcohort.readers.formats import read_source
from ehrcohort.readers.options import ImportOptions
from ehrcohort.readers.sql import connect
from ehrcohort.terminology.codes import ICD_SYSTEMS
from ehrcohort.terminology.drugs import DrugTable

__all__ = ["ImportOptions", "import_records"]

_DEFAULTS = ImportOptions()
_STEPS = 6


def import_records(
    source: Path, folder: Path, options: ImportOptions = _DEFAULTS, report: Reporter = silent
) -> None:
    """Writes the six tables and report.json into `folder`, which exists and is empty.

    The same source and options give the same bytes.
    """
    if options.code_system not in (None, *ICD_SYSTEMS):
        raise WardlensError(f"The code system must be icd9 or icd10, not {options.code_system}.")
    if options.drug_level not in (None, "class", "ingredient"):
        raise WardlensError(f"The drug level must be class or ingredient, not {options.drug_level}.")
    with TemporaryDirectory(prefix=".scratch-", dir=folder) as scratch:
        try:
            _import(source, folder, Path(scratch), options, report)
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            cause = str(error).splitlines()[0]
            raise WardlensError(f"The import ran out of disk space or memory: {cause}") from error


def _import(source: Path, folder: Path, scratch: Path, options: ImportOptions, report: Reporter) -> None:
    def begin(stage: str, step: float) -> None:
        report(Progress(stage, step, _STEPS))

    drug_table = DrugTable(options.drug_table, encoding=options.encoding)
    with connect(scratch / "spill") as database:
        extract = read_source(
            source, scratch, database, options, lambda now: begin(now.stage, 2 * now.done / now.total)
        )
        staging = Staging(database, extract)
        drug_level = options.drug_level or extract.drug_level
        begin("Ordering visits", 2)
        people.store_visits(staging)
        people.store_patients(staging, options, scratch)
        begin("Naming and grouping codes", 3)
        events.store_codes(staging, options.code_system)
        begin("Matching drugs", 4)
        events.store_orders(staging, drug_table, drug_level)
        events.store_notes(staging)
        begin("Writing the records", 5)
        output.write_tables(database, folder)
        text = json.dumps(summary.summarise(staging, drug_level), indent=2)
    (folder / "report.json").write_text(text, encoding="utf-8")
    begin("Writing the records", _STEPS)
