"""How unsure the unadapted model is about each of a patient's own visits (Eq. 19 and 20)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from metadrug.head import Head
from metadrug.step import Visits

DROPOUT_PASSES = 20
DROPOUT_RATE = 0.5


class ErrorPredictor(nn.Module):
    """Attends over a patient and their visits, and predicts |drug − chance| for each visit and label."""

    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        self.patient_mark = nn.Parameter(torch.zeros(width))
        self.layer = nn.TransformerEncoderLayer(width, 1, width, batch_first=True, norm_first=True)
        self.output = nn.Linear(width, labels)

    def forward(self, patient: Tensor, visits: Tensor, real: Tensor, chances: Tensor) -> Tensor:
        """Patients × visits × labels.

        It predicts a correction to 2p(1 − p), the error that a calibrated chance p makes on average.
        """
        sequence = torch.cat([(patient + self.patient_mark)[:, None], visits], 1)
        # Given as a padding mask, this would cost the first answer a second of imports.
        hidden = functional.pad(~real, (1, 0))[:, None].expand(-1, sequence.shape[1], -1)
        attended = self.layer(sequence, hidden)[:, 1:]
        return (self.output(attended) + (2 * chances * (1 - chances)).logit(1e-6)).sigmoid()


def dropout_spread(head: Head, patient: Tensor, visits: Visits) -> Tensor:
    """The standard deviation of each chance over dropout passes.

    Every visit meets the same masks, from a generator of their own, so a score does not depend on its batch.
    """
    draws = torch.rand(DROPOUT_PASSES, 1, 1, patient.shape[-1], generator=torch.Generator().manual_seed(0))
    masks = (draws >= DROPOUT_RATE).to(patient) / (1 - DROPOUT_RATE)
    return head.unadapted(patient, visits, masks).std(0)


def visit_score(per_label: Tensor, chances: Tensor) -> Tensor:
    """Eq. 20: the mean over the labels whose chance is above a half, or the likeliest where none is."""
    likely = (chances > 0.5).scatter(-1, chances.argmax(-1, keepdim=True), True)
    return (per_label * likely).sum(-1) / likely.sum(-1)
