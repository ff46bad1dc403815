import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ehrcohort.errors import WardlensError
from ehrcohort.terminology.drugs import DrugMatch, DrugTable

SITE = """\
name,ingredients,class,route,treatment
Zorbamab,,L04AC,,
Cardiopril,lisinopril,,,
apixaban,,DOACs,,
ciprofloxacin,,Restricted antibiotics,,
Magic mouthwash,lidocaine + Benadryl,A01A,,
vancomycin,,D06A,skin,
Pharmacy consult,,,,no
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "site.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return DrugTable(path)

    return load


def test_a_site_adds_drugs_and_names(load):
    table = load(SITE)
    assert table.match("ZORBAMAB 20 mg injection") == DrugMatch(("zorbamab",), "L04A", "injection")
    assert table.match("Cardiopril 10 mg") == DrugMatch(("lisinopril",), "C09A")
    assert table.match("Cardiopril/HCTZ").atc3 == "C09B"
    assert table.match("magic mouthwash").ingredients == ("diphenhydramine", "lidocaine")
    assert table.match("zorbamab/warfarin").atc3 is None
    assert not table.match("PHARMACY CONSULT").is_treatment
    assert "zorbamab" in table.ingredients()
    assert DrugTable().match("zorbamab").atc3 is None


def test_a_group_takes_a_drug_under_all_its_names(load):
    table = load(SITE)
    assert {table.match(name).atc3 for name in ("apixaban", "Eliquis 5 mg tablet", "B01AF02")} == {"DOACs"}


def test_routes_limit_a_row(load):
    table = load(SITE)
    assert table.match("vancomycin cream").atc3 == "D06A"
    assert table.match("vancomycin", "IV").atc3 == "J01X"
    assert table.match("Cipro", "PO").atc3 == "Restricted antibiotics"
    assert table.match("ciprofloxacin", "eye").atc3 == "S01A"


def test_a_row_for_one_route_leaves_the_others_as_they_were(load):
    table = load("name,class,route\nsodium chloride,Nasal care,nasal\nPropecia,Hair loss,rectal\n")
    assert table.match("sodium chloride", "nasal").atc3 == "Nasal care"
    assert not table.match("sodium chloride 0.9%", "IV").is_treatment
    assert table.match("Propecia", "PO").atc3 == "D11A"


def test_a_row_for_one_product_leaves_its_ingredient_alone(load):
    table = load("name,class\nAspirin 300 mg,N02B\n")
    assert (table.match("aspirin 300mg").atc3, table.match("aspirin 81 mg").atc3) == ("N02B", "B01A")


@pytest.mark.parametrize("opening", ["\ufeff", "sep=;\r\n", "Our formulary, 2024\r\n\r\n"])
def test_a_file_as_a_spreadsheet_saves_it(load, opening):
    table = load(f"{opening} Name ;CLASS;\r\n\r\nZorbamab;l04a;\r\n;;\r\n")
    assert table.match("zorbamab").atc3 == "L04A"


def test_a_parquet_file(tmp_path):
    pq.write_table(pa.table({"name": ["Zorbamab"], "class": ["L04A"]}), tmp_path / "site.parquet")
    assert DrugTable(tmp_path / "site.parquet").match("zorbamab").atc3 == "L04A"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,class\nok,B01A\nzorb,B01Z\n", r'site.csv, line 3: "B01Z" is not an ATC class'),
        ("name,class\nzorb,B01\n", "line 2.*not an ATC class"),
        ("name,class\n,B01A\n", "line 2: the name is empty"),
        ("name,class\nzorb,\n", "line 2: the class of .* is not known"),
        ("name,class,route\nzorb,B01A,sideways\n", "line 2.*not a route"),
        ("name,treatment\nzorb,maybe\n", "line 2.*yes or no"),
        ("name,class\nzorb,B01A\nZORB,C07A\n", "line 3.*differently in .*line 2"),
        ("name,class\nzorb 1,5 mg,B01A\n", "line 2.*this row has 3"),
        ('name,class\n"zorb,B01A\nother,C07A\n', "not closed"),
        ("drug,atc\nzorb,B01A\n", "no column named name"),
        ("name,clas\napixaban,DOACs\n", "a column named clas"),
        ("", "is empty"),
        ("name,class\ncafé,B01A\n".encode("latin-1"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_the_row_and_cause(load, content, message):
    with pytest.raises(WardlensError, match=message):
        load(content)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(WardlensError, match="does not exist"):
        DrugTable(tmp_path / "absent.csv")
