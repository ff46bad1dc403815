"""Batched adaptation against the plain way: a copy of the head for each patient, and autograd in a loop."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from metadrug.head import Head
from metadrug.settings import PRESETS
from metadrug.step import Support, Visits


def adapt_in_a_loop(head: Head, patient: Tensor, query: Visits, supports: Sequence[Support]) -> Tensor:
    """Eq. 6 to 16 as the paper writes them. The tests hold the batched head to this."""

    def logits(weights: Sequence[Tensor], own: Tensor, visits: Visits) -> Tensor:
        vectors, direct = visits.vectors[0], visits.direct[0]
        gate_weight, gate_bias, first, first_bias, second, second_bias = weights
        gate = (gate_weight @ own + gate_bias).sigmoid()
        hidden = gate * (torch.cat([own.expand_as(vectors), vectors], 1) @ first.T) + first_bias
        return (hidden.relu() if head.relu else hidden) @ second.T + second_bias + direct

    def of_patient(visits: Visits, row: int) -> Visits:
        return Visits(visits.vectors[row, None], visits.direct[row, None])

    answers = []
    for row, own in enumerate(patient):
        weights: list[Tensor] = [
            t for layer in (head.gate, head.hidden, head.output) for t in (layer.weight, layer.bias)
        ]
        step: Any
        for (visits, drugs, shares), step in zip(supports, head.steps, strict=True):
            alone = Support(of_patient(visits, row), drugs[row, None], shares[row, None])
            scores = logits(weights, own, alone.visits)
            loss = shares[row] @ binary_cross_entropy_with_logits(scores, drugs[row], reduction="none").sum(1)
            *gradients, of_bias = torch.autograd.grad(loss, weights, create_graph=True)
            sizes = step.log_sizes.exp()[[0, 0, 1, 1, 2]]
            changes = [size * gradient for size, gradient in zip(sizes, gradients, strict=True)]
            changes.append(
                step.of_output_bias(of_bias, scores[None], alone, of_patient(query, row)).flatten()
            )
            weights = [weight - change for weight, change in zip(weights, changes, strict=True)]
        answers.append(logits(weights, own, of_patient(query, row))[0])
    return torch.stack(answers)


def problem(patients: int, width: int, labels: int, visits: int) -> tuple[Tensor, Visits, list[Support]]:
    def vectors(*shape: int) -> Tensor:
        return torch.randn(patients, *shape, width, requires_grad=True)

    def some(count: int) -> Visits:
        return Visits(vectors(count), torch.randn(patients, count, labels))

    def support() -> Support:
        drugs = (torch.rand(patients, visits, labels) < 0.15).to(torch.get_default_dtype())
        return Support(some(visits), drugs, torch.full((patients, visits), 1 / visits))

    return vectors(), some(1), [support(), support()]


def fastest(work: Callable[[], object], repeats: int) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(seconds() for _ in range(repeats))


def main() -> None:
    torch.set_num_threads(1)
    for preset, settings in PRESETS.items():
        head, inputs = Head(190, replace(settings, width=256)), problem(128, 256, 190, 3)
        loop = fastest(lambda: adapt_in_a_loop(head, *inputs).sum().backward(), 5)  # noqa: B023
        batched = fastest(lambda: head(*inputs).logits[-1].sum().backward(), 30)  # noqa: B023
        print(
            f"Adapting 128 patients, {preset} head, forward and backward: {batched * 1000:.1f} ms; "
            f"autograd loop {loop * 1000:.0f} ms; {loop / batched:.1f} times faster (goal 20)"
        )


if __name__ == "__main__":
    main()
