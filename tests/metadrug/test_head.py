from dataclasses import replace

import pytest
import torch

from benchmarks.adaptation import adapt_in_a_loop, problem
from metadrug.encoder import BagEncoder, Bags
from metadrug.head import Head
from metadrug.settings import PRESETS
from metadrug.uncertainty import visit_score


@pytest.fixture(autouse=True)
def double_precision():
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("preset", PRESETS)
def test_batched_adaptation_equals_an_autograd_loop_in_value_and_gradient(preset):
    head = Head(7, replace(PRESETS[preset], width=8, step_size=0.2))
    with torch.no_grad():
        for parameter in head.parameters():
            parameter += 0.1 * torch.randn_like(parameter) * parameter.requires_grad
    patient, query, supports = problem(5, 8, 7, 3)
    # Uneven weights, some padding, and one patient with no support at all.
    supports = [s._replace(weights=(torch.rand(5, 3) * (torch.rand(5, 3) > 0.3))) for s in supports]
    supports[0].weights[0] = 0
    inputs = [patient, query.vectors, *(t.requires_grad_() for s in supports for t in (*s.visits, s.weights))]
    inputs += [parameter for parameter in head.parameters() if parameter.requires_grad]

    stages, looped = head(patient, query, supports).logits, adapt_in_a_loop(head, patient, query, supports)

    assert (stages[-1] - stages[0]).abs().max() > 0.1
    torch.testing.assert_close(stages[1, 0], stages[0, 0])
    torch.testing.assert_close(stages[-1], looped, rtol=0, atol=1e-11)
    ours, theirs = (torch.autograd.grad(logits.sin().sum(), inputs) for logits in (stages[-1], looped))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-10)


def test_the_encoder_equals_plain_attention_over_repeated_codes():
    encoder, table = BagEncoder(8, pooling_power=0), torch.randn(4, 8)
    codes = table[[1, 1, 1, 2, 3, 3]]
    queries, keys = encoder.query_key(codes).chunk(2, -1)
    attended = torch.nn.functional.scaled_dot_product_attention(queries, keys, encoder.value(codes))
    mean = (codes + attended).mean(0)

    bag = Bags(torch.tensor([[1, 2, 3, 0]]), torch.tensor([[3.0, 1, 2, 0]]))

    torch.testing.assert_close(encoder(table, bag)[0], mean + encoder.feed_forward(mean))


def test_a_visit_scores_the_mean_over_likely_labels_or_else_the_likeliest():
    errors = torch.tensor([[0.1, 0.3, 0.9], [0.1, 0.3, 0.9]])
    chances = torch.tensor([[0.8, 0.6, 0.2], [0.1, 0.2, 0.4]])
    assert visit_score(errors, chances).tolist() == pytest.approx([0.2, 0.9])
