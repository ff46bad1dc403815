"""The rows that the tree ensemble learns from: one for each (visit, label)."""

import math
from collections.abc import Sequence
from zlib import crc32

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer

from ehrcohort.records import Patient
from ehrcohort.regression import prevalence_of
from ehrcohort.terminology.indications import Indicated
from wardlens.evaluation.features import (
    Features,
    answered_visits,
    days_since_previous,
    own_use,
    still_running,
)

# A fixed number of candidate neighbours keeps the time linear in the records.
POOL = 10_000
NEIGHBOURS = (10, 60)
BLOCK = 256


class LabelRows:
    """A label's prevalence, its indications, its use by the patient and in the nearest visits, and the admission."""

    def __init__(
        self,
        features: Features,
        labels: Sequence[str],
        histories: Sequence[Patient],
        matrix: csr_array,
        truth: np.ndarray,
    ) -> None:
        self.task, self.labels, self.prevalence = features.task, labels, prevalence_of(truth)
        self.indicated = Indicated.of((history.visits[-1] for history in histories), labels)
        pool = np.random.default_rng(0).permutation(len(histories))[:POOL]
        self.patient_ids = np.array([histories[row].patient_id for row in pool], object)
        self.truth = truth[pool].astype(np.float32)
        # Nearness is measured by the latest visit, by the whole record, by the note and by the indications.
        self.views = []
        recorded = ~features.of_indications
        for used in filter(
            np.any, (features.of_latest_visit & recorded, recorded, features.of_note, ~recorded)
        ):
            weighting = TfidfTransformer().fit(matrix)
            weighting.idf_ = weighting.idf_ * used
            vectors = weighting.transform(matrix[pool])
            vectors.eliminate_zeros()
            self.views.append((weighting, vectors))

    def of(self, histories: Sequence[Patient], matrix: csr_array) -> np.ndarray:
        """Histories × labels × columns. Give it a `BLOCK` at a time."""
        ids = {history.patient_id: number for number, history in enumerate(histories)}
        owners = np.array([ids.get(patient_id, -1) for patient_id in self.patient_ids])
        own_visit = np.array([ids[history.patient_id] for history in histories])[:, None] == owners
        near = []
        for weighting, vectors in self.views:
            similarity = (vectors @ weighting.transform(matrix).toarray().T).T.copy()
            near += self._nearest_use(np.where(own_visit, 0, similarity))
        facts = np.array([self._facts(history) for history in histories], np.float32)
        shape = (len(histories), len(self.labels))
        lift = near[1] / self.prevalence
        per_label = np.stack([np.broadcast_to(self.prevalence, shape), *near, lift], -1)
        per_visit = np.column_stack([facts, near[1].sum(1)])
        per_visit = np.broadcast_to(per_visit[:, None], (*shape, per_visit.shape[1]))
        columns = [per_label, own_use(self.task, histories, self.labels), per_visit]
        if self.task == "medications":
            columns.append(still_running(histories, self.labels))
            # What the codes call for now, and what they called for at the visit before.
            columns += [self.indicated.counts([h.visits[-back:][0] for h in histories]).mT for back in (1, 2)]
        return np.concatenate(columns, -1)

    def _nearest_use(self, similarity: np.ndarray) -> list[np.ndarray]:
        count = min(max(NEIGHBOURS), similarity.shape[1])
        nearest = np.argpartition(-similarity, count - 1, axis=1)[:, :count]
        nearest = np.take_along_axis(nearest, np.argsort(-np.take_along_axis(similarity, nearest, 1)), 1)
        weights, used = np.take_along_axis(similarity, nearest, 1)[:, None], self.truth[nearest]
        return [
            ((weights[..., :k] @ used[:, :k])[:, 0] + 0.1 * self.prevalence)
            / (weights[..., :k].sum(-1) + 0.1)
            for k in NEIGHBOURS
        ]

    def _facts(self, history: Patient) -> list[float]:
        visit, answers = history.visits[-1], answered_visits(self.task, history)
        # A tree can single out any category from an arbitrary but stable number.
        categories = (
            crc32(str(fact).encode()) % 10_007 for fact in (visit.sex, visit.site, visit.visit_type)
        )
        return [
            len(answers),
            len(answers[0]) if answers else math.nan,
            len(visit.diagnoses),
            len(visit.procedures),
            days_since_previous(history),
            math.nan if visit.age is None else visit.age,
            *categories,
        ]
