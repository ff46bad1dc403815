"""A patient from outside the cohort: typed in, or read from uploaded files."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time
from pathlib import Path

from ehrcohort.cohort import Cohort
from ehrcohort.errors import WardlensError
from ehrcohort.records import Order, Patient, Visit
from wardlens.data_jobs import Upload, save

MOST_MEGABYTES = 50
MOST_PATIENTS = 200


def blank_patient() -> Patient:
    return Patient("New patient", (Visit("now", datetime.combine(date.today(), time())),))


def read_patients(files: Sequence[Upload], cohort: Cohort) -> list[Patient]:
    """Imports the files as `cohort` was imported, and keeps no copy of them."""
    from ehrcohort.importing import ImportOptions, import_records

    with tempfile.TemporaryDirectory() as folder:
        source, records = Path(folder, "upload"), Path(folder, "records")
        records.mkdir()
        saved = save(files, source)
        try:
            options = ImportOptions(drug_level=cohort.report["drug_level"])
            import_records(saved, records, options)
        except WardlensError as error:
            raise WardlensError(
                str(error).replace(f"{source}/", "").replace(str(source), "The upload")
            ) from error
        uploaded = Cohort(records)
        if len(uploaded) > MOST_PATIENTS:
            raise WardlensError(
                f"That is more than {MOST_PATIENTS} patients. Import a cohort on the Data screen."
            )
        return [_as_mapped_in(cohort, patient) for patient in uploaded.patients(timed_orders=True)]


def _as_mapped_in(cohort: Cohort, patient: Patient) -> Patient:
    """A name that the cohort holds means what it means there, which may come from the site's own drug table."""
    known = {(drug.name, drug.route): drug for drug in cohort.drugs if drug.label}

    def mapped(order: Order) -> Order:
        drug = known.get((order.name, order.route), order)
        return replace(order, ingredients=drug.ingredients, atc3=drug.atc3, label=drug.label)

    visits = tuple(replace(visit, orders=tuple(map(mapped, visit.orders))) for visit in patient.visits)
    return replace(patient, visits=visits, split=None)
