"""How far one adaptation step goes: α in the paper, and otherwise learned with the model."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from metadrug.settings import Settings

RULE_WIDTH = 32


class Visits(NamedTuple):
    """Patients × visits × d from the encoder, and × labels from the direct path."""

    vectors: Tensor
    direct: Tensor


class Support(NamedTuple):
    """The visits of one step, best first, their drugs (patients × visits × labels) and their weights in the loss."""

    visits: Visits
    drugs: Tensor
    weights: Tensor


class Step(nn.Module):
    def __init__(self, labels: int, settings: Settings) -> None:
        super().__init__()
        self.learned = settings.learned_steps
        # For the gate, the hidden layer and the output weights.
        self.log_sizes = nn.Parameter(torch.full([3], math.log(settings.step_size)), self.learned)
        if self.learned:
            self.log_bias_size = nn.Parameter(torch.tensor(-0.5))
            self.log_damping = nn.Parameter(torch.tensor(-2.0))
            self.label_sizes = nn.Parameter(torch.zeros(labels))
            self.cross_label = nn.Parameter(torch.zeros(labels, labels))
            self.rule = BiasRule(labels)

    def of_output_bias(self, gradient: Tensor, logits: Tensor, support: Support, query: Visits) -> Tensor:
        """What to subtract from each label's bias, patients × 1 × labels; `logits` are the support's.

        Learned, it is αₗ·g/(h + λ) + g·M + rule. The first is a damped Newton step, so one order of a rare drug
        counts for more than one of a routine drug. Through M, one drug can speak for another.
        """
        if not self.learned:
            return self.log_sizes[2].exp() * gradient
        chances = logits.sigmoid()
        curvature = support.weights[:, None] @ (chances * (1 - chances))
        newton = (
            (self.log_bias_size + self.label_sizes).exp() * gradient / (curvature + self.log_damping.exp())
        )
        return newton + gradient @ self.cross_label + self.rule(logits, support, query)


class BiasRule(nn.Module):
    """A small network, shared by all labels, that corrects the bias step from the pattern of a label's use.

    A gradient cannot tell a drug that was just started from one that was just stopped, nor whether the
    reason for it still holds. The rule reads the support and the direct path, and gives zero without support.
    """

    def __init__(self, labels: int) -> None:
        super().__init__()
        self.of_label = nn.Parameter(torch.zeros(labels, RULE_WIDTH))
        self.of_pattern = nn.Linear(10, RULE_WIDTH)
        self.of_self = nn.Linear(RULE_WIDTH, RULE_WIDTH)
        self.of_others = nn.Linear(RULE_WIDTH, RULE_WIDTH)
        self.output = nn.Linear(RULE_WIDTH, 1)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, logits: Tensor, support: Support, query: Visits) -> Tensor:
        weights, labels = support.weights[:, None], logits.shape[-1]
        used = (weights > 0).to(weights)
        count, total, rank = used.sum(-1, keepdim=True), weights.sum(-1, keepdim=True), used * used.cumsum(-1)
        shares = weights / total.clamp_min(1e-9)
        # Each label's weighted rate, its plain rate, and its use in the first and in the second visit.
        use = torch.cat([shares, used / count.clamp_min(1), rank == 1, rank == 2], 1) @ support.drugs
        amount = torch.cat([count.log1p(), total], 1).expand(-1, -1, labels)
        expected = [shares @ logits / 3, shares @ support.visits.direct, query.direct]
        pattern = torch.cat([2 * use, 2 * (use[:, 1:2] > 0), *expected, amount], 1).mT
        # Patients × labels × width is the largest tensor of a step, so it is made as seldom as possible.
        hidden = (pattern @ self.of_pattern.weight.T).add_(self.of_label + self.of_pattern.bias).relu_()
        others = self.of_others(use[:, :1] @ hidden / math.sqrt(labels)) + self.of_self.bias
        deeper = (hidden @ self.of_self.weight.T).add_(others).relu_()
        return self.output(hidden + deeper).mT * (count > 0)
