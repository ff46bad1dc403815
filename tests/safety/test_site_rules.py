import gzip
from importlib.resources import files

import pytest

from ehrcohort.errors import WardlensError
from ehrcohort.records import Order, Patient, Visit
from ehrcohort.safety import RuleSet, check

HEADER = "drug_a,drug_b,severity,mechanism,reason,advice,source\n"
ROW = "Coumadin,NSAIDs|paracetamol,Major,Bleeding,They add up.,Avoid.,Our formulary\n"
DDINTER = "DDInterID_A,Drug_A,DDInterID_B,Drug_B,Level\n"


def load(folder, content, name="rules.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return RuleSet.from_file(folder / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rules.csv", HEADER + ROW),
        (
            "rules.csv",
            "\ufeff" + (HEADER.upper() + "\n" + ROW + ",,,,,,\n").replace(",", ";").replace("\n", "\r\n"),
        ),
        ("our rules [2].csv.gz", gzip.compress((HEADER + ROW).encode())),
    ],
)
def test_a_sites_rules_replace_the_built_in_ones(tmp_path, name, content):
    rules = load(tmp_path, content, name)
    assert (rules.name, len(rules)) == (name, 1)
    orders = tuple(Order(drug, (drug,)) for drug in ("warfarin", "acetaminophen", "amiodarone"))
    (alert,) = check(Patient("p", (Visit("v", orders=orders),)), {}, rules).all
    assert (alert.drugs, alert.severity) == (("warfarin", "acetaminophen"), "major")
    assert alert.sources[0].title == "Our formulary"


def test_the_built_in_file_serves_as_a_template():
    loaded = RuleSet.from_file(files("ehrcohort.safety") / "data" / "interactions.csv")
    assert list(map(repr, loaded.rules)) == list(map(repr, RuleSet.built_in().rules))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + ROW + ROW.replace("Major", "grave"), "rules.csv, line 3: the severity is grave"),
        (HEADER + ROW.replace("Coumadin", "warfrin"), "rules.csv, line 2: warfrin is not a known drug"),
        (HEADER + ROW.replace("Coumadin", "Bactrim"), "line 2: bactrim has several ingredients"),
        (HEADER + ROW.replace("Coumadin", "warfarin@gut"), "line 2: gut is not a route"),
        (HEADER + ROW.replace("Avoid.", ""), "line 2: advice is empty"),
        (HEADER + ROW + "a,b\n", "rules.csv, line 3: "),
        (DDINTER + "1,Warfarin,2,Aspirin,Huge\n", "line 2: the level is Huge"),
        ("drug_a,drug_b\nwarfarin,aspirin\n", "no column named severity"),
        (HEADER, "no usable rule"),
        ("", "is empty"),
    ],
)
def test_a_bad_file_is_refused_with_its_place_and_cause(tmp_path, content, message):
    with pytest.raises(WardlensError, match=message):
        load(tmp_path, content)


def test_a_wrong_path_is_refused(tmp_path):
    with pytest.raises(WardlensError, match="does not exist"):
        RuleSet.from_file(tmp_path / "absent.csv")
    with pytest.raises(WardlensError, match="Save it as CSV"):
        RuleSet.from_file(tmp_path)


def test_ddinter_keeps_graded_rules_between_known_systemic_drugs(tmp_path):
    partners = ("Acetylsalicylic acid,Major", "Diclofenac (topical),Moderate", "Zorbex,Major", "Senna,Minor")
    rows = (f"1,Warfarin,2,{partner}\n" for partner in partners)
    rules = load(tmp_path, DDINTER + "".join(rows))
    assert (len(rules), rules.unknown_drugs) == (1, ("Zorbex",))
    assert rules.between("aspirin", "warfarin")[0].severity == "major"


def test_a_real_ddinter_download(shared_data):
    rules = RuleSet.from_file(shared_data / "reference" / "ddinter_downloads_code_V.csv.gz")
    assert len(rules) > 1000
    assert rules.between("dolutegravir", "calcium acetate")[0].severity == "major"
