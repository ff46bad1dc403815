from ehrcohort.records import Code, Patient, Visit
from wardlens.timeline import timeline
from wardlens.ui.patients import conditions_outside, with_now_in_sight


def patient_with(*visits):
    def visit(number, names):
        codes = tuple(Code("diagnosis", "snomed", name, name, f"snomed:{name}", name) for name in names)
        return Visit(str(number), diagnoses=codes)

    return Patient("p", tuple(visit(number, names) for number, names in enumerate(visits)))


def test_conditions_beyond_the_grid_are_listed_commonest_first():
    patient = patient_with(["gout"], ["stroke"], ["stroke", "asthma"], *[["asthma"]] * 30)
    outside = conditions_outside(patient, timeline(patient, 32, {}))
    assert list(outside.items()) == [("stroke", [1, 2]), ("gout", [0])]
    assert conditions_outside(patient, timeline(patient, 0, {})) == {}


def test_what_is_recorded_now_is_not_all_below_the_fold():
    patient = patient_with("abcde", "abcde", "xyz")
    rows = with_now_in_sight(timeline(patient, 2, {}).conditions, 4, column=2)
    assert "".join(row.name for row in rows) == "abxycdez"
