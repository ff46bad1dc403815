"""The members and the error predictor together: the forward path of validation, evaluation and the screen."""

import torch
from torch import Tensor, nn

from metadrug.codebook import Codebook
from metadrug.episodes import Batch
from metadrug.network import Encoded, Network
from metadrug.settings import Estimator
from metadrug.uncertainty import ErrorPredictor, dropout_spread, visit_score


class Ensemble(nn.Module):
    """The answer is the mean of the answering members; the spread of all of them is one estimator."""

    calibration: Tensor  # the slope and the shift of the answer's logits

    def __init__(self, codebook: Codebook) -> None:
        super().__init__()
        settings = codebook.settings
        self.members = [Network(codebook) for _ in range(settings.members)]
        self.networks = nn.ModuleList(self.members)
        self.answering = self.members if settings.average_members else self.members[:1]
        self.error_predictor = ErrorPredictor(settings.width, len(codebook.labels))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def encode(self, batch: Batch) -> list[Encoded]:
        return [member.encode(batch) for member in self.members]

    def chances(self, encoded: list[Encoded], batch: Batch, own: Tensor, peers: Tensor) -> Tensor:
        """3 × patients × labels: unadapted, after the patient's own visits, and after the peers."""
        answers = zip(self.answering, encoded, strict=False)
        logits = torch.stack([member(part, batch, own, peers).logits for member, part in answers])
        slope, shift = self.calibration
        return (slope * logits + shift).sigmoid().mean(0)

    def weights(self, encoded: list[Encoded], batch: Batch, own: Tensor, peers: Tensor) -> list[Tensor]:
        """Each own visit's and each peer visit's share of its step."""
        answers = zip(self.answering, encoded, strict=False)
        supports = [member.supports(part, batch, own, peers) for member, part in answers]
        totals = [
            torch.stack([support.weights for support in step]).sum(0) for step in zip(*supports, strict=True)
        ]
        return [total / total.sum(1, keepdim=True).clamp_min(1e-12) for total in totals]

    def support_chances(self, encoded: list[Encoded]) -> tuple[Tensor, Tensor]:
        """The unadapted chances for own visits: the answer's, and each member's."""
        heads = zip((member.head for member in self.members), encoded, strict=True)
        each = torch.stack([head.unadapted(part.patient, part.own) for head, part in heads])
        return each[: len(self.answering)].mean(0), each

    def uncertainty(self, encoded: list[Encoded], real: Tensor, estimator: Estimator) -> Tensor:
        """Patients × own visits."""
        chances, each = self.support_chances(encoded)
        first, head = encoded[0], self.members[0].head
        match estimator:
            case "auxiliary":
                per_label = self.error_predictor(first.patient, first.own.vectors, real, chances)
            case "dropout":
                per_label = dropout_spread(head, first.patient, first.own)
            case "ensemble":
                per_label = each.std(0)
        return visit_score(per_label, chances)
