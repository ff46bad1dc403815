"""Times an import beside a bare DuckDB pass over the same files, each in a process of its own.

python -m benchmarks.importing --demo FOLDER    the open MIMIC-IV demo, copied 100 times
python -m benchmarks.importing --full           made-up records the size of the full MIMIC-IV
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from ehrcohort.readers.sql import literal
from ehrcohort.terminology.codes import search_codes
from ehrcohort.terminology.drugs import DrugTable

TABLES = {
    "patients": "subject_id, gender, anchor_age, anchor_year, dod",
    "admissions": "subject_id, hadm_id, admittime, admission_type, hospital_expire_flag",
    "diagnoses_icd": "hadm_id, seq_num, icd_code, icd_version",
    "procedures_icd": "hadm_id, seq_num, icd_code, icd_version",
    "prescriptions": "hadm_id, drug, drug_type, route, dose_val_rx, dose_unit_rx, starttime, stoptime",
}

# The floor: the columns that an import needs are parsed once and stored, with nothing checked or ordered.
BARE_PASS = f"""
import sys, duckdb, pathlib
for name, columns in {TABLES}.items():
    table = duckdb.read_csv(sys.argv[1] + "/" + name + ".csv*", all_varchar=True, quotechar='"')
    table.select(columns).write_parquet(sys.argv[2] + "/" + name)
"""
IMPORT = """
import sys, pathlib
from ehrcohort.importing import import_records
import_records(pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[2]))
"""


# A child's ru_maxrss starts from its parent's, so the child reports its own peak, in kB. Linux only.
PEAK_MEMORY = """
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    gigabytes: float


def write_copies(demo: Path, folder: Path, copies: int) -> None:
    """The demo's tables many times over, each copy with ids of its own."""
    for table in TABLES:
        rows = f"read_csv({literal(str(next(demo.rglob(f'{table}.csv*'))))}, all_varchar = true)"
        ids = ("subject_id",) if table == "patients" else ("subject_id", "hadm_id")
        renumbered = ", ".join(f"(range + 1) || {column} AS {column}" for column in ids)
        _write(
            f"SELECT rows.* REPLACE ({renumbered}) FROM range({copies}), {rows} rows",
            folder / f"{table}.csv.gz",
        )


def write_full_size(
    folder: Path, *, patients: int = 220_000, stays: int = 550_000, orders: int = 20_000_000
) -> None:
    """MIMIC-IV's tables filled at random with real codes and drug names, in no useful order.

    They are not gzipped, which would take many times longer than making them.
    """

    def pick(values: list[str], salt: int) -> str:
        """Early values are the commonest, as in real records."""
        position = f"floor(pow(hash(range, {salt}) % 10000 / 10000, 3) * {len(values)})::INT + 1"
        return f"[{', '.join(map(literal, values))}][{position}]"

    def start(stay: str) -> str:
        return f"TIMESTAMP '2150-01-01' + to_minutes((hash({stay}) % 5000000)::BIGINT)"

    def coded(codes: list[str], count: int) -> str:
        return f"""SELECT {stay} AS hadm_id, range // {stays} AS seq_num, {pick(codes, 1)} AS icd_code,
            10 AS icd_version FROM range({count})"""

    stay = f"(hash(range) % {stays})::BIGINT"
    diagnoses = [code.code for code in search_codes("e", "diagnosis", 30_000) if code.system == "icd10"]
    procedures = [code.code for code in search_codes("0", "procedure", 12_000) if code.system == "icd10"]
    drugs = [f"{name} {mg} mg" for name in DrugTable().ingredients() for mg in (5, 10, 20, 50)]
    ordered = f"{start(stay)} + to_minutes(range % 7000)"
    queries = {
        "patients": f"""SELECT range AS subject_id, {pick(["F", "M"], 1)} AS gender, 20 + range % 70 AS anchor_age,
            2150 AS anchor_year, NULL AS dod FROM range({patients})""",
        "admissions": f"""SELECT range % {patients} AS subject_id, range AS hadm_id, {start("range")} AS admittime,
            'URGENT' AS admission_type, 0 AS hospital_expire_flag FROM range({stays})""",
        "diagnoses_icd": coded(diagnoses, stays * 12),
        "procedures_icd": coded(procedures, stays * 3 // 2),
        "prescriptions": f"""SELECT {stay} AS hadm_id, {ordered} AS starttime, {ordered} + INTERVAL 2 DAY AS stoptime,
            'MAIN' AS drug_type, {pick(drugs, 1)} AS drug, range % 500 AS dose_val_rx, 'mg' AS dose_unit_rx,
            {pick(["PO", "IV", "SC", "PO/NG", "IH"], 2)} AS route FROM range({orders})""",
    }
    for table, query in queries.items():
        _write(query, folder / f"{table}.csv")


def _write(query: str, path: Path) -> None:
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        database.execute(f"COPY ({query}) TO {literal(str(path))}")


def measure(program: str, source: Path) -> Cost:
    with TemporaryDirectory() as output:
        began = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, "-c", program + PEAK_MEMORY, source, output], stdout=subprocess.PIPE
        )
        printed = child.stdout.read() if child.stdout else b""
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise SystemExit("The measured program failed.")
        return Cost(
            time.perf_counter() - began, usage.ru_utime + usage.ru_stime, int(printed.split()[-1]) / 1e6
        )


def compare(title: str, source: Path, repeats: int) -> None:
    runs = [(measure(BARE_PASS, source), measure(IMPORT, source)) for _ in range(repeats)]
    bare, ours = (min(costs, key=lambda cost: cost.seconds) for costs in zip(*runs, strict=True))
    print(title)
    for name, cost in (("bare DuckDB pass", bare), ("import", ours)):
        print(f"  {name:<17}{cost.seconds:6.1f} s {cost.cpu_seconds:6.1f} s of CPU {cost.gigabytes:5.2f} GB")
    print(
        f"  ratio            {ours.seconds / bare.seconds:6.1f}   {ours.cpu_seconds / bare.cpu_seconds:6.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--demo", type=Path, help="the folder of the open MIMIC-IV demo")
    parser.add_argument(
        "--full", action="store_true", help="220,000 patients, 550,000 stays, 20 million orders"
    )
    arguments = parser.parse_args()
    if not arguments.demo and not arguments.full:
        parser.error("give --demo FOLDER, --full or both")
    if arguments.demo:
        with TemporaryDirectory() as folder:
            write_copies(arguments.demo, Path(folder), 100)
            compare(
                "The MIMIC-IV demo, 100 times (goal: within 3 times, under 1 GB)", Path(folder), repeats=3
            )
    if arguments.full:
        with TemporaryDirectory() as folder:
            write_full_size(Path(folder))
            compare("The size of the full MIMIC-IV (goal: under 4 GB)", Path(folder), repeats=1)


if __name__ == "__main__":
    main()
