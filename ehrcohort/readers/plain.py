"""The plain tables, for people with their own export: CSV, Parquet or the sheets of one workbook."""

from ehrcohort.readers.extract import Extract, Rows, Table
from ehrcohort.readers.source import MISSING, Source
from ehrcohort.readers.sql import lookup

_SYSTEMS = (
    dict.fromkeys(("icd9", "9", "icd9cm", "icd9pcs", "icd9proc"), "icd9")
    | dict.fromkeys(("icd10", "10", "icd10cm", "icd10pcs"), "icd10")
    | dict.fromkeys(("snomed", "snomedct", "sct"), "snomed")
    | {"cpt": "cpt", "cpt4": "cpt", "hcpcs": "hcpcs", "local": "local"}
)
_YES_OR_NO = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), "true") | dict.fromkeys(
    ("0", "0.0", "false", "f", "no", "n"), "false"
)
# "90+" and ">89" are how de-identified records give a great age.
_AGE = """try_cast(replace(trim(age, '+>= '), ',', '.') AS DOUBLE) + (age LIKE '>%' AND age NOT LIKE '>=%')::INT"""
# A separator, then something too long to be the decimals of "428,0".
_TWO_CODES = r"(?i)^[a-z]?\d[\w.]+[\s,;|/]+([a-z]\d\w|\d{3})"


def recognises(source: Source) -> bool:
    return source.has("visits")


def read(source: Source) -> Extract:
    visits = source.load(
        "visits",
        "patient_id visit_id date",
        "discharge_date age sex site visit_type died",
        dates="date discharge_date",
    )
    _check_visits(visits)
    patients = source.load("patients", "patient_id", "death_date", dates="death_date")
    medications = source.load(
        "medications", "visit_id drug", "patient_id route dose start stop", dates="start stop"
    )
    notes = source.load("notes", "visit_id text", "patient_id category")
    allergies = source.load("allergies", "patient_id allergy")
    diagnoses, procedures = _codes(source, "diagnoses"), _codes(source, "procedures")
    about = source.about("about")
    # The simulator's answer key is not a record.
    unread = [name for name in source.unread() if not name.endswith("planted.csv")]
    return Extract(
        name=str(about.get("name") or source.name),
        format="Plain tables",
        remarks=[f"Not read, since the plain tables have no such name: {'; '.join(unread[:20])}."]
        if unread
        else [],
        synthetic=about.get("synthetic") is True,
        tables={
            "patients": patients.select("patient_id, death_date"),
            "visits": visits.select(f"""patient_id, visit_id, date, discharge_date AS ended,
                floor({_AGE}) AS age, sex, site, visit_type, {lookup("lower(died)", _YES_OR_NO)} AS died"""),
            "diagnoses": diagnoses,
            "procedures": procedures,
            "medications": medications.select("visit_id, patient_id, drug, route, dose, start, stop"),
            "notes": notes.select("visit_id, patient_id, text, category"),
            "allergies": allergies.select("patient_id, allergy"),
        },
    )


def _check_visits(visits: Table) -> None:
    visits.require("patient_id", "visit_id", "date")
    visits.refuse(
        f"""patient_id IN (SELECT patient_id FROM {visits} WHERE patient_id IN {MISSING}
            GROUP BY ALL HAVING count(*) > 1)""",
        'patient_id is "{}" at several visits, which would merge them into one patient. Fill in the ids.',
        "patient_id",
    )
    visits.refuse("year(date) NOT BETWEEN 1800 AND 2999", "{} cannot be a visit's date.", "date::DATE")
    visits.refuse(
        f"age IS NOT NULL AND NOT coalesce({_AGE} BETWEEN 0 AND 130, false)",
        'the age "{}" is not a number of years from 0 to 130.',
        "age",
    )
    visits.refuse(
        r"regexp_full_match(sex, '\d+')",
        'sex is "{}", and numbers differ between sites. Write F or M.',
        "sex",
    )
    visits.refuse(
        f"died IS NOT NULL AND {lookup('lower(died)', _YES_OR_NO)} IS NULL",
        'died is "{}". Write yes or no, true or false, or 1 or 0.',
        "died",
    )


def _codes(source: Source, name: str) -> Rows:
    table = source.load(name, "visit_id code", "patient_id system name", needed=name == "diagnoses")
    system = lookup("regexp_replace(lower(system), '[^a-z0-9]', '', 'g')", _SYSTEMS)
    table.refuse(
        f"system IS NOT NULL AND {system} IS NULL",
        'the code system "{}" is unknown. Write icd9, icd10, snomed, cpt, hcpcs or local.',
        "system",
    )
    table.refuse(
        f"regexp_matches(code, '{_TWO_CODES}') AND {system} IS DISTINCT FROM 'local'",
        '"{}" holds more than one code. Give each code a row of its own.',
        "code",
    )
    return table.select(f"visit_id, patient_id, code, {system} AS system, name")
