"""Times the Gromov-Wasserstein loss beside POT's batched solver, forward and backward, with the same steps.

    python -m benchmarks.gromov

POT needs about 7 GB here. Each measurement runs in a fresh process, so that its peak memory is its own.
"""

import argparse
import resource
import sys
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import ot
import torch
from torch import Tensor
from torch.nn.functional import normalize

from vecocare.gromov import gromov_distances
from vecocare.pretraining import contrastive_loss

WORDS, WIDTH = 512, 256
EPSILON, STEPS, SINKHORN_STEPS = 0.1, 5, 20
Solver = Callable[[Tensor, Tensor], Tensor]


def with_vecocare(visits: Tensor, words: Tensor) -> Tensor:
    visit_mask, word_mask = (torch.ones(side.shape[:2], dtype=torch.bool) for side in (visits, words))
    return gromov_distances(
        visits, visit_mask, words, word_mask, epsilon=EPSILON, steps=STEPS, sinkhorn_steps=SINKHORN_STEPS
    )


def with_pot(visits: Tensor, words: Tensor) -> Tensor:
    visit_costs, word_costs = (
        (-u @ u.mT / 5).exp() for u in (normalize(visits, dim=-1), normalize(words, dim=-1))
    )
    result = ot.solve_gromov_batch(
        visit_costs.repeat_interleave(len(words), 0),
        word_costs.repeat(len(visits), 1, 1),
        reg=EPSILON,
        symmetric=True,
        max_iter=STEPS,
        max_iter_inner=SINKHORN_STEPS,
        tol=0,
        tol_inner=0,
        grad="envelope",
    )
    return result.value.view(len(visits), len(words))


def measure(solver: Solver, pairs: int, visits: int, repeats: int) -> tuple[float, float, float, float]:
    """The best wall and CPU seconds, the gigabytes added to the peak, and the mean distance."""
    torch.manual_seed(0)
    sides = [torch.randn(pairs, length + 1, WIDTH, requires_grad=True) for length in (visits, WORDS)]
    solver(*(side[:1].detach().requires_grad_() for side in sides)).sum().backward()
    before, times = _peak_gigabytes(), []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        distances = solver(*sides)
        contrastive_loss(-distances / 0.01).backward()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return *min(times), _peak_gigabytes() - before, distances.mean().item()


def floor(pairs: int, visits: int) -> tuple[float, float]:
    """The GFLOP of the large matrix products alone, and the GFLOP/s of one large product on this machine.

    For each note: XXᵀ and its gradient; T·B for each step after the first, and for the value; Tᵀ·A·T.
    """
    work = 2 * pairs * (WORDS + 1) ** 2 * (2 * WIDTH + (STEPS + 1) * pairs * (visits + 1))
    square = torch.randn(2048, 2048)
    seconds = min(timeit.repeat(lambda: square @ square, number=1, repeat=5))
    return work / 1e9, 2 * len(square) ** 3 / seconds / 1e9


def _peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e9 / 1024
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--visits", type=int, default=8, help="visits in each sequence, besides its [CLS]")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"{options.visits} visits and {WORDS} words, d = {WIDTH}, {torch.get_num_threads()} threads")
    results = []
    for name, solver, pairs in (
        ("POT", with_pot, 32),
        ("VecoCare", with_vecocare, 32),
        ("VecoCare", with_vecocare, 64),
    ):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            results.append(process.submit(measure, solver, pairs, options.visits, options.repeats).result())
        wall, cpu, memory, mean = results[-1]
        print(
            f"{name:9}{pairs} × {pairs}: {wall:6.2f} s, {cpu:6.2f} CPU s, {memory:.2f} GB, mean GW {mean:.6f}"
        )
    pot, ours = results[:2]
    print(f"{pot[0] / ours[0]:.1f} times faster than POT ({pot[1] / ours[1]:.1f} in CPU time)")
    work, rate = floor(32, options.visits)
    print(
        f"The large products alone, {work:.0f} GFLOP at {rate:.0f} GFLOP/s: {work / rate:.2f} s, "
        f"{pot[0] * rate / work:.1f} times faster than POT"
    )


if __name__ == "__main__":
    main()
