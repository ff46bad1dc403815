"""Makes a trained ensemble's chances agree with how often the drugs are ordered for validation patients."""

import numpy as np
import torch
from scipy.special import logit

from metadrug.ensemble import Ensemble
from metadrug.filtering import Frozen

# With this many validation visits, half of the correction that they ask for is made.
HALF_TRUSTED = 300


@torch.no_grad()
def calibrate(ensemble: Ensemble, validation: list[Frozen], truth: np.ndarray, weights: np.ndarray) -> None:
    """One Newton step on the slope and shift of the logits, which is enough for a correction of a few points."""
    rows = np.concatenate([frozen.rows for frozen in validation])
    chances = np.concatenate([frozen.answers(ensemble) for frozen in validation]).clip(1e-6, 1 - 1e-6)
    inputs, weighted = np.stack([logit(chances), np.ones_like(chances)], dtype=float), weights[rows, None]
    gradient = (inputs * weighted * (chances - truth[rows])).sum((1, 2))
    curvature = np.tensordot(inputs * weighted * chances * (1 - chances), inputs, ((1, 2), (1, 2)))
    step = np.linalg.solve(curvature + np.eye(2), gradient) * len(rows) / (len(rows) + HALF_TRUSTED)
    ensemble.calibration -= torch.as_tensor(step).to(ensemble.calibration)
