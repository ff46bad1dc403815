"""A trained MetaDrug. It is never changed by use, so threads can share one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ehrcohort.errors import WardlensError
from ehrcohort.nn.batching import Vocabulary
from ehrcohort.nn.storage import load_model, prefixed, save_model, under
from ehrcohort.nn.training import Curve
from ehrcohort.records import Patient, Visit
from ehrcohort.terminology.drugs import label_name
from ehrcohort.terminology.indications import Indicated, Indications
from metadrug.codebook import Codebook, group_token
from metadrug.direct import DirectPaths, fold_of
from metadrug.ensemble import Ensemble
from metadrug.episodes import Batch, Episodes
from metadrug.network import Encoded
from metadrug.peers import PeerPool
from metadrug.result import Choices, PeerVisit, Recommendation, Suggestion, SupportVisit, UsualDrug
from metadrug.settings import Estimator, Settings

_OWN_CHOICES = Choices()


@dataclass(frozen=True, kw_only=True)
class MetaDrug:
    """Each method answers for the last visit of a history, and never reads that visit's drugs.

    `thresholds` holds each estimator's γ, and `drop_percents` the β that it came from.
    """

    ensemble: Ensemble
    pool: PeerPool
    direct: DirectPaths
    prevalence: list[float]
    usual_drugs: dict[str, tuple[UsualDrug, ...]]
    thresholds: dict[Estimator, float]
    drop_percents: dict[Estimator, float]
    cutoff: float
    curves: dict[str, Curve]

    @property
    def settings(self) -> Settings:
        return self.pool.codebook.settings

    @property
    def labels(self) -> list[str]:
        return self.pool.codebook.labels

    @torch.inference_mode()
    def probabilities(self, histories: Sequence[Patient], choices: Choices = _OWN_CHOICES) -> np.ndarray:
        """Histories × labels."""
        chances = np.zeros((len(histories), len(self.labels)), np.float32)
        for places, episodes, rows, batch in self._batches(histories, choices):
            encoded = self.ensemble.encode(batch)
            _, own, peers = self._filter(episodes, rows, batch, encoded, choices)
            chances[places] = self.ensemble.chances(encoded, batch, own, peers)[-1]
        return chances

    @torch.inference_mode()
    def recommend(self, history: Patient, choices: Choices = _OWN_CHOICES) -> Recommendation:
        [(_, episodes, rows, batch)] = self._batches([history], choices)
        encoded = self.ensemble.encode(batch)
        uncertainty, own, peers = self._filter(episodes, rows, batch, encoded, choices)
        stages = self.ensemble.chances(encoded, batch, own, peers)[:, 0]
        all_kept = torch.equal(own, batch.own.real)
        unfiltered = (
            stages if all_kept else self.ensemble.chances(encoded, batch, batch.own.real, peers)[:, 0]
        )
        own_weights, peer_weights = (w[0].tolist() for w in self.ensemble.weights(encoded, batch, own, peers))
        estimator, threshold = self._filter_of(choices)
        supports = zip(episodes.support_visits(0), uncertainty[0], own[0].tolist(), own_weights, strict=False)
        found = zip(
            *(part.tolist() for part in episodes.peers(0)), peers[0].tolist(), peer_weights, strict=False
        )
        return Recommendation(
            patient_id=history.patient_id,
            visit_id=history.visits[-1].visit_id,
            medications=self._suggestions(history, stages, unfiltered[1]),
            support_visits=tuple(
                SupportVisit(
                    visit_id=visit.visit_id,
                    date=visit.date,
                    uncertainty=score.item(),
                    passed_filter=bool(score <= threshold),
                    kept=kept,
                    weight=weight,
                )
                for visit, score, kept, weight in supports
            )[::-1],
            peer_visits=tuple(self._peer(history.visits[-1], *peer) for peer in found),
            estimator=estimator,
            threshold=threshold,
            cutoff=self.cutoff,
            unseen_codes=self.pool.codebook.unseen(history.visits),
        )

    @torch.inference_mode()
    def embed(self, histories: Sequence[Patient]) -> dict[str, np.ndarray]:
        """The first member's "patient", "visit", "head before" and "head after" vectors, each histories × d.

        "uncertainty" is the filter's score for the last visit, were it offered as support.
        """
        shape = (len(histories), self.settings.width)
        spaces = {
            name: np.zeros(shape, np.float32) for name in ("patient", "visit", "head before", "head after")
        }
        uncertainty = np.zeros(len(histories), np.float32)
        for places, episodes, rows, batch in self._batches(histories, _OWN_CHOICES):
            encoded = self.ensemble.encode(batch)
            _, own, peers = self._filter(episodes, rows, batch, encoded, _OWN_CHOICES)
            before, _, after = self.ensemble.members[0](encoded[0], batch, own, peers).hidden
            found = (encoded[0].patient, encoded[0].query.vectors[:, 0], before, after)
            for space, vectors in zip(spaces.values(), found, strict=True):
                space[places] = vectors
            alone = [part._replace(own=part.query) for part in encoded]
            real = torch.ones(len(rows), 1, dtype=torch.bool)
            uncertainty[places] = self.ensemble.uncertainty(alone, real, self.settings.estimator)[:, 0]
        return spaces | {"uncertainty": uncertainty}

    def save(self, folder: Path) -> None:
        codebook = self.pool.codebook
        pool_tensors, pool_facts = self.pool.stored()
        direct_tensors, direct_penalty = self.direct.stored()
        tensors = prefixed("ensemble", self.ensemble.state_dict()) | prefixed("pool", pool_tensors)
        tensors |= prefixed("direct", direct_tensors)
        facts = {
            "settings": asdict(self.settings),
            "tokens": codebook.vocabulary.tokens,
            "labels": self.labels,
            "indications": codebook.indicated.table.rows,
            "classes": codebook.indicated.classes,
            "usual_codes": codebook.usual_codes,
            "few_codes": codebook.few_codes,
            "pool": pool_facts,
            "direct_penalty": direct_penalty,
            "usual_drugs": {label: [*map(asdict, drugs)] for label, drugs in self.usual_drugs.items()},
            **{name: getattr(self, name) for name in _PLAIN_FIELDS},
        }
        save_model(folder, tensors | {"parents": torch.tensor(codebook.parents)}, facts)

    @classmethod
    def load(cls, folder: Path) -> Self:
        tensors, facts = load_model(folder)
        settings = Settings(**facts["settings"])
        codebook = Codebook(
            Vocabulary(facts["tokens"]),
            tensors["parents"].numpy(),
            facts["labels"],
            Indicated(Indications(facts["indications"]), facts["classes"]),
            facts["usual_codes"],
            facts["few_codes"],
            settings,
        )
        ensemble = Ensemble(codebook).eval()
        ensemble.load_state_dict(under("ensemble", tensors))
        usual_drugs = {
            label: tuple(
                UsualDrug(tuple(drug["ingredients"]), drug["route"], drug["share"]) for drug in drugs
            )
            for label, drugs in facts["usual_drugs"].items()
        }
        pool = PeerPool.restored(codebook, under("pool", tensors), facts["pool"])
        direct = DirectPaths.restored(under("direct", tensors), facts["direct_penalty"])
        return cls(
            ensemble=ensemble,
            pool=pool,
            direct=direct,
            usual_drugs=usual_drugs,
            **{n: facts[n] for n in _PLAIN_FIELDS},
        )

    def _batches(
        self, histories: Sequence[Patient], choices: Choices
    ) -> Iterator[tuple[np.ndarray, Episodes, np.ndarray, Batch]]:
        """Each batch, after its places among the histories, its episodes and its rows among those."""
        by_fold: dict[int | None, list[int]] = defaultdict(list)
        for place, patient_id in enumerate(history.patient_id for history in histories):
            by_fold[fold_of(patient_id) if patient_id in self._pool_patients else None].append(place)
        peers = self.settings.peers if choices.peers is None else choices.peers
        for fold, places in by_fold.items():
            direct = self.direct.for_fold(fold)
            episodes = Episodes([histories[place] for place in places], self.pool, direct, peers=peers)
            for rows, batch in episodes.batches():
                yield np.take(places, rows), episodes, rows, batch

    @cached_property
    def _pool_patients(self) -> frozenset[str]:
        return frozenset(self.pool.patient_ids)

    def _filter_of(self, choices: Choices) -> tuple[Estimator, float]:
        estimator = choices.estimator or self.settings.estimator
        if estimator not in self.thresholds:
            raise WardlensError(
                f"This model has no {estimator} estimator. It has: {', '.join(self.thresholds)}."
            )
        return estimator, self.thresholds[estimator] if choices.threshold is None else choices.threshold

    def _filter(
        self, episodes: Episodes, rows: np.ndarray, batch: Batch, encoded: list[Encoded], choices: Choices
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each own visit's uncertainty, and which own and peer visits are used."""
        estimator, threshold = self._filter_of(choices)
        uncertainty = self.ensemble.uncertainty(encoded, batch.own.real, estimator)
        own, peers = batch.own.real & (uncertainty <= threshold), batch.peers.real.clone()
        for index, episode in enumerate(rows.tolist() if choices.switched else ()):
            own_ids = [visit.visit_id for visit in episodes.support_visits(episode)]
            peer_ids = [self.pool.visit_ids[row] for row in episodes.peers(episode)[0]]
            for used, visit_ids in ((own, own_ids), (peers, peer_ids)):
                for slot, visit_id in enumerate(visit_ids):
                    used[index, slot] = choices.switched.get(visit_id, bool(used[index, slot]))
        return uncertainty, own, peers

    def _suggestions(self, history: Patient, stages: Tensor, unfiltered: Tensor) -> tuple[Suggestion, ...]:
        earlier = [visit for visit in history.visits[:-1] if visit.medications] or [Visit("")]
        ever = frozenset().union(*(visit.medications for visit in earlier))
        last_time = earlier[-1].medications
        reasons = self.pool.codebook.indicated.reasons(history.visits[-1])
        columns = zip(self.labels, self.prevalence, unfiltered.tolist(), *stages.tolist(), strict=True)
        suggestions = (
            Suggestion(
                code=label,
                name=label_name(label),
                probability=probability,
                recommended=probability > self.cutoff,
                usual_rate=usual_rate,
                unadapted=unadapted,
                after_unfiltered_visits=after_unfiltered,
                after_own_visits=after_own,
                indications=tuple(reasons.get(label, ())),
                given_before=label in ever,
                given_last_time=label in last_time,
                stopped_last_time=label in earlier[-1].stopped,
                usual_drugs=self.usual_drugs[label],
            )
            for label, usual_rate, after_unfiltered, unadapted, after_own, probability in columns
        )
        return tuple(sorted(suggestions, key=lambda suggestion: -suggestion.probability))

    def _peer(self, query: Visit, row: int, similarity: float, kept: bool, weight: float) -> PeerVisit:
        vocabulary = self.pool.codebook.vocabulary
        held = {vocabulary.tokens[number - 1] for number in self.pool.matching[row].tolist()}
        return PeerVisit(
            patient_id=self.pool.patient_ids[row],
            visit_id=self.pool.visit_ids[row],
            similarity=similarity,
            kept=kept,
            weight=weight,
            shared_codes=tuple(code for code in query.codes if code.key in held),
            shared_groups=tuple(c for c in query.codes if c.key not in held and group_token(c) in held),
            shared_context=tuple(token.partition(":")[0] for token in query.context if token in held),
            medications=tuple(self.labels[column] for column in np.flatnonzero(self.pool.drugs[row])),
        )


_PLAIN_FIELDS = ("prevalence", "thresholds", "drop_percents", "cutoff", "curves")
