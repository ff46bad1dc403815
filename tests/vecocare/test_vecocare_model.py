from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import logit

from ehrcohort.errors import WardlensError
from ehrcohort.metrics import macro_auprc
from ehrcohort.records import Code, Note, Patient, Visit
from ehrcohort.tasks import diagnosis_cases, multi_hot
from vecocare.model import VecoCare
from vecocare.results import NoPlan

FORETOLD = "20"


def edited(history, **changes):
    return replace(history, visits=(*history.visits[:-1], replace(history.visits[-1], **changes)))


@pytest.fixture(scope="module")
def cases(people):
    return diagnosis_cases(people[240:], every_visit=True)


@pytest.fixture(scope="module")
def snorers(cases):
    return [case.history for case in cases if FORETOLD in case.truth]


@pytest.fixture(scope="module")
def long_history(snorers):
    return next(history for history in snorers if len(history.visits) == 3)


def test_it_learns_and_is_calibrated_overall(model, cases):
    truth = multi_hot([case.truth for case in cases], model.labels)
    probabilities = model.probabilities([case.history for case in cases])
    assert macro_auprc(truth, probabilities) > 2 * truth.mean()
    assert probabilities.sum() == pytest.approx(truth.sum(), rel=0.1)


def test_a_foretelling_word_is_attended_and_explains_the_diagnosis(model, snorers):
    attended = []
    for history in snorers:
        words = sorted(model.predict(history).note.words, key=lambda word: -word.weight)
        attended.append("snoring" in [word.text for word in words[:2]])
    assert np.mean(attended) >= 0.8
    assert np.mean(model.probabilities(snorers)[:, model.labels.index(FORETOLD)] > 0.5) >= 0.8
    assert model.explain(snorers[0], FORETOLD).words[0].key == "snoring"


def test_rescaling_the_weights_rescales_the_logits(model, long_history):
    other = replace(model, network=deepcopy(model.network))
    other.network.word_path.blend = torch.tensor([1.0, 0, 0])
    before = logit(other.probabilities([long_history])) - logit(model.prevalence)
    other.network.rescale(torch.tensor(0.5), torch.tensor(0.25))
    after = logit(other.probabilities([long_history])) - logit(model.prevalence)
    np.testing.assert_allclose(after, before / 2 + 0.25, atol=1e-3)


def test_the_predicted_visit_and_later_ones_are_never_read(model, people):
    patient = next(patient for patient in people[240:] if len(patient.visits) == 4)
    other = replace(patient, visits=patient.visits[:2] + people[0].visits)
    first, second = (diagnosis_cases([p], every_visit=True)[1].history for p in (patient, other))
    assert model.predict(first) == model.predict(second)


def test_a_death_is_never_read(model, long_history):
    assert model.predict(replace(edited(long_history, died=True), deceased=True)) == model.predict(
        long_history
    )


def test_a_patient_scores_the_same_alone_in_a_batch_and_with_codes_in_another_order(model, cases):
    histories = [case.history for case in cases[:12]] + [edited(cases[0].history.first(1), notes=())]
    for history, expected in zip(histories, model.probabilities(histories), strict=True):
        reordered = edited(history, diagnoses=history.visits[-1].diagnoses[::-1])
        shown = {diagnosis.code: diagnosis.probability for diagnosis in model.predict(reordered).diagnoses}
        np.testing.assert_allclose([shown[label] for label in model.labels], expected, atol=1e-5)


def test_visits_count_by_their_place_in_time_not_their_id(model, long_history):
    renamed = tuple(replace(visit, visit_id=str(-index)) for index, visit in enumerate(long_history.visits))
    swapped = tuple(replace(a, date=b.date) for a, b in zip(renamed[::-1], renamed, strict=True))
    own, same, other = model.probabilities([long_history, *(Patient("x", v) for v in (renamed, swapped))])
    np.testing.assert_allclose(own, same, atol=1e-6)
    assert not np.allclose(own, other, atol=1e-3)


def test_threads_agree_and_leave_the_weights_alone(model, snorers):
    def ask(history):
        chances = {diagnosis.code: diagnosis.probability for diagnosis in model.predict(history).diagnoses}
        return chances | {f"word {word.key}": word.drop for word in model.explain(history, FORETOLD).words}

    before = {name: tensor.clone() for name, tensor in model.network.state_dict().items()}
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, snorers[:4])) == [
            pytest.approx(ask(history), abs=1e-6) for history in snorers[:4]
        ]
    torch.testing.assert_close(dict(model.network.state_dict()), before, rtol=0, atol=0)


def test_peers_are_other_training_patients_like_and_unlike_this_one(model, people):
    training = {patient.patient_id: patient for patient in people[:200]}
    assert set(model.memory.patient_ids) == set(training)
    alike = {"similar": [], "dissimilar": []}
    for patient in people[:20]:
        prediction = model.predict(patient.first(-1))
        for channel, shares in alike.items():
            peers = getattr(prediction, channel)
            assert len({peer.patient_id for peer in peers} - {patient.patient_id}) == 10
            assert [peer.weight for peer in peers] == sorted((peer.weight for peer in peers), reverse=True)
            assert all(peer.visit_id == training[peer.patient_id].visits[-2].visit_id for peer in peers)
            shares += [int(peer.patient_id[1:]) % 2 == int(patient.patient_id[1:]) % 2 for peer in peers]
        assert 1 <= prediction.similar_spread.effective_patients <= model.settings.neighbours
    assert np.mean(alike["similar"]) > 0.9 and np.mean(alike["dissimilar"]) < 0.5


