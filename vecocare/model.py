"""A trained VecoCare model: its answers, its evidence, and its files."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ehrcohort.nn.batching import Vocabulary
from ehrcohort.nn.storage import load_model, prefixed, save_model, under
from ehrcohort.nn.training import Curve
from ehrcohort.records import Patient
from vecocare import evidence
from vecocare.explaining import Explainer, without_each_entry, without_each_word
from vecocare.inputs import Batch, Examples, Reading, Vocabularies, group_token, read
from vecocare.memory import Memory
from vecocare.network import Network, Output
from vecocare.results import (
    AlignmentSample,
    Diagnosis,
    Explanation,
    NoPlan,
    NoteAttention,
    Pairs,
    Prediction,
    TransportPlan,
    UnseenCode,
)
from vecocare.settings import Settings

# Two visits have one distance between them, so either could take either half of the note.
FEWEST_VISITS_FOR_A_PLAN = 3


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class VecoCare:
    """Never changed by a question, so threads may share it. A history is a patient cut at "now"."""

    network: Network
    vocabularies: Vocabularies
    memory: Memory | None
    label_names: dict[str, str]
    label_minimum: int
    curves: dict[str, Curve]
    parts_off: dict[str, str]
    alignment_sample: AlignmentSample | None

    @property
    def settings(self) -> Settings:
        return self.network.settings

    @property
    def labels(self) -> list[str]:
        return self.vocabularies.labels

    @property
    def prevalence(self) -> np.ndarray:
        """Each label's usual rate among training targets."""
        return self.network.prevalence.numpy().copy()

    @property
    def uses_notes(self) -> bool:
        return self.network.uses_notes

    def probabilities(self, histories: Sequence[Patient]) -> np.ndarray:
        """Patients × labels, for the visit after each history's last."""
        return self._probabilities(read(history, self.settings) for history in histories)

    def predict(self, history: Patient) -> Prediction:
        reading = read(history, self.settings)
        output = self._forward(reading)
        recorded = {group for visit in history.visits for group in visit.groups}
        rates = zip(self.labels, output.logits[0].sigmoid().tolist(), self.prevalence.tolist(), strict=True)
        diagnoses = [
            Diagnosis(code, self.label_names[code], p, usual, code in recorded) for code, p, usual in rates
        ]
        similar, dissimilar = (
            [evidence.peers_of(channel, self.memory) for channel in output.channels]
            if self.memory
            else [((), None)] * 2
        )
        note, known = self._attention(reading, output), self.vocabularies.codes
        unseen = {code.key: code for visit in reading.visits for code in visit.codes if code.key not in known}
        no_note = {} if note else {"notes": "This history has no note that the model reads."}
        return Prediction(
            patient_id=history.patient_id,
            visit_id=history.visits[-1].visit_id,
            visits_read=tuple(visit.visit_id for visit in reversed(reading.visits)),
            diagnoses=tuple(sorted(diagnoses, key=lambda diagnosis: -diagnosis.probability)),
            similar=similar[0],
            dissimilar=dissimilar[0],
            similar_spread=similar[1],
            dissimilar_spread=dissimilar[1],
            note=note,
            unseen_codes=tuple(
                UnseenCode(**asdict(code), read_as_group=group_token(code) in known)
                for _, code in sorted(unseen.items())
            ),
            parts_off=no_note | self.parts_off,
        )

    def explain(self, history: Patient, label: str) -> Explanation:
        """Asks again without each visit, code, drug and word. Inputs that repeat each other each show little."""
        return self.explainer(history).explain(label)

    def explainer(self, history: Patient) -> Explainer:
        """The work that every label's explanation shares."""
        reading = read(history, self.settings)
        output = self._forward(reading)
        entries = without_each_entry(reading, drugs=self.settings.extra_tokens)
        words = without_each_word(reading) if self.uses_notes and reading.words else []
        # Asked apart, so that the note is encoded once for all the entries.
        answers = [self._probabilities(trial.reading for trial in trials) for trials in (entries, words)]
        return Explainer(
            label_names={label: self.label_names[label] for label in self.labels},
            probabilities=output.logits[0].sigmoid().numpy(),
            trials=entries + words,
            without_input=np.concatenate(answers),
            without_channel={
                name: (output.logits - output.terms[name])[0].sigmoid().numpy()
                for name in ("similar", "dissimilar")
                if self.memory
            },
        )

    @torch.no_grad()
    def transport_plan(self, history: Patient) -> TransportPlan | NoPlan:
        """Which words stand to each other as the visits do. It matches structure, not meaning."""
        reading = read(history, self.settings)
        note = self._attention(reading, self._forward(reading))
        if note is None:
            return NoPlan("There is no note to match with the visits.")
        if len(reading.visits) < FEWEST_VISITS_FOR_A_PLAN:
            return NoPlan(
                f"Matching by structure needs at least {FEWEST_VISITS_FOR_A_PLAN} visits, "
                f"and the model reads {len(reading.visits)} here."
            )
        visits, words = self.network.encode(self._batch(reading))
        mass, distance = evidence.exact_plan(
            visits[0, 1:].flip(0), words[0, 1:], self.settings.cost_temperature
        )
        visit_ids = tuple(visit.visit_id for visit in reversed(reading.visits))
        return TransportPlan(visit_ids=visit_ids, note=note, mass=mass, distance=distance)

    def embed(self, histories: Sequence[Patient]) -> dict[str, np.ndarray]:
        """Patients × d: "sequence" and "note" (NaN without one) from each encoder alone, and "fused", h."""

        def spaces(batch: Batch) -> Tensor:
            fused = self.network.summarise(batch).visits
            return torch.cat([self.network.encoder_summaries(batch), fused[:, None]], 1)

        examples = Examples.of(histories, self.vocabularies, self.settings)
        vectors = np.empty((0, 3, self.settings.width), np.float32)
        if histories:
            vectors = self.network.over(examples, examples.rows, spaces).numpy()
        vectors[~examples.has_note(examples.rows), 1] = np.nan
        return {name: vectors[:, index].copy() for index, name in enumerate(("sequence", "note", "fused"))}

    @torch.no_grad()
    def code_embeddings(self) -> tuple[list[str], np.ndarray]:
        """The `Code.key` of each diagnosis code seen in training, and its vector."""
        numbers = {
            key: n for key, n in self.vocabularies.codes.numbers.items() if key.startswith("diagnosis:")
        }
        return list(numbers), self.network.code_table()[list(numbers.values())].numpy()

    def save(self, folder: Path) -> None:
        """Writes half precision, to which training has already rounded the model."""
        tensors, memory, sample = (
            prefixed("network", self.network.state_dict()),
            self.memory,
            self.alignment_sample,
        )
        if memory:
            tensors |= prefixed(
                "memory", {"keys": memory.keys, "values": memory.values, "outcomes": memory.outcomes}
            )
        if sample:
            tensors["sample"] = torch.from_numpy(
                np.array([[p.sequences, p.notes] for p in (sample.before, sample.after)])
            )
        facts = {
            "settings": asdict(self.settings),
            "codes": self.vocabularies.codes.tokens,
            "parents": self.vocabularies.parents,
            "words": self.vocabularies.words.tokens,
            "label_names": self.label_names,
            "label_minimum": self.label_minimum,
            "prevalence": self.prevalence.tolist(),
            "curves": self.curves,
            "parts_off": self.parts_off,
            "memory": [memory.patient_ids, memory.visit_ids] if memory else None,
            "sample": sample.patient_ids if sample else None,
        }
        folder.mkdir(parents=True, exist_ok=True)
        save_model(
            folder, {name: t.half() if t.is_floating_point() else t for name, t in tensors.items()}, facts
        )

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored, facts = load_model(folder)
        tensors = {name: t.float() if t.is_floating_point() else t for name, t in stored.items()}
        labels = list(facts["label_names"])
        vocabularies = Vocabularies(
            Vocabulary(facts["codes"]), facts["parents"], Vocabulary(facts["words"]), labels
        )
        network = Network(vocabularies, Settings(**facts["settings"]), torch.tensor(facts["prevalence"]))
        network.load_state_dict(under("network", tensors))
        memory = sample = None
        if facts["memory"]:
            patient_ids, visit_ids = facts["memory"]
            memory = Memory(patient_ids, visit_ids, **under("memory", tensors))
        if facts["sample"]:
            sample = AlignmentSample(tuple(facts["sample"]), *(Pairs(*p) for p in tensors["sample"].numpy()))
        return cls(
            network=network.eval().requires_grad_(False),
            vocabularies=vocabularies,
            memory=memory,
            label_names=facts["label_names"],
            label_minimum=facts["label_minimum"],
            curves=facts["curves"],
            parts_off=facts["parts_off"],
            alignment_sample=sample,
        )

    def _batch(self, reading: Reading) -> Batch:
        examples = Examples([reading], self.vocabularies)
        return examples.batch(examples.rows, "cpu")

    @torch.no_grad()
    def _forward(self, reading: Reading) -> Output:
        return self.network(self._batch(reading), self.memory)

    def _probabilities(self, readings: Iterable[Reading]) -> np.ndarray:
        examples = Examples(readings, self.vocabularies)
        if not examples.patient_ids:
            return np.empty((0, len(self.labels)), np.float32)
        return self.network.logits(examples, self.memory).sigmoid().numpy()

    def _attention(self, reading: Reading, output: Output) -> NoteAttention | None:
        if not (self.uses_notes and reading.words):
            return None
        return evidence.note_attention(reading, output.summary.attention[0, :, 0], self.vocabularies)
