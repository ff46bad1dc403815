"""One L2-penalised logistic regression per label, all in one solve."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, logit


@dataclass(frozen=True)
class Regressions:
    penalty: float
    weights: np.ndarray  # features × labels
    intercepts: np.ndarray

    def logits(self, features: csr_array) -> np.ndarray:
        return features @ self.weights + self.intercepts

    def probabilities(self, features: csr_array) -> np.ndarray:
        return expit(self.logits(features))


def prevalence_of(truth: np.ndarray) -> np.ndarray:
    """Each column's rate, kept off 0 and 1 by half an example."""
    return ((truth.sum(0) + 0.5) / (len(truth) + 1)).astype(np.float32)


def regression_path(
    features: csr_array,
    truth: np.ndarray,
    penalties: Iterable[float],
    *,
    covariance: np.ndarray | None = None,
    steps: int = 25,
) -> Iterator[Regressions]:
    """Minimises Σ log loss(XW + b, Y) + λ‖W‖²/2 for each λ, starting from the last answer. λ is scikit-learn's 1/C.

    X is examples × features and Y examples × labels. With a `covariance` Σ (labels × labels) the labels share
    evidence: the penalty is λ·tr(WΣ⁻¹Wᵀ)/2, and it also draws the intercepts towards the prevalences.

    L-BFGS needs few steps because it works on centred features, with each unknown scaled by the curvature along it.
    """
    prevalence, count = prevalence_of(truth), len(truth)
    variance, usual = prevalence * (1 - prevalence), logit(prevalence)
    basis = np.eye(len(usual), dtype=np.float32) if covariance is None else _square_root(covariance, variance)
    means = np.asarray(features.mean(0), np.float32)
    # The last row of the unknowns is the intercept at the mean example, less the usual logit.
    spread = np.append(np.asarray(features.power(2).sum(0)) - count * means**2, count).clip(0)
    penalised = np.append(np.ones_like(means), covariance is not None)[:, None]
    unknowns = np.zeros((len(spread), len(usual)), np.float32)

    def objective(flat: np.ndarray, scale: np.ndarray, penalty: np.ndarray) -> tuple[float, np.ndarray]:
        values = flat.reshape(scale.shape).astype(np.float32) * scale
        logits = (features @ values[:-1] + (values[-1] - means @ values[:-1])) @ basis + usual
        odds = np.exp(logits.clip(-30, 30))
        loss = (np.log1p(odds) - truth * logits.clip(max=30)).sum(dtype=np.float64)
        errors = (odds / (1 + odds) - truth) @ basis.T
        total, pull = errors.sum(0), penalty * values
        gradient = np.vstack([features.T @ errors - np.outer(means, total), total]) + pull
        return loss + (pull * values).sum(dtype=np.float64) / 2, (gradient * scale).ravel().astype(float)

    for penalty in penalties:
        by_row = penalty * penalised
        scale = ((np.outer(spread, basis**2 @ variance) + by_row) ** -0.5).astype(np.float32)
        options = {"maxiter": steps, "maxcor": 5, "ftol": 2e-4 / steps}
        start = (unknowns / scale).ravel().astype(float)
        found = minimize(objective, start, (scale, by_row), "L-BFGS-B", jac=True, options=options)
        unknowns = found.x.reshape(scale.shape).astype(np.float32) * scale
        weights = unknowns[:-1] @ basis
        yield Regressions(penalty, weights, usual + unknowns[-1] @ basis - means @ weights)


def _square_root(covariance: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The S with SᵀS = Σ whose rows are directions along which the loss curves independently."""
    deviation = np.sqrt(variance)
    sizes, directions = np.linalg.eigh(covariance * np.outer(deviation, deviation))
    return ((directions * np.sqrt(sizes)).T / deviation).astype(np.float32)