def test_the_peers_shown_produce_the_answer(model, long_history):
    row = model.memory.patient_ids.index(model.predict(long_history).similar[0].patient_id)
    outcomes = model.memory.outcomes.clone()
    outcomes[row] ^= True
    other = replace(model, memory=replace(model.memory, outcomes=outcomes))
    assert abs(other.probabilities([long_history]) - model.probabilities([long_history])).max() > 1e-3


def test_each_drop_is_what_editing_the_record_gives(model, long_history):
    explanation = model.explain(long_history, FORETOLD)
    visits, code = long_history.visits, explanation.codes[0]
    without_code = [replace(v, diagnoses=tuple(c for c in v.diagnoses if c.code != code.key)) for v in visits]
    edits = [
        (
            explanation.words[0],
            edited(long_history, notes=(Note(visits[-1].note.replace("snoring", "")),)).visits,
        ),
        (code, without_code),
        (explanation.drugs[0], [replace(visit, orders=()) for visit in visits]),
        (next(removal for removal in explanation.visits if removal.key == visits[0].visit_id), visits[1:]),
    ]
    for removal, rest in edits:
        probability = model.probabilities([Patient("x", tuple(rest))])[0, model.labels.index(FORETOLD)]
        assert removal.drop == pytest.approx(explanation.probability - probability, abs=1e-5)
    assert explanation.similar_adds and explanation.dissimilar_adds
    with pytest.raises(WardlensError, match="does not predict"):
        model.explain(long_history, "no such group")


def test_one_explainer_serves_every_label(model, long_history):
    explainer, first = model.explainer(long_history), long_history.visits[0]
    whole, rest = model.probabilities([long_history, Patient("x", long_history.visits[1:])])
    for label, chance, without in zip(model.labels, whole, rest, strict=True):
        explanation = explainer.explain(label)
        drop = next(removal.drop for removal in explanation.visits if removal.key == first.visit_id)
        assert (explanation.probability, drop) == pytest.approx((chance, chance - without), abs=1e-5)


def test_a_long_note_is_cut_and_keeps_its_characters(model, long_history):
    text = "Ünknown [**Name**] " + "snoring, " * 60
    note = model.predict(edited(long_history, notes=(Note(text),))).note
    assert note.text == text and len(note.words) == model.settings.max_words
    assert all(text[word.start : word.end] == word.text for word in note.words)
    assert text[note.cut_at :] == "snoring, " * 21
    assert [word.known for word in note.words[:2]] == [False, True]
    np.testing.assert_allclose(np.sum([word.heads for word in note.words], 0), [1] * 4, atol=1e-5)
    assert model.predict(long_history).note.cut_at is None


@pytest.mark.parametrize(("group", "known"), [("3", True), ("999", False)])
def test_one_unseen_diagnosis_is_reported_and_answered(model, group, known):
    code = Code("diagnosis", "icd10", "Z99", "New", group, "Group")
    patient = Patient("new", (Visit("v", diagnoses=(code,)),))
    prediction = model.predict(patient)
    assert [(unseen.code, unseen.read_as_group) for unseen in prediction.unseen_codes] == [("Z99", known)]
    assert prediction.note is None and "notes" in prediction.parts_off
    assert [diagnosis.code for diagnosis in prediction.diagnoses if diagnosis.recorded] == [group] * known
    assert np.isfinite(model.explain(patient, "3").visits[0].drop)
    with pytest.raises(WardlensError, match="no visit"):
        model.predict(patient.first(0))


def test_the_transport_plan_keeps_its_marginals_or_says_why_there_is_none(model, long_history):
    plan = model.transport_plan(long_history)
    assert plan.visit_ids == tuple(visit.visit_id for visit in long_history.visits)
    np.testing.assert_allclose(plan.mass.sum(1), [1 / 3] * 3)
    np.testing.assert_allclose(plan.mass.sum(0), [1 / len(plan.note.words)] * len(plan.note.words))
    assert "at least 3 visits" in model.transport_plan(long_history.first(2)).reason
    assert isinstance(model.transport_plan(edited(long_history.first(1), notes=())), NoPlan)


def test_embeddings(model, long_history):
    spaces = model.embed([long_history, edited(long_history.first(1), notes=())])
    missing = {name: np.isnan(vectors).any(1).tolist() for name, vectors in spaces.items()}
    assert missing == {"sequence": [False, False], "note": [False, True], "fused": [False, False]}
    keys, vectors = model.code_embeddings()
    assert vectors.shape == (len(keys), 32) and long_history.visits[0].diagnoses[0].key in keys
    assert model.embed([])["fused"].shape == (0, 32) and len(model.probabilities([])) == 0


def test_alignment_brings_held_out_sequences_to_their_notes(model, people):
    sample = model.alignment_sample
    assert set(sample.patient_ids) == {patient.patient_id for patient in people[200:240]}
    assert sample.after.own_note_rate(5) > 2 * sample.before.own_note_rate(5)


def test_a_saved_model_answers_the_same(model, long_history, tmp_path):
    model.save(tmp_path)
    loaded = VecoCare.load(tmp_path)
    assert loaded.predict(long_history) == model.predict(long_history)
    assert (loaded.settings, loaded.curves) == (model.settings, model.curves)
    np.testing.assert_array_equal(loaded.alignment_sample.after.notes, model.alignment_sample.after.notes)
