"""The Gromov-Wasserstein distance between every visit sequence and every note of a batch.

Shapes: I sequences of up to n visits, J notes of up to m words, d features. Padding comes last.
"""

from typing import Any

import torch
from torch import Tensor

# Notes are solved a few at a time, so that each thread's plans stay in its cache.
_PLAN_ENTRIES_PER_THREAD = 150_000
_PLAN_ENTRIES_ON_GPU = 1 << 26


def structure(tokens: Tensor, temperature: float) -> Tensor:
    """C = exp(−cos/τg) − 1 between the tokens of one side: (..., n, d) → (..., n, n).

    Taking 1 from both sides changes no distance, and saves the digits that float32 would lose.
    """
    return _costs(_scaled(tokens, temperature))


def _scaled(tokens: Tensor, temperature: float) -> Tensor:
    return tokens * (temperature**-0.5 / tokens.norm(dim=-1, keepdim=True).clamp(min=1e-12))


def _costs(scaled: Tensor) -> Tensor:
    return (-scaled @ scaled.mT).expm1_()


def gromov_distances(
    visits: Tensor,
    visit_mask: Tensor,
    words: Tensor,
    word_mask: Tensor,
    *,
    temperature: float = 5.0,
    epsilon: float = 0.1,
    steps: int = 5,
    sinkhorn_steps: int = 20,
) -> Tensor:
    """GW = Σ (A[i,k] − B[j,l])² T[i,j] T[k,l] for all pairs: (I, n, d), (J, m, d) → (I, J).

    Mass is uniform on real tokens. The plan T carries no gradient. Each note's B is shared by its I pairs.
    """
    visit_costs, visit_mass = structure(visits, temperature), uniform_mass(visit_mask, visits.dtype)
    entries = _PLAN_ENTRIES_PER_THREAD * torch.get_num_threads() if visits.is_cpu else _PLAN_ENTRIES_ON_GPU
    size = max(1, entries // (visit_mask.numel() * words.shape[1]))
    distances = []
    for notes, mask in zip(words.split(size), word_mask.split(size), strict=True):
        length = max(1, int(mask.sum(1).max()))
        scaled, mass = _scaled(notes[:, :length], temperature), uniform_mass(mask[:, :length], words.dtype)
        costs = _costs(scaled.detach())
        plans = solve_plans(
            visit_costs, visit_mass, costs, mass, epsilon=epsilon, steps=steps, sinkhorn_steps=sinkhorn_steps
        )
        distances.append(_Distances.apply(visit_costs, scaled, costs, mass, plans))
    return torch.cat(distances).T


def uniform_mass(mask: Tensor, dtype: torch.dtype) -> Tensor:
    return mask.to(dtype) / mask.sum(-1, keepdim=True).clamp(min=1)


@torch.no_grad()
def solve_plans(
    visit_costs: Tensor,
    visit_mass: Tensor,
    word_costs: Tensor,
    word_mass: Tensor,
    *,
    epsilon: float,
    steps: int,
    sinkhorn_steps: int,
) -> Tensor:
    """From T = abᵀ, repeats T ← Sinkhorn(T ⊙ exp(−2(L⊗T)/ε)), where L⊗T = A²a + (B²b)ᵀ − 2·A·T·B.

    A (I, n, n), a (I, n), B (J, m, m), b (J, m) → T (J, I, n, m). A²a scales rows, which Sinkhorn undoes.
    """
    rows, columns = visit_mass[None, :, :, None], word_mass[:, None, None, :]
    column_term = (word_mass[:, None] @ word_costs.square())[:, None] * (2 / epsilon)
    scaled = visit_costs * (4 / epsilon)
    plans = rows * columns
    for step in range(steps):
        if step:
            exponent = scaled @ _times_notes(plans, word_costs)
        else:  # abᵀ has rank one, which spares the large product.
            exponent = (scaled @ rows) * (word_mass[:, None] @ word_costs)[:, None]
        exponent -= column_term
        exponent -= exponent.amax(-1, keepdim=True)
        plans *= exponent.exp_()
        _sinkhorn(plans, visit_mass, word_mass, sinkhorn_steps)
    return plans


def _sinkhorn(plans: Tensor, visit_mass: Tensor, word_mass: Tensor, steps: int) -> None:
    """Scales rows, then columns, towards their mass, in place."""
    notes, sequences = plans.shape[:2]
    kernel = plans.flatten(0, 1)
    transposed = kernel.mT
    rows, columns = visit_mass.repeat(notes, 1)[:, None], word_mass.repeat_interleave(sequences, 0)[:, None]
    # Added to each divisor, so that padding gives 0 / tiny.
    tiny = plans.new_tensor(torch.finfo(plans.dtype).tiny ** 0.75)
    column_scale = torch.ones_like(columns)
    for _ in range(steps):
        row_scale = rows / torch.baddbmm(tiny, column_scale, transposed)
        column_scale = columns / torch.baddbmm(tiny, row_scale, kernel)
    kernel.mul_(row_scale.mT).mul_(column_scale)


class _Distances(torch.autograd.Function):
    """pᵀA²p + bᵀB²b − 2⟨A, T·B·Tᵀ⟩ as (J, I). p is T's row sums; its column sums are exactly b.

    B = exp(−XXᵀ) − 1 for the scaled words X. Autograd, blind to B's symmetry, would take one more large
    product and many more passes over m × m entries.
    """

    @staticmethod
    def forward(
        ctx: Any, visit_costs: Tensor, words: Tensor, word_costs: Tensor, word_mass: Tensor, plans: Tensor
    ) -> Tensor:
        rows = plans.sum(-1)
        own = visit_costs * rows[..., None] * rows[..., None, :]
        carried = _times_notes(plans, word_costs) @ plans.mT
        ctx.save_for_backward(visit_costs, words, word_costs, word_mass, plans, own - carried)
        word_term = (word_mass[:, None] @ word_costs.square() @ word_mass[..., None])[:, 0]
        return (visit_costs * (own - 2 * carried)).sum((-1, -2)) + word_term

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """∂A = 2(A ⊙ ppᵀ − T·B·Tᵀ), ∂B = 2(B ⊙ bbᵀ − Tᵀ·A·T), and ∂X = −2(∂B ⊙ (B + 1))·X."""
        visit_costs, words, word_costs, word_mass, plans, visit_slope = ctx.saved_tensors
        twice = 2 * gradient[..., None, None]
        slope = (word_costs * word_mass[:, None]).mul_(twice.sum(1) * word_mass[..., None])
        slope.baddbmm_(plans.flatten(1, 2).mT, (twice * visit_costs @ plans).flatten(1, 2), alpha=-1)
        of_words = (slope.addcmul_(slope, word_costs) @ words).mul_(-2)
        return (twice * visit_slope).sum(0), of_words, None, None, None


def _times_notes(plans: Tensor, word_costs: Tensor) -> Tensor:
    """T·B, as one matrix product for each note."""
    return (plans.flatten(1, 2) @ word_costs).view_as(plans)
