import pytest

from ehrcohort.terminology.drugs import DrugMatch, DrugTable, class_name, label_name, who_name

TABLE = DrugTable()


@pytest.mark.parametrize(
    ("name", "route", "ingredients", "atc3"),
    [
        ("metoPROLOL succinate ER 50 mg tab", None, "metoprolol", "C07A"),
        ("Metoclopramide", "IV", "metoclopramide", "A03F"),
        ("hydrALAZINE", None, "hydralazine", "C02D"),
        ("hydrOXYzine", None, "hydroxyzine", "N05B"),
        ("Paracétamol 1 g", None, "acetaminophen", "N02B"),
        ("Coumadin®", None, "warfarin", "B01A"),
        ("Solu-MEDROL", None, "methylprednisolone", "H02A"),
        ("Losartan Potassium 50mg", None, "losartan", "C09C"),
        ("atorvastatin calcium", None, "atorvastatin", "C10A"),
        ("Dexamethasone Sodium Phosphate", "IV", "dexamethasone", "H02A"),
        ("Insulin", "SC", "insulin", "A10A"),
        ("Insulin (Lantus)", None, "insulin glargine", "A10A"),
        ("Humalog Mix 75/25", None, "insulin lispro", "A10A"),
        ("glyburide-metformin", None, "glyburide metformin", "A10B"),
        ("Lisinopril/HCTZ 20/12.5 mg", None, "hydrochlorothiazide lisinopril", "C09B"),
        ("Tylenol #3", None, "acetaminophen codeine", "N02A"),
        ("calcium + vitamin D", None, "calcium cholecalciferol", "A12A"),
        ("ACETAMIN/HYDROCODON 325MG/5MG", None, "acetaminophen hydrocodone", "N02A"),
        ("cefazolin 2 g in dextrose 5% 50 mL", None, "cefazolin", "J01D"),
        ("ciprofloxacin in 5% dextrose", None, "ciprofloxacin", "J01M"),
        ("KCl 20 mEq in 0.9% NaCl", "IV", "potassium chloride", "B05X"),
        ("Potassium Chloride", "PO", "potassium chloride", "A12B"),
    ],
)
def test_names_give_ingredients_and_class(name, route, ingredients, atc3):
    match = TABLE.match(name, route)
    assert (" ".join(match.ingredients), match.atc3, match.is_treatment) == (ingredients, atc3, True)


@pytest.mark.parametrize(
    ("name", "route", "atc3", "plain_route"),
    [
        ("Vancomycin", "IV", "J01X", "intravenous"),
        ("Vancomycin", "PO/NG", "A07A", "oral"),
        ("Vancomycin 125 mg capsule", None, "A07A", "oral"),
        ("Ciprofloxacin", "BOTH EYES", "S01A", "eye"),
        ("Ciprofloxacin 0.3% Ophth Soln", "LEFT EAR", "S02A", "ear"),
        ("Erythromycin ophthalmic ointment", "topical", "S01A", "eye"),
        ("Hydrocortisone", "TP", "D07A", "skin"),
        ("Fluticasone", "IH", "R03B", "inhaled"),
        ("Flonase", None, "R01A", "nasal"),
        ("Chlorhexidine 0.12% rinse", "ORAL", "A01A", "mouth"),
        ("Fentanyl patch", "TP", "N02A", "transdermal"),
        ("Naloxone nasal spray", None, "V03A", "nasal"),
        ("diclofenac 1% gel", None, "M02A", "skin"),
        ("tobramycin 0.3%", None, "S01A", None),
        ("ketorolac drops", None, "S01B", None),
        ("lidocaine 1%", None, "N01B", None),
        ("mannitol 20%", None, "B05B", None),
        ("saline spray", None, "R01A", None),
        ("Aspirin 81 mg", "PO", "B01A", "oral"),
        ("Aspirin 325 mg", None, "B01A", None),
        ("Aspirin 0,5 g", None, "N02B", None),
        ("Finasteride 1 mg", None, "D11A", None),
        ("Finasteride 5 mg", None, "G04C", None),
        ("Propecia", "PO", "D11A", "oral"),
        ("warfarin", "see chart", "B01A", None),
    ],
)
def test_route_and_strength_pick_the_class(name, route, atc3, plain_route):
    match = TABLE.match(name, route)
    assert (match.atc3, match.route) == (atc3, plain_route)


