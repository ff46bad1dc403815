import ot
import pytest
import torch
from torch.nn.functional import normalize

from vecocare import gromov
from vecocare.gromov import gromov_distances, solve_plans, structure, uniform_mass

VISITS, WORDS = [5, 1, 3], [12, 7, 20, 1]


def side(lengths, seed, dtype=torch.float64):
    generator = torch.Generator().manual_seed(seed)
    tokens = torch.randn(len(lengths), max(lengths), 3, dtype=dtype, generator=generator)
    return tokens.requires_grad_(), torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]


def plans_of(visits, visit_mask, words, word_mask, **options):
    masses = uniform_mass(visit_mask, visits.dtype), uniform_mass(word_mask, words.dtype)
    return solve_plans(structure(visits, 5), masses[0], structure(words, 5), masses[1], **options), *masses


def with_pot(visits, words):
    costs = [(-unit @ unit.T / 5).exp()[None] for unit in (normalize(visits), normalize(words))]
    return ot.solve_gromov_batch(
        *costs, reg=0.01, max_iter=5, max_iter_inner=20, tol=0, tol_inner=0, grad="envelope"
    )


def test_value_gradient_and_plan_agree_with_pot_on_the_unpadded_pairs():
    (visits, visit_mask), (words, word_mask) = side(VISITS, 0), side(WORDS, 1)
    distances = gromov_distances(visits, visit_mask, words, word_mask, epsilon=0.01)
    plans, *_ = plans_of(visits, visit_mask, words, word_mask, epsilon=0.01, steps=5, sinkhorn_steps=20)
    for i, n in enumerate(VISITS):
        for j, m in enumerate(WORDS):
            expected = with_pot(visits[i, :n], words[j, :m])
            torch.testing.assert_close(distances[i, j], expected.value[0], rtol=0, atol=1e-9)
            torch.testing.assert_close(plans[j, i, :n, :m], expected.plan[0], rtol=0, atol=1e-9)
            ours = torch.autograd.grad(distances[i, j], (visits, words), retain_graph=True)
            torch.testing.assert_close(
                ours, torch.autograd.grad(expected.value[0], (visits, words)), rtol=0, atol=1e-9
            )
    # A flat plan would agree without any solver.
    assert plans[0, 0].max() > 2 / (VISITS[0] * WORDS[0])


def test_padding_and_chunking_change_nothing(monkeypatch):
    (visits, visit_mask), (words, word_mask) = side(VISITS, 0), side(WORDS, 1)
    expected = gromov_distances(visits, visit_mask, words, word_mask, epsilon=0.01)
    monkeypatch.setattr(gromov, "_PLAN_ENTRIES_PER_THREAD", 1)
    visits, words = visits.masked_fill(~visit_mask[..., None], 9), words.masked_fill(~word_mask[..., None], 0)
    torch.testing.assert_close(gromov_distances(visits, visit_mask, words, word_mask, epsilon=0.01), expected)


def test_each_preset_keeps_the_marginals(tiny):
    default = {
        "epsilon": tiny.transport_epsilon,
        "steps": tiny.transport_steps,
        "sinkhorn_steps": tiny.sinkhorn_steps,
    }
    for options in (default, {"epsilon": 0.1, "steps": 5, "sinkhorn_steps": 20}):
        plans, rows, columns = plans_of(
            *side(VISITS, 0, torch.float32), *side(WORDS, 1, torch.float32), **options
        )
        torch.testing.assert_close(plans.sum(-1), rows.expand(4, -1, -1), rtol=0, atol=1e-4)
        torch.testing.assert_close(plans.sum(-2), columns[:, None].expand(-1, 3, -1))


@pytest.mark.parametrize("value", [0.0, 1.0, None])
@pytest.mark.parametrize("epsilon", [0.1, 0.001])
def test_finite_for_one_visit_an_empty_note_and_identical_tokens(value, epsilon):
    (visits, visit_mask), (words, word_mask) = (
        side([1, 4], 0, torch.float32),
        side([0, 1, 6], 1, torch.float32),
    )
    if value is not None:
        visits.data.fill_(value), words.data.fill_(value)
    distances = gromov_distances(visits, visit_mask, words, word_mask, epsilon=epsilon)
    distances.sum().backward()
    assert all(tensor.isfinite().all() for tensor in (distances, visits.grad, words.grad))


def test_a_rotated_copy_is_the_nearest():
    visits, mask = side([6, 6, 6], 2)
    rotation = torch.linalg.qr(torch.arange(9.0, dtype=torch.float64).view(3, 3).cos()).Q
    distances = gromov_distances(visits, mask, visits @ rotation, mask, epsilon=0.005, steps=20)
    assert distances.argmin(1).tolist() == [0, 1, 2]
