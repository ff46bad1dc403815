"""Turns the network's tensors into evidence that a person can read."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Literal, NamedTuple, get_args

import numpy as np
from torch import Tensor

from ehrcohort.records import Visit
from ehrcohort.terminology.drug_classes import label_name
from vecocare.gromov import structure
from vecocare.inputs import Reading, Vocabularies
from vecocare.memory import Channel, Memory
from vecocare.results import NoteAttention, Peer, Removal, Spread, Word
from vecocare.text import word_spans

PEERS_SHOWN = 10
Kind = Literal["visit", "code", "drug", "word", "note"]


class Trial(NamedTuple):
    """A reading without one input. The other fields are those of its `Removal`."""

    kind: Kind
    reading: Reading
    key: str
    name: str
    visit_ids: tuple[str, ...]
    spans: tuple[tuple[int, int], ...] = ()


def peers_of(channel: Channel, memory: Memory) -> tuple[tuple[Peer, ...], Spread]:
    """The first patient's heaviest peers in a channel."""
    weights, order = channel.weights[0].sort(descending=True, stable=True)
    peers = tuple(
        Peer(memory.patient_ids[row], memory.visit_ids[row], weight)
        for row, weight in zip(channel.rows[0, order[:PEERS_SHOWN]].tolist(), weights.tolist(), strict=False)
        if weight > 0
    )
    return peers, Spread(1 / float(weights.square().sum()), len(memory.patient_ids))


def note_attention(reading: Reading, attention: Tensor, vocabularies: Vocabularies) -> NoteAttention:
    """From each head's attention to the words: (heads, words)."""
    spans = list(islice(word_spans(reading.note), len(reading.words) + 1))
    totals = attention.sum(1, keepdim=True)
    heads = (attention / totals.clamp(min=1e-30)).T.tolist()
    words = tuple(
        Word(reading.note[start:end], start, end, sum(own) / len(own), tuple(own), word in vocabularies.words)
        for word, (start, end), own in zip(reading.words, spans, heads, strict=False)
    )
    cut_at = spans[-1][0] if len(spans) > len(words) else None
    return NoteAttention(reading.note_visit_id or "", reading.note, words, cut_at, float(totals.mean()))


def without_each_entry(reading: Reading, *, drugs: bool) -> list[Trial]:
    """Without each visit, each code and, if the model reads them, each drug."""
    # One order stands for all those of its label, which is all that the model reads of them.
    visits = [
        replace(visit, orders=tuple({order.label: order for order in visit.orders if order.label}.values()))
        for visit in reading.visits
    ]
    trials = []
    for visit in visits:
        name = visit.date.date().isoformat() if visit.date else visit.visit_id
        others = replace(reading, visits=tuple(other for other in visits if other is not visit))
        trials.append(Trial("visit", others, visit.visit_id, name, (visit.visit_id,)))

    edits: defaultdict[tuple[Kind, str], dict[int, Visit]] = defaultdict(dict)
    names = {}
    for index, visit in enumerate(visits):
        for code in visit.codes:
            edits["code", code.key][index] = without_code(visit, code.key)
            names[code.key] = (code.code, code.name)
        for label in sorted(visit.medications) if drugs else ():
            orders = tuple(order for order in visit.orders if order.label != label)
            edits["drug", label][index] = replace(visit, orders=orders)
            names[label] = (label, label_name(label))
    for (kind, key), edited in edits.items():
        rest = replace(reading, visits=tuple(edited.get(index, visit) for index, visit in enumerate(visits)))
        trials.append(Trial(kind, rest, *names[key], tuple(v.visit_id for v in reversed(edited.values()))))
    return trials


def without_code(visit: Visit, key: str) -> Visit:
    diagnoses, procedures = (
        tuple(code for code in codes if code.key != key) for codes in (visit.diagnoses, visit.procedures)
    )
    return replace(visit, diagnoses=diagnoses, procedures=procedures)


def without_each_word(reading: Reading) -> list[Trial]:
    """Without each word, and without the whole note."""
    spans, holder = defaultdict(list), (reading.note_visit_id or "",)
    for word, span in zip(reading.words, word_spans(reading.note), strict=False):
        spans[word].append(span)
    trials = [Trial("note", replace(reading, words=()), "", "", holder)]
    for word, own in spans.items():
        rest = replace(reading, words=tuple([other for other in reading.words if other != word]))
        trials.append(Trial("word", rest, word, reading.note[slice(*own[0])], holder, tuple(own)))
    return trials


def removals(trials: Sequence[Trial], drops: Sequence[float]) -> dict[Kind, tuple[Removal, ...]]:
    """Of each kind, largest drop first."""
    found: dict[Kind, list[Removal]] = {kind: [] for kind in get_args(Kind)}
    for trial, drop in sorted(zip(trials, drops, strict=True), key=lambda pair: -pair[1]):
        found[trial.kind].append(Removal(trial.key, trial.name, drop, trial.visit_ids, trial.spans))
    return {kind: tuple(own) for kind, own in found.items()}


def exact_plan(visits: Tensor, words: Tensor, temperature: float) -> tuple[np.ndarray, float]:
    """POT's unregularised plan between (n, d) visits and (m, d) words, and its distance."""
    from ot.gromov import gromov_wasserstein  # POT takes seconds to import.

    costs = (structure(side.double(), temperature).numpy() for side in (visits, words))
    plan, log = gromov_wasserstein(*costs, symmetric=True, log=True)
    return plan, float(log["gw_dist"])
