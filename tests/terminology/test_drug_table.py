"""The table's own consistency, its agreement with WHO's index, and its coverage of the open samples."""

import csv
import gzip
import zipfile
from collections import Counter

import pytest

from benchmarks.drug_coverage import coverage, outcomes, samples
from ehrcohort.terminology.data_files import data_rows
from ehrcohort.terminology.drug_classes import classes
from ehrcohort.terminology.drug_entries import entries
from ehrcohort.terminology.drug_names import common_words, phrase
from ehrcohort.terminology.drug_routes import ROUTES, Use
from ehrcohort.terminology.drugs import DrugTable, class_name, who_name

TABLE = DrugTable()

# WHO names these by their kind ("electrolytes", "silicones") or in Latin, so no name can be compared.
NAMED_BY_KIND = {
    "A03AX13", "A03AX15", "A06AG06", "A07FA01", "A09AA02", "B02BD01", "B05BA03", "B05BA10", "B05BB01",
    "C10AX06", "N06AX25", "R01AX10", "R03AA01", "R07AA02", "S01XA20", "V03AB24", "A04AD12", "N05CM09",
    "A02AD01", "A02AF02", "A06AD10", "B05BB02", "D01AA20", "D01AC20", "G02BB01", "G02BA03", "J06BA02",
    "J07BF03", "J07BM03", "J07BX05", "R05FA02",
}  # fmt: skip


@pytest.fixture(scope="module")
def index(shared_data):
    with gzip.open(shared_data / "reference/atc-index-2026.csv.gz", "rt", encoding="utf-8") as file:
        return {row["atc_code"]: row["atc_name"] for row in csv.DictReader(file)}


def spellings(entry):
    return [*map(phrase, entry.ingredients), *(name.partition("@")[0] for name in entry.names)]


def test_every_name_has_one_meaning():
    names = [name.partition("@")[0] for entry in entries() for name in entry.names]
    assert [name for name in names if name != phrase(name)] == []
    assert [name for name, count in Counter(names).items() if count > 1] == []
    assert set(names) & set(TABLE.ingredients()) == set()
    assert {name for name in names if name in common_words("name")} <= {"sodium phos", "sod phosphate"}


@pytest.mark.parametrize("place", ["name", "route"])
def test_every_common_word_has_one_role(place):
    rows = [row for row in data_rows("drug_words.csv") if row["place"] in (place, "both")]
    roles = {(word, row["role"]) for row in rows for word in row["words"].split("|")}
    assert [word for word, count in Counter(word for word, _ in roles).items() if count > 1] == []


def test_every_name_reaches_its_own_row():
    for entry in entries():
        uses = [Use.parse(text) for text in entry.atc.removeprefix("?").split()]
        assert all(use.routes <= set(ROUTES) and use.code[:4] in classes() for use in uses), entry
        for name in [" + ".join(entry.ingredients), *(name.partition("@")[0] for name in entry.names)]:
            found = (TABLE.match(name, route).ingredients for route in (None, *ROUTES))
            assert not uses or tuple(sorted(entry.ingredients)) in found, name


def test_plain_names_are_distinct_and_short():
    names = [class_name(atc3) for atc3 in classes()]
    assert len(set(names)) == len(names)
    assert max(map(len, names)) <= 38


def test_every_class_has_whos_name(index):
    expected = {code: name.lower() for code, name in index.items() if len(code) == 4}
    assert {atc3: who_name(atc3).lower() for atc3 in classes()} == expected


def test_every_code_is_in_whos_index(index):
    assert [code for entry in entries() for code in entry.codes if code not in index] == []


def test_whos_name_for_each_code_is_that_drug(index):
    own = {}
    for entry in entries():
        if len(entry.ingredients) == 1:
            own.setdefault(*entry.ingredients, []).extend(spellings(entry))
    wrong = []
    for entry in entries():
        known = [*spellings(entry), *(name for one in entry.ingredients for name in own.get(one, []))]
        words = {word for name in known for word in name.split() if len(word) > 2}
        for code in set(entry.codes) - NAMED_BY_KIND:
            official = phrase(index[code])
            is_group = len(code) < 7 or (
                len(entry.ingredients) > 1 and code[5] != "0" and "combinations" in official
            )
            if not is_group and not words & set(official.split()):
                wrong.append((code, official, sorted(entry.ingredients)))
    assert not wrong, "\n".join(map(str, wrong))


def test_coverage_of_the_open_samples(shared_data):
    for name, orders in samples(shared_data).items():
        assert coverage(outcomes(TABLE, orders)) >= 0.97, name


def test_diabetes_130_columns_are_drugs(shared_data):
    with zipfile.ZipFile(shared_data / "diabetes-130/dataset_diabetes.zip") as archive:
        member = next(name for name in archive.namelist() if name.endswith("diabetic_data.csv"))
        header = archive.open(member).readline().decode().split(",")
    # Two columns name no known drug, and no visit in the dataset has them.
    columns = header[header.index("metformin") : header.index("change")]
    assert [column for column in columns if not TABLE.match(column).ingredients] == ["examide", "citoglipton"]
