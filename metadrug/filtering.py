"""Fits the uncertainty filter to a frozen ensemble: the error predictor, then each estimator's threshold."""

from dataclasses import dataclass
from functools import cache
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor

from ehrcohort.metrics import best_cutoff, log_loss
from ehrcohort.nn.training import Curve, Run, Stage, fit
from metadrug.ensemble import Ensemble
from metadrug.episodes import Batch, Episodes
from metadrug.network import Encoded
from metadrug.settings import ESTIMATORS, Estimator, Settings

DROP_PERCENTS = (1, 2, 5, 10, 15, 20, 30)
# The filter may add this share to the log loss of the validation patients who have visits to filter.
# Two standard errors count against it, so that a small cohort does not drop useful visits by chance.
TOLERANCE = 0.002
# No estimator scores above 1, so this threshold keeps every visit.
KEEP_ALL = 1.0


@dataclass(frozen=True)
class Frozen:
    """A batch that the trained members have encoded, once and for all."""

    rows: np.ndarray
    batch: Batch
    encoded: list[Encoded]
    support_chances: Tensor

    def answers(self, ensemble: Ensemble, passed: Tensor | bool = True) -> np.ndarray:
        """The final chances, from the own visits that `passed` the filter."""
        own, peers = self.batch.own.real & passed, self.batch.peers.real
        return ensemble.chances(self.encoded, self.batch, own, peers)[-1].cpu().numpy()


@dataclass(frozen=True)
class Filter:
    drop_percent: float
    threshold: float
    cutoff: float


@torch.no_grad()
def freeze(ensemble: Ensemble, episodes: Episodes, run: Run, size: int) -> list[Frozen]:
    frozen = []
    for rows in episodes.split(size):
        batch = episodes.batch(rows, run.device)
        encoded = ensemble.encode(batch)
        frozen.append(Frozen(rows, batch, encoded, ensemble.support_chances(encoded)[0]))
    return frozen


def fit_error_predictor(
    ensemble: Ensemble, training: list[Frozen], validation: list[Frozen], run: Run
) -> Curve:
    """Learns |drug − chance| of the frozen, unadapted head on support visits."""
    predictor = ensemble.error_predictor

    def loss(frozen: Frozen) -> dict[str, Tensor]:
        own, first, chances = frozen.batch.own, frozen.encoded[0], frozen.support_chances
        predicted = predictor(first.patient, first.own.vectors, own.real, chances)
        return {"loss": (predicted - (own.drugs - chances).abs())[own.real].square().sum(-1).mean()}

    held_out = [frozen for frozen in validation if frozen.batch.own.real.any()] or training
    stage = Stage(
        name="Learning which visits are hard",
        batches=lambda random: [training[index] for index in random.permutation(len(training))],
        loss=loss,
        optimizer=torch.optim.AdamW(predictor.parameters(), 2e-3),
        epochs=10,
        validate=lambda: -float(np.mean([loss(frozen)["loss"].item() for frozen in held_out])),
        patience=2,
    )
    return fit(predictor, stage, run)


@torch.no_grad()
def choose_filters(
    ensemble: Ensemble,
    training: list[Frozen],
    validation: list[Frozen],
    truth: np.ndarray,
    settings: Settings,
) -> dict[Estimator, Filter]:
    """γ is the (100 − β)th percentile of training support visits; β is the largest that costs almost nothing."""
    estimators = [name for name in ESTIMATORS if name != "ensemble" or settings.members > 1]
    truth = np.concatenate([truth[frozen.rows] for frozen in validation])

    supported = np.concatenate([frozen.batch.own.real.any(1).cpu().numpy() for frozen in validation])
    everything = np.concatenate([frozen.answers(ensemble) for frozen in validation])
    unfiltered = log_loss(truth, everything)[supported]

    def choose(estimator: Estimator) -> Filter:
        def scores(frozen: Frozen) -> Tensor:
            return ensemble.uncertainty(frozen.encoded, frozen.batch.own.real, estimator)

        seen = [score for frozen in training for score in scores(frozen)[frozen.batch.own.real].tolist()]
        unsure = [scores(frozen) for frozen in validation]

        @cache
        def answers(threshold: float) -> np.ndarray:
            if threshold == KEEP_ALL:
                return everything
            pairs = zip(validation, unsure, strict=True)
            return np.concatenate([frozen.answers(ensemble, own <= threshold) for frozen, own in pairs])

        def threshold_at(percent: float) -> float:
            return float(np.percentile(seen, 100 - percent)) if percent and seen else KEEP_ALL

        def is_harmless(percent: float) -> bool:
            added = log_loss(truth, answers(threshold_at(percent)))[supported] - unfiltered
            return added.sum() + 2 * added.std() * len(added) ** 0.5 <= TOLERANCE * unfiltered.sum()

        percent = settings.drop_percent if seen else 0
        if percent is None:
            percent = max(takewhile(is_harmless, DROP_PERCENTS), default=0) if supported.any() else 0
        threshold = threshold_at(percent)
        cutoff = best_cutoff(truth, answers(threshold)) if settings.cutoff is None else settings.cutoff
        return Filter(percent, threshold, cutoff)

    return {estimator: choose(estimator) for estimator in estimators}
