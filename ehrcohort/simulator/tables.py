"""Simulated patients, streamed into the plain tables."""

import csv
import json
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date
from functools import cache
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from ehrcohort.errors import WardlensError
from ehrcohort.progress import Progress, Reporter, silent
from ehrcohort.simulator.course import VISIT_COUNT_WEIGHTS, Visit, simulate_patient
from ehrcohort.simulator.knowledge import Code, knowledge

COLUMNS = {
    "visits": (
        "patient_id",
        "visit_id",
        "date",
        "age",
        "sex",
        "site",
        "visit_type",
        "died",
        "discharge_date",
    ),
    "diagnoses": ("visit_id", "code", "system"),
    "procedures": ("visit_id", "code", "system"),
    "medications": ("visit_id", "drug", "route", "dose", "start", "stop"),
    "notes": ("visit_id", "text", "category"),
    "planted": ("visit_id", "truth", "detail"),
}
ABOUT = {"name": "Demo cohort", "synthetic": True}
ICD10_FROM = 24 * date(2015, 10, 1).toordinal()
REPORT_EVERY = 200

Rows = list[tuple[str | int, ...]]


def simulate(folder: Path, *, patients: int = 3000, seed: int = 0, report: Reporter = silent) -> None:
    """Write a synthetic cohort as CSV. It replaces an earlier simulation in `folder`, and nothing else.

    Patient n depends on the seed alone, so a small cohort is the start of a larger one.
    """
    if patients < 1:
        raise WardlensError(f"Cannot simulate {patients} patients. Ask for 1 or more.")
    try:
        _refuse_other_records(folder)
        folder.mkdir(parents=True, exist_ok=True)
        # Tables move in only when all are whole, so an interrupted run leaves no short cohort behind.
        with TemporaryDirectory(prefix=".simulating-", dir=folder) as temporary:
            draft = Path(temporary)
            _write(draft, patients, seed, report)
            (draft / "about.json").write_text(json.dumps(ABOUT) + "\n", "utf-8")
            for path in sorted(draft.iterdir()):
                path.replace(folder / path.name)
    except OSError as error:
        raise WardlensError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error


def _refuse_other_records(folder: Path) -> None:
    if not folder.is_dir():
        return
    ours = {"about.json", *(f"{table}.csv" for table in COLUMNS)} if _is_simulation(folder) else set()
    for path in sorted(folder.iterdir()):
        name = path.name.lower()
        if (name == "about.json" or name.split(".")[0] in COLUMNS) and path.name not in ours:
            raise WardlensError(
                f"{folder} already holds {path.name}, which is not from a simulation. Choose an empty folder."
            )


def _is_simulation(folder: Path) -> bool:
    try:
        return (folder / "planted.csv").is_file() and json.loads(
            (folder / "about.json").read_bytes()
        ) == ABOUT
    except (FileNotFoundError, ValueError):
        return False


def _write(folder: Path, patients: int, seed: int, report: Reporter) -> None:
    with ExitStack() as stack:
        writers = {}
        for table, columns in COLUMNS.items():
            file = stack.enter_context((folder / f"{table}.csv").open("w", encoding="utf-8", newline=""))
            writers[table] = csv.writer(file, lineterminator="\n")
            writers[table].writerow(columns)
        for number in range(1, patients + 1):
            for table, rows in _patient_rows(number, seed):
                writers[table].writerows(rows)
            if number % REPORT_EVERY == 0 or number == patients:
                report(Progress("Simulating patients", number, patients))


def _patient_rows(number: int, seed: int) -> Iterator[tuple[str, Rows]]:
    visits = list(simulate_patient(number, seed=seed))
    for index, visit in enumerate(visits):
        visit_id, admitted, system = _visit_id(number, index), visit.admitted, _system(visit)
        who = (f"S{number:04d}", visit_id, _day(admitted // 24), visit.age, visit.sex)
        yield (
            "visits",
            [(*who, visit.stay.site, visit.visit_type, int(visit.died), _time(admitted + visit.stay.hours))],
        )
        for table, codes in (("diagnoses", visit.diagnoses), ("procedures", visit.procedures)):
            yield (
                table,
                [(visit_id, code, system) for code in dict.fromkeys(_in(system, pair) for pair in codes)],
            )
        yield (
            "medications",
            [
                (visit_id, product.name, product.route, dose, _time(admitted + start), _time(admitted + stop))
                for _, product, dose, start, stop in sorted(visit.orders, key=attrgetter("start"))
            ],
        )
        if visit.note:
            yield "notes", [(visit_id, *visit.note)]
        if visit.stay.one_off:
            yield "planted", [(visit_id, "one-off", visit.stay.reason.name)]
        if visit.sign:
            next_system = _system(visits[min(index + 1, len(visits) - 1)])
            code = _in(next_system, knowledge().foretold(visit.sign).code)
            detail = {"phrase": visit.phrase, "word": visit.sign.word, "code": code, "system": next_system}
            yield "planted", [(visit_id, "foretold", json.dumps(detail))]


def _visit_id(number: int, index: int) -> str:
    """Unique, because the multiplier is coprime to the modulus, and in no order of time."""
    return f"V{(number * len(VISIT_COUNT_WEIGHTS) + index) * 618_033_989 % 10**9:09d}"


def _system(visit: Visit) -> str:
    return "icd10" if visit.admitted >= ICD10_FROM else "icd9"


def _in(system: str, code: Code) -> str:
    return code.split()[system == "icd9"]


@cache
def _day(ordinal: int) -> str:
    return date.fromordinal(ordinal).isoformat()


@cache  # bounded by the hours in the simulated years
def _time(hour: int) -> str:
    return f"{_day(hour // 24)}T{hour % 24:02d}:00:00"