@pytest.mark.parametrize(
    ("name", "route"),
    [
        ("", None),
        ("Zorbamycin 10 mg", None),
        ("warfarin/metformin", None),
        ("lisinopril-zorbazide", None),
        ("lisinopril (with zorbazide)", None),
        ("{21 (ethinyl estradiol 0.03 MG / zorbagestrel 1 MG Oral Tablet)} Pack", None),
        ("zorbamab in sodium chloride 0.9%", "IV"),
        ("sodium chloride 0.9% (zorbamab)", "IV"),
        ("sodium lactate solution", None),
        ("Coversyl Plus", None),
        ("hydrocodone 5/325", None),
        ("donepezil 5 mg or placebo", None),
        ("metoprolol", "eye"),
        ("vancomycin cream", None),
        ("latanoprost", "IV"),
        ("fluticasone", None),
        ("ciprofloxacin 0.3% drops", None),
        ("azelastine 0.1%", None),
        ("prednis", None),
        ("Non-Aspirin 325 mg", "PO"),
        ("NO ASPIRIN", None),
        ("aspirin-free", None),
        ("Z99Z", None),
        ("aspirin " * 200, None),
    ],
)
def test_what_is_not_known_is_an_unmapped_treatment(name, route):
    match = TABLE.match(name, route)
    assert (match.ingredients, match.atc3, match.is_treatment) == ((), None, True)


@pytest.mark.parametrize("name", ["B01A tablets", "A10 Blocker", "C07Apharm", "Meto", "Insu", "metformiz"])
def test_a_class_is_never_cut_from_the_start_of_a_name(name):
    assert TABLE.match(name).atc3 is None


@pytest.mark.parametrize(
    "name",
    [
        "Sodium Chloride 0.9% Flush",
        "Heparin Flush (10 units/ml)",
        "Alteplase (Catheter Clearance)",
        "alteplase (CATHFLO ACTIVASE) inj 2 mg",
        "ALTEPLASE 2 MG IJ SOLR",
        "0.9% Sodium Chloride",
        "Sodium Chloride 9 MG/ML Injection",
        "NaCl 0,9%",
        "D5W",
        "Sterile Water",
        "Bag",
        "insulin syringe",
        "blood glucose test strips",
    ],
)
def test_flushes_diluents_and_supplies_are_not_treatments(name):
    match = TABLE.match(name)
    assert not match.is_treatment
    assert match.atc3 is None


@pytest.mark.parametrize(
    ("name", "route"),
    [
        ("Alteplase", "IV"),
        ("alteplase 0.9 mg/kg", "IV"),
        ("alteplase 10 mg", "catheter"),
        ("heparin 25000 units in D5W", "IV catheter"),
    ],
)
def test_a_full_dose_is_not_taken_for_line_care(name, route):
    assert TABLE.match(name, route).atc3 == "B01A"


@pytest.mark.parametrize(
    ("name", "atc3"),
    [
        ("Dextrose 50%", "B05B"),
        ("D50W", "B05B"),
        ("dextrose 25 g IV", "B05B"),
        ("Glucose gel", "V06D"),
        ("Lactated Ringer's", "B05B"),
        ("D5 1/2 NS", "B05B"),
        ("Sodium Chloride 3%", "B05X"),
        ("NaCl 0.9% bolus", "B05X"),
        ("Sodium chloride 1 g tablet", "A12C"),
        ("Heparin 5000 units syringe", "B01A"),
    ],
)
def test_fluids_that_treat_are_kept(name, atc3):
    assert TABLE.match(name).atc3 == atc3


def test_atc_codes_map_to_their_class():
    assert TABLE.match("b01a") == TABLE.match(" B01AF ") == DrugMatch(atc3="B01A")
    assert TABLE.match("B01AA03", "PO") == DrugMatch(("warfarin",), "B01A", "oral")
    assert TABLE.match("A02BC01").ingredients == ("omeprazole",)


def test_display_names():
    assert class_name("B01A") == label_name("B01A") == "Blood thinners"
    assert who_name("B01A") == "Antithrombotic agents"
    assert (class_name("Trial drugs"), who_name("Trial drugs")) == ("Trial drugs", None)
    assert label_name("glyburide + metformin") == "Glyburide + metformin"
