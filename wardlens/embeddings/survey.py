"""Takes a whole cohort through a model, a batch of patients at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import entr

from ehrcohort.cohort import Cohort
from ehrcohort.metrics import average_precision, jaccard
from ehrcohort.progress import Progress, Reporter
from ehrcohort.records import Patient
from ehrcohort.tasks import Case, diagnosis_cases, medication_cases, multi_hot
from wardlens.embeddings.shelf import Arrays

if TYPE_CHECKING:
    from metadrug.model import MetaDrug
    from vecocare.model import VecoCare

PATIENTS_PER_STEP = 500


def survey_metadrug(model: "MetaDrug", cohort: Cohort, report: Reporter) -> tuple[Arrays, Arrays]:
    """Each space's vectors; and the facts: each space's rows, "score" by patient and "uncertainty" by visit."""

    def step(patients: Sequence[Patient]) -> Arrays:
        found = model.embed([p.first(count + 1) for p in patients for count in range(len(p.visits))])
        latest = np.cumsum([len(patient.visits) for patient in patients]) - 1
        scores = _scores(patients, medication_cases(patients), partial(_jaccard, model))
        by_patient = {n.replace(" ", "-"): found[n][latest] for n in ("patient", "head before", "head after")}
        return by_patient | {"visit": found["visit"], "uncertainty": found["uncertainty"], "score": scores}

    vectors = _in_steps(step, cohort.patients(notes=False), "MetaDrug reads the cohort", len(cohort), report)
    facts = {name: vectors.pop(name) for name in ("score", "uncertainty")}
    vectors["visit"][np.diff(cohort.visit_codes.indptr) == 0] = np.nan
    return _without_gaps(vectors, facts)


def survey_vecocare(model: "VecoCare", cohort: Cohort, report: Reporter) -> tuple[Arrays, Arrays]:
    """As for MetaDrug. Uncertainty is the mean of −p·log₂p − (1 − p)·log₂(1 − p) over labels, at latest visits."""

    def step(patients: Sequence[Patient]) -> Arrays:
        chances = model.probabilities(patients)
        return model.embed(patients) | {
            "entropy": (entr(chances) + entr(1 - chances)).mean(1) / np.log(2),
            "score": _scores(patients, diagnosis_cases(patients), partial(_average_precision, model)),
        }

    vectors = _in_steps(step, cohort.patients(), "VecoCare reads the cohort", len(cohort), report)
    uncertainty = np.full(cohort.visit_table.num_rows, np.nan, np.float32)
    uncertainty[cohort.visit_starts[1:] - 1] = vectors.pop("entropy")
    facts = {"score": vectors.pop("score"), "uncertainty": uncertainty}
    learned = dict(zip(*model.code_embeddings(), strict=True))
    unseen = np.full(model.settings.width, np.nan, np.float32)
    vectors["code"] = np.array([learned.get(code.key, unseen) for code in cohort.codes])
    return _without_gaps(vectors, facts)


def _scores(
    patients: Sequence[Patient], cases: Sequence[Case], score: Callable[[Sequence[Case]], np.ndarray]
) -> np.ndarray:
    """Each patient's score on their last case, and NaN without one."""
    ids = [case.history.patient_id for case in cases]
    found = dict(zip(ids, score(cases), strict=True)) if cases else {}
    return np.array([found.get(patient.patient_id, np.nan) for patient in patients], np.float32)


def _jaccard(model: "MetaDrug", cases: Sequence[Case]) -> np.ndarray:
    """As in validation, a drug that the model cannot name counts as missed."""
    truths = [case.truth for case in cases]
    unnamed = sorted(set().union(*truths) - set(model.labels))
    chosen = model.probabilities([case.history for case in cases]) > model.cutoff
    return jaccard(multi_hot(truths, [*model.labels, *unnamed]), np.pad(chosen, [(0, 0), (0, len(unnamed))]))


def _average_precision(model: "VecoCare", cases: Sequence[Case]) -> np.ndarray:
    """As in validation, over the model's own labels. NaN where none of them is true."""
    truth = multi_hot([case.truth for case in cases], model.labels)
    scores = average_precision(truth, model.probabilities([case.history for case in cases]))
    return np.where(truth.any(1), scores, np.nan)


def _in_steps(
    step: Callable[[Sequence[Patient]], Arrays],
    patients: Iterator[Patient],
    stage: str,
    total: int,
    report: Reporter,
) -> Arrays:
    pieces = defaultdict(list)
    for done in range(0, total, PATIENTS_PER_STEP):
        report(Progress(stage, done, total))
        for name, piece in step(list(islice(patients, PATIENTS_PER_STEP))).items():
            pieces[name].append(piece)
    return {name: np.concatenate(pieces.pop(name)) for name in list(pieces)}


def _without_gaps(vectors: Arrays, facts: Arrays) -> tuple[Arrays, Arrays]:
    rows = {key: np.flatnonzero(np.isfinite(space).all(1)).astype(np.int32) for key, space in vectors.items()}
    return {key: vectors[key][rows[key]] for key in rows}, facts | {f"rows/{key}": rows[key] for key in rows}
