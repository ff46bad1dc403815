"""The training visits that can serve as peers, and the search for the most similar (Eq. 13)."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch

from ehrcohort.nn.batching import Ragged
from ehrcohort.records import Patient, Visit
from ehrcohort.tasks import is_usable, multi_hot
from metadrug.codebook import Codebook

# Rarity weights are whole numbers of this fraction, so that equal overlaps sum to exactly equal scores.
_WEIGHT_STEPS = 16
# Hospitals differ in what they order, so sharing one counts for more than its rarity says.
_SITE_WEIGHT = 3


class PeerPool:
    """One row for each visit, a patient's visits together."""

    def __init__(
        self,
        codebook: Codebook,
        *,
        patient_ids: list[str],
        visit_ids: list[str],
        tokens: Ragged,
        matching: Ragged,
        tallies: np.ndarray,
        drugs: np.ndarray,
    ) -> None:
        self.codebook, self.patient_ids, self.visit_ids = codebook, patient_ids, visit_ids
        self.tokens, self.matching, self.tallies, self.drugs = tokens, matching, tallies, drugs
        self.features = codebook.features(matching, tallies)
        incidence = self.features[:, : len(codebook.vocabulary)] > 0
        by_token = incidence.tocsc()
        self._visits_with = Ragged(by_token.indices.astype(np.intp), by_token.indptr)
        rarity = np.ceil(_WEIGHT_STEPS * np.log((len(matching) + 2) / (np.diff(by_token.indptr) + 1)))
        rarity[1:] *= [
            _SITE_WEIGHT if token.startswith("site:") else 1 for token in codebook.vocabulary.tokens
        ]
        weights = rarity if codebook.settings.weigh_rare_codes else np.ones_like(rarity)
        self._weights = weights.astype(np.float32)
        self._sizes = incidence @ self._weights

    @classmethod
    def of(cls, training: Sequence[Patient], codebook: Codebook, random: np.random.Generator) -> Self:
        """Past `peer_pool` visits the pool is a seeded sample, which keeps training time linear."""
        settings = codebook.settings
        end = None if settings.peer_last_visits else -1
        pool = [(p.patient_id, visit) for p in training for visit in [*filter(is_usable, p.visits)][:end]]
        pool = [pool[row] for row in np.sort(random.permutation(len(pool))[: settings.peer_pool])]
        visits = [visit for _, visit in pool]
        return cls(
            codebook,
            patient_ids=[patient_id for patient_id, _ in pool],
            visit_ids=[visit.visit_id for visit in visits],
            tokens=Ragged.of([codebook.tokens(visit) for visit in visits]),
            matching=codebook.matching_tokens(visits),
            tallies=codebook.tallies(visits),
            drugs=multi_hot([visit.medications for visit in visits], codebook.labels),
        )

    def similarities(self, visit: Visit) -> np.ndarray:
        """Σ weights of shared tokens / Σ weights of all tokens, against every visit of the pool."""
        names = self.codebook.matching(visit)
        known = self.codebook.vocabulary.encode_set(names)
        shared = np.zeros_like(self._sizes)
        for token in known:
            np.add.at(shared, self._visits_with[token], self._weights[token])
        # No visit holds the padding token, so its weight is that of an unseen code.
        size = self._weights[known].sum() + (len(names) - len(known)) * self._weights[0]
        return shared / (size + self._sizes - shared)

    def nearest(self, patient_id: str, visit: Visit, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows and similarities of other patients' most similar visits. Exact; ties keep the pool's order."""
        if not count or not self.patient_ids:
            return np.zeros(0, int), np.zeros(0)
        similarity = self.similarities(visit)
        looked_at = count
        while True:
            looked_at = min(2 * looked_at, len(similarity))
            lowest = np.partition(similarity, -looked_at)[-looked_at]
            rows = np.flatnonzero(similarity >= lowest if lowest else similarity)
            rows = self._allowed(rows[np.argsort(-similarity[rows], kind="stable")], patient_id, count)
            if len(rows) == count or not lowest or looked_at == len(similarity):
                return rows, similarity[rows]

    def _allowed(self, ranked: np.ndarray, patient_id: str, count: int) -> np.ndarray:
        taken: Counter[str] = Counter()
        rows = []
        for row in ranked.tolist():
            peer = self.patient_ids[row]
            taken[peer] += 1
            if peer != patient_id and taken[peer] <= self.codebook.settings.visits_per_peer:
                rows.append(row)
                if len(rows) == count:
                    break
        return np.array(rows, int)

    def stored(self) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
        arrays = {
            "tokens": self.tokens.values,
            "token_starts": self.tokens.starts,
            "matching": self.matching.values,
            "matching_starts": self.matching.starts,
            "tallies": self.tallies,
            "drugs": np.packbits(self.drugs, axis=1),
        }
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        return tensors, {"patient_ids": self.patient_ids, "visit_ids": self.visit_ids}

    @classmethod
    def restored(cls, codebook: Codebook, tensors: dict[str, torch.Tensor], facts: dict[str, Any]) -> Self:
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        return cls(
            codebook,
            tokens=Ragged(arrays["tokens"], arrays["token_starts"]),
            matching=Ragged(arrays["matching"], arrays["matching_starts"]),
            tallies=arrays["tallies"],
            drugs=np.unpackbits(arrays["drugs"], axis=1, count=len(codebook.labels)).astype(bool),
            **facts,
        )
