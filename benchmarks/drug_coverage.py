"""How much of each open sample's drug orders the drug table maps, and how fast.

python -m benchmarks.drug_coverage DATA_FOLDER [--list]
"""

import argparse
import csv
import gzip
import io
import json
import time
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ehrcohort.terminology.drugs import DrugTable

Orders = Counter[tuple[str, str]]


def rows(path: Path) -> Iterator[dict[str, str]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        yield from csv.DictReader(file)


def mimic(path: Path) -> Orders:
    return Counter((row["drug"], row["route"]) for row in rows(path) if row["drug_type"] != "BASE")


def eicu(path: Path) -> Orders:
    named = (row for row in rows(path) if row["drugname"] and row["drugordercancelled"] != "Yes")
    return Counter((row["drugname"], row["routeadmin"]) for row in named)


def fhir(resources: Iterable[dict[str, Any]]) -> Orders:
    """Requests that name their drug, and the Medication resources that the others point to."""
    fields = {"MedicationRequest": "medicationCodeableConcept", "Medication": "code"}
    concepts = (resource.get(fields.get(resource["resourceType"], "")) for resource in resources)
    return Counter((concept["coding"][0]["display"], "") for concept in concepts if concept)


def bundles(folder: Path) -> Iterator[dict[str, Any]]:
    for path in sorted(folder.glob("*.json.gz")):
        yield from (entry["resource"] for entry in json.loads(gzip.decompress(path.read_bytes()))["entry"])


def omop(path: Path) -> Orders:
    with zipfile.ZipFile(path) as archive:
        members = {Path(name).name: name for name in archive.namelist()}
        concepts, exposures = (
            list(csv.DictReader(io.StringIO(archive.read(members[table]).decode())))
            for table in ("CONCEPT.csv", "DRUG_EXPOSURE.csv")
        )
    names = {row["concept_id"]: row["concept_name"] for row in concepts}
    return Counter((names.get(row["drug_concept_id"], ""), "") for row in exposures)


def samples(data: Path) -> dict[str, Orders]:
    bulk = gzip.decompress((data / "synthea-bulk-fhir-10/MedicationRequest.000.ndjson.gz").read_bytes())
    synthea = rows(data / "synthea-csv-sample/medications.csv.gz")
    return {
        "MIMIC-IV demo": mimic(data / "mimic-iv-demo-2.2/hosp/prescriptions.csv.gz"),
        "MIMIC-III demo": mimic(data / "mimic-iii-demo-1.4/PRESCRIPTIONS.csv"),
        "eICU demo": eicu(data / "eicu-demo-2.0.1/medication.csv.gz"),
        "Synthea CSV": Counter((row["DESCRIPTION"], "") for row in synthea),
        "Synthea FHIR bundles": fhir(bundles(data / "synthea-fhir-r4-notes")),
        "Synthea bulk FHIR": fhir(map(json.loads, bulk.splitlines())),
        "Synthea OMOP": omop(data / "omop-synthea27nj-5.4/Synthea27Nj_5.4.zip"),
    }


def outcomes(table: DrugTable, orders: Orders) -> Counter[str]:
    counts: Counter[str] = Counter()
    for order, count in orders.items():
        match = table.match(*order)
        counts["mapped" if match.atc3 else "unmapped" if match.is_treatment else "set aside"] += count
    return counts


def coverage(counts: Counter[str]) -> float:
    return counts["mapped"] / (counts["mapped"] + counts["unmapped"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the open samples")
    parser.add_argument("--list", action="store_true", help="print every name and what it maps to")
    arguments = parser.parse_args()

    started = time.process_time()
    table = DrugTable()
    print(
        f"{len(table.ingredients()):,} ingredients, loaded in {(time.process_time() - started) * 1e3:.0f} ms"
    )
    found = samples(arguments.data)
    print(f"{'sample':22}{'orders':>8}{'set aside':>11}{'unmapped':>10}{'coverage':>10}")
    for name, orders in found.items():
        counts = outcomes(table, orders)
        print(
            f"{name:22}{orders.total():8,}{counts['set aside']:11,}{counts['unmapped']:10,}{coverage(counts):10.1%}"
        )
    distinct = sum(found.values(), Counter())
    started = time.process_time()
    matches = {order: table.match(*order) for order in distinct}
    print(
        f"{(time.process_time() - started) / len(distinct) * 1e6:.0f} µs for each of {len(distinct):,} names"
    )
    if arguments.list:
        for order, count in distinct.most_common():
            print(count, *order, matches[order], sep="\t")


if __name__ == "__main__":
    main()
