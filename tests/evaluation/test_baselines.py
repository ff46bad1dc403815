from dataclasses import replace

import numpy as np
import pytest

from ehrcohort.records import Code, Note, Order, Patient, Visit
from ehrcohort.tasks import cases_of, medication_labels
from wardlens.evaluation.baselines import fit_baselines


@pytest.fixture(scope="module")
def fitted(trained):
    cohort = trained.cohort
    training, validation, test = (
        list(cohort.patients(cohort.ids(s))) for s in ("train", "validation", "test")
    )
    histories = [case.history for case in cases_of("medications", test)]
    return fit_baselines("medications", training, validation, medication_labels(training)), histories


def test_no_baseline_reads_the_drugs_that_it_is_asked_for(fitted):
    baselines, histories = fitted
    blind = [
        replace(h, visits=(*h.visits[:-1], replace(h.visits[-1], orders=(), notes=(), stopped=())))
        for h in histories
    ]
    assert list(baselines) == ["frequency", "repeat", "logistic", "boosted"]
    for baseline in baselines.values():
        assert np.array_equal(baseline.probabilities(histories), baseline.probabilities(blind))


def test_a_patient_scores_the_same_alone(fitted):
    baselines, histories = fitted
    for baseline in baselines.values():
        alone = baseline.probabilities(histories[2:3])[0]
        assert alone == pytest.approx(baseline.probabilities(histories)[2], abs=1e-6)


def test_repeat_ranks_the_last_drugs_first(fitted):
    baselines, histories = fitted
    history = next(h for h in histories if len(h.visits) > 1 and h.visits[-2].medications)
    raised = baselines["repeat"].probabilities([history]) > baselines["frequency"].probabilities([history])
    labels = np.array(baselines["repeat"].labels)
    assert set(labels[raised[0]]) == history.visits[-2].medications & set(labels)


def diagnosis(group):
    return Code("diagnosis", "icd9", group, group, group, group)


def told_by(clue, number):
    """A patient whose answer, A or B, only the clue gives away."""
    answer = "AB"[number % 2]
    clues = {"site": {"site": answer}, "note": {"notes": (Note(f"sign{answer}"),)}}[clue]
    drugs = (Order(answer, label=answer),) if clue == "site" else ()
    first = Visit("1", diagnoses=(diagnosis("X"),), orders=drugs, **clues)
    return Patient(str(number), (first, Visit("2", diagnoses=(diagnosis(answer),))))


@pytest.mark.parametrize(("task", "clue"), [("medications", "site"), ("diagnoses", "note")])
def test_the_learners_get_the_models_inputs(task, clue):
    patients = [told_by(clue, number) for number in range(222)]
    baselines = fit_baselines(task, patients[:200], patients[200:220], ["A", "B"])
    asked = [case.history for case in cases_of(task, patients[220:])]
    for method in ("logistic", "boosted"):
        assert (baselines[method].probabilities(asked) > 0.7).tolist() == [[True, False], [False, True]]


def test_the_learners_know_which_drug_was_stopped():
    def patient(number):
        kept, stopped = ("AB", "BA")[number % 2]
        both, last = (tuple(Order(name, label=name) for name in names) for names in ("AB", kept))
        first = Visit("1", diagnoses=(diagnosis("X"),), orders=both, stopped=(stopped,))
        return Patient(str(number), (first, replace(first, visit_id="2", orders=last, stopped=())))

    patients = [*map(patient, range(222))]
    baselines = fit_baselines("medications", patients[:200], patients[200:220], ["A", "B"])
    for method in ("logistic", "boosted"):
        assert (baselines[method].probabilities(patients[220:]) > 0.7).tolist() == [
            [True, False],
            [False, True],
        ]


def test_the_learners_read_the_indications():
    """No two patients share a code or a group, so only the table ties a fracture to opioids."""

    def patient(number):
        code, drug = (f"{'SQ'[number % 2]}72{number}", ("N02A", "C03C")[number % 2])
        coded = Code("diagnosis", "icd10", code, code, code, code)
        return Patient(str(number), (Visit("1", diagnoses=(coded,), orders=(Order(drug, (), drug, drug),)),))

    patients = [*map(patient, range(222))]
    baselines = fit_baselines("medications", patients[:200], patients[200:220], ["N02A", "C03C"])
    for method in ("logistic", "boosted"):
        assert (baselines[method].probabilities(patients[220:])[:, 0] > 0.5).tolist() == [True, False]
