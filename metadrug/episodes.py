"""Histories as meta-learning episodes: a query visit, the patient's earlier visits, and peer visits."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from torch import Tensor

from ehrcohort.nn.batching import Ragged, batches_by_length
from ehrcohort.records import Patient, Visit
from ehrcohort.regression import Regressions
from ehrcohort.tasks import is_usable, multi_hot
from metadrug.encoder import Bags
from metadrug.peers import PeerPool

_ABSENT = -1
_SCORING_BATCH = 256
# Padding to this many tokens is cheap, and a batch that mixes first and later visits trains better.
_SHORT_HISTORY = 128


class Slots(NamedTuple):
    """Patients × slots of support. `rows` point into the batch's visits; `real` is false for padding."""

    rows: Tensor
    real: Tensor
    drugs: Tensor
    closeness: Tensor  # own visits: log of the days before the query; peers: Jaccard similarity


class Batch(NamedTuple):
    """Each distinct token and visit appears once. The query's drugs are not here."""

    tokens: Tensor
    patients: Bags
    visits: Bags
    direct: Tensor  # visits × labels
    query: Tensor
    own: Slots
    stopped: Tensor  # like `own.drugs`: those that ended before their stay did
    peers: Slots


class Episodes:
    """One episode for each history, whose last visit is the query. Own support runs from newest to oldest."""

    def __init__(
        self, histories: Sequence[Patient], pool: PeerPool, direct: Regressions, *, peers: int
    ) -> None:
        self.histories, self.pool, self.direct, self.peer_count = histories, pool, direct, peers
        codebook, settings = pool.codebook, pool.codebook.settings
        # Histories cut from one record share their visits, which are then encoded once.
        self.visits = list({id(visit): visit for history in histories for visit in history.visits}.values())
        row_of = {id(visit): row for row, visit in enumerate(self.visits)}
        usable = [is_usable(visit) for visit in self.visits]
        newest_first = [[row_of[id(visit)] for visit in reversed(history.visits)] for history in histories]
        reach = settings.history_visits
        own_reach = reach if settings.self_adaptation else 0

        self.query = np.array([rows[0] for rows in newest_first])
        self.own = Ragged.of([[row for row in rows[1:] if usable[row]][:own_reach] for rows in newest_first])
        self.tokens = Ragged.of([codebook.tokens(visit) for visit in self.visits])
        self.tallies = codebook.tallies(self.visits)
        self.features = codebook.features(codebook.matching_tokens(self.visits), self.tallies)
        self.drugs = multi_hot([visit.medications for visit in self.visits], codebook.labels)
        self._stopped = self.drugs & multi_hot([visit.stopped for visit in self.visits], codebook.labels)
        self._days = np.array([visit.date.toordinal() if visit.date else math.nan for visit in self.visits])
        self._patient_bags = self._bags(Ragged.of([rows[: reach + 1] for rows in newest_first]))
        self._found: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self.histories)

    def support_visits(self, episode: int) -> list[Visit]:
        return [self.visits[row] for row in self.own[episode]]

    def peers(self, episode: int) -> tuple[np.ndarray, np.ndarray]:
        if episode not in self._found:
            history = self.histories[episode]
            self._found[episode] = self.pool.nearest(history.patient_id, history.visits[-1], self.peer_count)
        return self._found[episode]

    def split(
        self, size: int = _SCORING_BATCH, shuffle: np.random.Generator | None = None
    ) -> list[np.ndarray]:
        lengths = np.diff(self._patient_bags.indptr)
        return batches_by_length(lengths if shuffle is None else lengths.clip(_SHORT_HISTORY), size, shuffle)

    def batches(self, device: str = "cpu") -> Iterator[tuple[np.ndarray, Batch]]:
        return ((episodes, self.batch(episodes, device)) for episodes in self.split())

    def batch(self, episodes: np.ndarray, device: str = "cpu") -> Batch:
        own = self.own.padded(episodes, fill=_ABSENT)
        peers, similarity = self._padded_peers(episodes)
        own_visits = np.union1d(self.query[episodes], own[own != _ABSENT])
        peer_visits = np.unique(peers[peers != _ABSENT])
        visits = _stacked(self.tokens.padded(own_visits), self.pool.tokens.padded(peer_visits))
        patients, counts = _padded(self._patient_bags[episodes])
        tokens = np.flatnonzero(np.bincount(np.concatenate([[0], visits.ravel(), patients.ravel()])))
        renumbered = np.zeros(tokens[-1] + 1, int)
        renumbered[tokens] = np.arange(len(tokens))
        days = np.nan_to_num(self._days[self.query[episodes], None] - self._days[own]).clip(0)

        def tensor(array: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.as_tensor(array, device=device).to(dtype)

        def slots(rows: np.ndarray, at: np.ndarray, drugs: np.ndarray, closeness: np.ndarray) -> Slots:
            real = rows != _ABSENT
            given = np.zeros((*rows.shape, drugs.shape[1]), bool)
            given[real] = drugs[rows[real]]
            return Slots(
                tensor(at * real, torch.long), tensor(real, torch.bool), tensor(given), tensor(closeness)
            )

        return Batch(
            tokens=tensor(tokens, torch.long),
            patients=Bags(tensor(renumbered[patients], torch.long), tensor(counts)),
            visits=Bags(tensor(renumbered[visits], torch.long), tensor(visits > 0)),
            direct=tensor(self._direct(own_visits, peer_visits)),
            query=tensor(own_visits.searchsorted(self.query[episodes]), torch.long),
            own=slots(own, own_visits.searchsorted(own), self.drugs, np.log1p(days)),
            stopped=tensor(self._stopped[own] & (own != _ABSENT)[..., None]),
            peers=slots(
                peers, len(own_visits) + peer_visits.searchsorted(peers), self.pool.drugs, similarity
            ),
        )

    def _direct(self, own: np.ndarray, peers: np.ndarray) -> np.ndarray:
        """The intercepts say how unlikely a drug is with no reason coded, which an incomplete record cannot show."""
        logits = self.direct.logits(vstack([self.features[own], self.pool.features[peers]]))
        shortfall = self.pool.codebook.shortfall(np.vstack([self.tallies[own], self.pool.tallies[peers]]))
        return logits - np.outer(shortfall, self.direct.intercepts)

    def _bags(self, histories: Ragged) -> csr_array:
        """Episodes × tokens: how often each token occurs in the history, older visits counting less."""
        codebook = self.pool.codebook
        age = np.arange(len(histories.values)) - np.repeat(histories.starts[:-1], np.diff(histories.starts))
        recency = (codebook.settings.history_decay**age, histories.values, histories.starts)
        present = (np.ones(len(self.tokens.values)), self.tokens.values, self.tokens.starts)
        shape = (len(self.visits), len(codebook.vocabulary))
        return csr_array(recency, (len(histories), shape[0])) @ csr_array(present, shape)

    def _padded_peers(self, episodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.full((len(episodes), max(self.peer_count, 1)), _ABSENT)
        similarity = np.zeros(rows.shape)
        for index, (found, scores) in enumerate(map(self.peers, episodes.tolist())):
            rows[index, : len(found)], similarity[index, : len(found)] = found, scores
        return rows, similarity


def _padded(matrix: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of each row of a sparse matrix."""
    places = Ragged(np.arange(1, matrix.nnz + 1), matrix.indptr).padded(np.arange(matrix.shape[0]))
    return np.append(0, matrix.indices)[places], np.append(0, matrix.data)[places]


def _stacked(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    matrix = np.zeros((len(top) + len(bottom), max(top.shape[1], bottom.shape[1])), int)
    matrix[: len(top), : top.shape[1]], matrix[len(top) :, : bottom.shape[1]] = top, bottom
    return matrix
