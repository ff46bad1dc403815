"""MIMIC-III and MIMIC-IV, with their notes."""

from ehrcohort.readers.extract import Extract, Rows, Table
from ehrcohort.readers.source import Source
from ehrcohort.readers.sql import lookup

_REMARKS = [
    "Years are shifted for privacy; intervals within a patient are true.",
    "Ages over 89 are all given as about 91.",
    "Diagnoses are billing codes, assigned after discharge.",
]


def recognises(source: Source) -> bool:
    return source.has("admissions")


def read(source: Source) -> Extract:
    admissions = source.load(
        "admissions",
        "subject_id hadm_id admittime",
        "dischtime admission_type hospital_expire_flag",
        dates="admittime dischtime",
    )
    admissions.require("subject_id", "hadm_id", "admittime")
    third = source.has("diagnoses_icd") and "icd9code" in source.columns("diagnoses_icd", "hadm_id")
    patients = source.load("patients", "subject_id", "gender anchor_age anchor_year dob dod", dates="dob dod")
    # MIMIC-III hides an age over 89 by moving the birth three centuries back.
    age = """coalesce(try_cast(anchor_age AS INT) + year(admittime) - try_cast(anchor_year AS INT),
        CASE WHEN date_sub('year', dob, admittime) > 200 THEN 91 END)"""
    name = "MIMIC-III" if third else "MIMIC-IV"
    return Extract(
        name=name,
        format=name,
        remarks=_REMARKS,
        tables={
            "patients": patients.select(
                "subject_id AS patient_id, gender AS sex, dob AS birth_date, dod AS death_date"
            ),
            "visits": admissions.select(
                f"""subject_id AS patient_id, hadm_id AS visit_id, admittime AS date, dischtime AS ended,
                {age} AS age, admission_type AS visit_type, hospital_expire_flag = '1' AS died""",
                f"LEFT JOIN (SELECT DISTINCT * EXCLUDE (row) FROM {patients}) USING (subject_id)",
            ),
            "diagnoses": _codes(source, "diagnoses_icd", third),
            "procedures": _codes(source, "procedures_icd", third),
            "medications": _prescriptions(
                source, *(("startdate", "enddate") if third else ("starttime", "stoptime"))
            ),
            "notes": _third_notes(source) if third else _fourth_notes(source),
        },
    )


def _codes(source: Source, name: str, third: bool) -> Rows:
    columns = "hadm_id icd9_code" if third else "hadm_id icd_code icd_version"
    table = source.load(name, columns, "seq_num", needed=name == "diagnoses_icd")
    order = "hadm_id AS visit_id, try_cast(seq_num AS INT) AS rank"
    if third:
        return table.select(f"{order}, icd9_code AS code, 'icd9' AS system")
    table.refuse("icd_version NOT IN ('9', '10')", 'icd_version is "{}", not 9 or 10.', "icd_version")
    return table.select(f"{order}, icd_code AS code, 'icd' || icd_version AS system")


def _prescriptions(source: Source, start: str, stop: str) -> Rows:
    table = source.load(
        "prescriptions",
        "hadm_id drug",
        f"drug_type route dose_val_rx dose_unit_rx {start} {stop}",
        dates=f"{start} {stop}",
    )
    return table.select(f"""hadm_id AS visit_id, drug, route, {start} AS start, {stop} AS stop,
        dose_val_rx || coalesce(' ' || dose_unit_rx, '') AS dose,
        {lookup("drug_type", {"BASE": "bag or diluent"})} AS dropped""")


def _third_notes(source: Source) -> Rows:
    table = source.load(
        "noteevents", "hadm_id text", "category chartdate charttime iserror", dates="chartdate charttime"
    )
    # A note with only a date, such as a discharge summary, follows that day's timed notes.
    return table.select(f"""hadm_id AS visit_id, text, category,
        coalesce(charttime, chartdate + INTERVAL '23:59:59') AS start,
        {lookup("iserror", {"1": "entered in error"})} AS dropped""")


def _fourth_notes(source: Source) -> Rows:
    def notes(table: Table, category: str, delay: str) -> str:
        return table.select(
            f"hadm_id AS visit_id, text, '{category}' AS category, charttime + INTERVAL '{delay}' AS start"
        ).query

    discharge, radiology = (
        source.load(name, "hadm_id text", "charttime", dates="charttime")
        for name in ("discharge", "radiology")
    )
    query = f"{notes(discharge, 'Discharge summary', '1 day')} UNION ALL {notes(radiology, 'Radiology', '0 days')}"
    return Rows(query, discharge)
