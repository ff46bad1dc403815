"""One member of the model: embeddings, the two Transformers, the weights on support visits, and the head."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ehrcohort.nn.batching import PADDING
from metadrug.codebook import Codebook
from metadrug.encoder import BagEncoder, Bags
from metadrug.episodes import Batch
from metadrug.head import Head, Trajectory
from metadrug.step import Support, Visits


class Encoded(NamedTuple):
    """`patient` is patients × d. The query's visits have one slot."""

    patient: Tensor
    query: Visits
    own: Visits
    peers: Visits


class Weighting(nn.Module):
    """Each support visit's weight in its step's loss.

    The paper averages them. Learned, it is exp(f)/(1 + Σexp(f)) with f linear in the visit's features, so weak
    support makes a shorter step.
    """

    def __init__(self, start: list[float], *, learned: bool) -> None:
        super().__init__()
        self.learned = learned
        self.coefficients = nn.Parameter(torch.tensor(start), learned)

    def forward(self, features: list[Tensor], used: Tensor) -> Tensor:
        if not self.learned:
            return used / used.sum(1, keepdim=True).clamp_min(1)
        scores = torch.stack(torch.broadcast_tensors(*features), -1) @ self.coefficients[1:]
        scores = (scores + self.coefficients[0]).masked_fill(~used, -torch.inf)
        return functional.pad(scores, (1, 0)).softmax(1)[:, 1:]


class Network(nn.Module):
    parents: Tensor

    def __init__(self, codebook: Codebook) -> None:
        super().__init__()
        settings = self.settings = codebook.settings
        self.register_buffer("parents", torch.tensor(codebook.parents), persistent=False)
        self.embedding = nn.Embedding(len(codebook.vocabulary), settings.width, padding_idx=PADDING)
        with torch.no_grad():
            # A code starts as its group, and moves away only as far as its own evidence takes it.
            self.embedding.weight *= 0.1 * (self.parents == PADDING)[:, None]
        self.patient_encoder = BagEncoder(settings.width, settings.pooling_power)
        self.visit_encoder = BagEncoder(settings.width, settings.pooling_power)
        self.own_weighting = Weighting([0.5, -0.5, 0, 0], learned=settings.learned_steps)
        self.peer_weighting = Weighting([-3, 1, 1, 0, -0.5], learned=settings.learned_steps)
        self.log_direct = nn.Parameter(torch.tensor(-0.2))
        # The logit of how much less a drug counts as given for having been stopped: for all labels, and each.
        self.log_fading = nn.Parameter(torch.tensor(0.0))
        self.label_fading = nn.Parameter(torch.zeros(len(codebook.labels)))
        self.head = Head(len(codebook.labels), settings)

    def encode(self, batch: Batch) -> Encoded:
        embeddings = self.embedding(batch.tokens) + self.embedding(self.parents[batch.tokens])
        patient = self._thinned(self.patient_encoder, embeddings, batch.patients)
        visits = self._thinned(self.visit_encoder, embeddings, batch.visits)
        direct = self.log_direct.exp() * batch.direct
        slots = (batch.query[:, None], batch.own.rows, batch.peers.rows)
        return Encoded(
            patient,
            *(
                Visits(functional.embedding(rows, visits), functional.embedding(rows, direct))
                for rows in slots
            ),
        )

    def supports(self, encoded: Encoded, batch: Batch, own: Tensor, peers: Tensor) -> tuple[Support, Support]:
        """`own` and `peers` are patients × slots, true for the visits to learn from."""
        query = functional.normalize(encoded.query.vectors, dim=-1).mT
        own_likeness, peer_likeness = (
            (visits @ query)[..., 0] / visits.norm(dim=-1).clamp_min(1e-6)
            for visits in (encoded.own.vectors, encoded.peers.vectors)
        )
        recency = own.cumsum(1).clamp_min(1).log()
        own_features = [recency, batch.own.closeness / 4, own_likeness]
        similarity = 4 * batch.peers.closeness
        history = own.sum(1, keepdim=True).log1p()
        peer_features = [similarity, similarity - similarity[:, :1], peer_likeness, history]
        fading = self.settings.use_stops * (self.log_fading + self.label_fading).sigmoid()
        # A drug that its visit's codes explain leaves no gradient, and would be lost once its condition goes
        # uncoded. So the step expects no more of an earlier visit's codes than of the query's.
        earlier = encoded.own._replace(direct=encoded.own.direct.minimum(encoded.query.direct))
        return (
            Support(earlier, batch.own.drugs - fading * batch.stopped, self.own_weighting(own_features, own)),
            Support(encoded.peers, batch.peers.drugs, self.peer_weighting(peer_features, peers)),
        )

    def forward(self, encoded: Encoded, batch: Batch, own: Tensor, peers: Tensor) -> Trajectory:
        return self.head(encoded.patient, encoded.query, self.supports(encoded, batch, own, peers))

    def _thinned(self, encoder: BagEncoder, embeddings: Tensor, bags: Bags) -> Tensor:
        weights = functional.dropout(bags.weights, self.settings.code_dropout, self.training)
        pooled = encoder(embeddings, bags._replace(weights=weights))
        return functional.dropout(pooled, self.settings.dropout, self.training)
