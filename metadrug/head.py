"""The gated prediction head (Eq. 6 to 8) and its adaptation (Eq. 10 to 16), for a whole batch at once.

A gradient step on a linear layer is a sum of outer products, one for each support visit. The stepped layer can
therefore be applied through inner products with those visits: no patient needs a copy of the weights, the shared
weights are never written to, and autograd differentiates through the steps for second-order meta-training.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from metadrug.settings import Settings
from metadrug.step import Step, Support, Visits


class Trajectory(NamedTuple):
    """The query before adaptation and after each step: stages × patients × labels, and × d."""

    logits: Tensor
    hidden: Tensor


@dataclass(frozen=True)
class _Adapted:
    """Every patient's head, as far as the visits in play can tell. Tensors are patients × visits or 1 × size."""

    gate: Tensor  # W_g·p + b_g
    first: Tensor  # W₁·[p, v] for each visit still to be used
    hidden_bias: Tensor
    output_bias: Tensor
    output_steps: tuple[tuple[Tensor, Tensor], ...] = ()  # W₂ has lost errorsᵀ·hidden for each pair


class Head(nn.Module):
    """logits = W₂·act(σ(W_g·p + b_g) ⊙ W₁·[p, v] + b₁) + b₂ + direct(v), for patient p and visit v."""

    def __init__(self, labels: int, settings: Settings) -> None:
        super().__init__()
        width = settings.width
        self.relu = settings.relu
        self.gate = nn.Linear(width, width)
        self.hidden = nn.Linear(2 * width, width)
        self.output = nn.Linear(width, labels)
        self.steps = nn.ModuleList([Step(labels, settings), Step(labels, settings)])

    def unadapted(self, patient: Tensor, visits: Visits, masks: Tensor | float = 1.0) -> Tensor:
        """The chances for patients × visits before any step. `masks` multiply the hidden layer."""
        hidden = self._hidden(self._start(patient, visits.vectors), slice(None))
        return (self.output(hidden * masks) + visits.direct).sigmoid()

    def forward(self, patient: Tensor, query: Visits, supports: Sequence[Support]) -> Trajectory:
        """Takes one gradient step on each support in turn. `patient` is patients × d."""
        visits = torch.cat([*(support.visits.vectors for support in supports), query.vectors], 1)
        heads = [self._start(patient, visits)]
        for support, step in zip(supports, cast(Sequence[Step], self.steps), strict=True):
            visits = visits[:, support.weights.shape[1] :]
            heads.append(self._stepped(heads[-1], patient, visits, support, query, step))
        hidden = [self._hidden(head, slice(-1, None)) for head in heads]
        logits = [self._logits(head, layer) for head, layer in zip(heads, hidden, strict=True)]
        return Trajectory((torch.stack(logits) + query.direct)[:, :, 0], torch.stack(hidden)[:, :, 0])

    def _start(self, patient: Tensor, visits: Tensor) -> _Adapted:
        of_patient, of_visit = self.hidden.weight.chunk(2, 1)
        first = (patient @ of_patient.T)[:, None] + visits @ of_visit.T
        return _Adapted(self.gate(patient)[:, None], first, self.hidden.bias, self.output.bias)

    def _hidden(self, head: _Adapted, visits: slice) -> Tensor:
        hidden = head.gate.sigmoid() * head.first[:, visits] + head.hidden_bias
        return hidden.relu() if self.relu else hidden

    def _logits(self, head: _Adapted, hidden: Tensor) -> Tensor:
        logits = hidden @ self.output.weight.T + head.output_bias
        for errors, earlier in head.output_steps:
            logits = logits - _inner(hidden, earlier) @ errors
        return logits

    def _stepped(
        self, head: _Adapted, patient: Tensor, later: Tensor, support: Support, query: Visits, step: Step
    ) -> _Adapted:
        """One step down Σᵥ weightᵥ · Σₗ BCE(logitᵥₗ, drugᵥₗ), with the gradients written out by hand."""
        count = support.weights.shape[1]
        gate_size, hidden_size, output_size = step.log_sizes.exp()
        weights, gate = support.weights[..., None], head.gate.sigmoid()

        hidden = self._hidden(head, slice(count))
        logits = self._logits(head, hidden) + support.visits.direct
        d_logits = weights * (logits.sigmoid() - support.drugs)
        d_hidden = d_logits @ self.output.weight
        for errors, earlier in head.output_steps:
            d_hidden = d_hidden - _inner(d_logits, errors) @ earlier
        if self.relu:
            d_hidden = d_hidden * (hidden > 0)
        d_gate = (d_hidden * head.first[:, :count]).sum(1, keepdim=True) * gate * (1 - gate)

        patient_norm = patient.square().sum(-1)[:, None, None]
        overlap = hidden_size * (patient_norm + _inner(later, support.visits.vectors))
        return _Adapted(
            gate=head.gate - gate_size * (patient_norm + 1) * d_gate,
            first=head.first[:, count:] - overlap @ (d_hidden * gate),
            hidden_bias=head.hidden_bias - hidden_size * d_hidden.sum(1, keepdim=True),
            output_bias=head.output_bias
            - step.of_output_bias(d_logits.sum(1, keepdim=True), logits, support, query),
            output_steps=(*head.output_steps, (output_size * d_logits, hidden)),
        )


def _inner(rows: Tensor, others: Tensor) -> Tensor:
    return rows @ others.mT
