import pytest

from ehrcohort.records import Order, Visit
from ehrcohort.terminology.codes import _book, code_patterns, describe
from ehrcohort.terminology.data_files import data_rows
from ehrcohort.terminology.indications import Indicated, built_in_indications

CLASSES = Indicated(built_in_indications(), ["H03A", "C03C", "A12B", None])


def coded(*codes, kind="diagnosis"):
    return Visit("1", diagnoses=tuple(describe(kind, *code.split()) for code in codes))


def test_every_class_exists_and_has_one_strength_for_a_reason():
    known = {row["atc3"] for row in data_rows("drug_classes.csv")}
    assert len({each.reason for each in CLASSES.table.all}) == len(CLASSES.table.all)
    for each in CLASSES.table.all:
        usually, sometimes = each.classes
        assert set() < usually | sometimes <= known and not usually & sometimes, each.reason


def test_every_pattern_matches_a_real_code():
    for row in data_rows("indications.csv"):
        for system in ("icd9", "icd10"):
            book = _book(row["kind"], system)
            for written in row[system].split():
                pattern = code_patterns({system: written})[system]
                near = book.under(written[0]) + [code for code in book.names if code not in book.groups]
                assert any(map(pattern.match, near)), written


def test_both_icd_versions_call_for_the_same_drugs_and_a_reason_counts_once():
    ninth, tenth = coded("icd9 244.9", "icd9 428.0"), coded("icd10 E03.9", "icd10 I50.9", "icd10 I11.0")
    assert CLASSES.counts([ninth, tenth]).tolist() == [[[1, 1, 0, 0], [0, 0, 1, 0]]] * 2
    assert CLASSES.reasons(tenth) == {"H03A": ["underactive thyroid"], "C03C": ["heart failure"]}


def test_the_same_characters_in_another_system_or_kind_call_for_nothing():
    others = [coded("icd9 E030"), coded("local 2449"), coded("icd9 428", kind="procedure")]
    assert not CLASSES.counts(others).any()


def test_an_ingredient_takes_the_class_that_it_is_most_often_ordered_as():
    orders = [Order("vancomycin", atc3=atc3, label="vancomycin") for atc3 in ("A07A", "J01X", "J01X")]
    assert Indicated.of([Visit("1", orders=tuple(orders))], ["vancomycin", "other"]).classes == ["J01X", None]


@pytest.mark.parametrize(
    ("kind", "code", "atc3"),
    [
        ("diagnosis", "K57.30", "J01X"),  # diverticulosis without infection
        ("diagnosis", "I69.151", "B01A"),  # after a brain haemorrhage
        ("procedure", "03VG3DZ", "B01A"),  # coiling an aneurysm
        ("diagnosis", "E83.41", "B05X"),  # high magnesium
        ("diagnosis", "F11.21", "N07B"),  # in remission
        ("diagnosis", "E05.40", "H03B"),  # from taking thyroid hormone
    ],
)
def test_a_near_neighbour_of_a_reason_is_not_given_as_one(kind, code, atc3):
    assert not Indicated(built_in_indications(), [atc3]).reasons(coded(f"icd10 {code}", kind=kind))
