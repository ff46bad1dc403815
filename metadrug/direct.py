"""The direct path: a regression from what a visit records to each label's logit, added to the head's.

A network needs many visits to learn what one code or one hospital says about one drug. A regression whose labels
share evidence needs few, so it carries small cohorts and first visits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self
from zlib import crc32

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.special import logit

from ehrcohort.metrics import log_loss
from ehrcohort.regression import Cue, Regressions, prevalence_of, regression_path
from metadrug.peers import PeerPool

FOLDS = 5
PENALTIES = (8.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.1, 0.05)
# How far a code's effects on two labels are expected to be as correlated as the labels are.
SHARING = 0.85
# The variances of what an indication is worth: to all labels, more to the rarer, and to one alone.
COMMON, WITH_RARITY, OWN = 150, 15, 80


@dataclass(frozen=True)
class DirectPaths:
    """Each gives a visit's logits less the usual ones. `without[k]` never saw the patients of fold k.

    A training patient always gets one of those. The steps then learn how far to trust the path on someone who is
    new to it, and no patient's own drugs come back to them through it.
    """

    whole: Regressions
    without: Sequence[Regressions]

    @classmethod
    def of(cls, pool: PeerPool) -> Self:
        """Fitted to the pool's visits, with the penalty that best predicts the folds left out."""
        features, drugs = pool.features, pool.drugs
        folds = np.array([*map(fold_of, pool.patient_ids)])
        usual = logit(prevalence_of(drugs))
        if not pool.codebook.settings.direct_path or len(set(folds)) < 2:
            off = Regressions(0.0, np.zeros((features.shape[1], len(usual)), np.float32), 0 * usual)
            return cls(off, [])
        columns = pool.codebook.indication_columns
        paths = (_path(features[folds != fold], drugs[folds != fold], columns) for fold in range(FOLDS + 1))
        lowest = np.inf
        for fitted in zip(*paths, strict=True):
            loss = sum(
                log_loss(drugs[folds == fold], fitted[fold].probabilities(features[folds == fold])).sum()
                for fold in range(FOLDS)
            )
            if loss >= lowest:
                break
            lowest, best = loss, fitted
        *without, whole = (Regressions(each.penalty, each.weights, each.intercepts - usual) for each in best)
        return cls(whole, without)

    def for_fold(self, fold: int | None) -> Regressions:
        """None stands for the patients outside training."""
        return self.without[fold] if self.without and fold is not None else self.whole

    def stored(self) -> tuple[dict[str, torch.Tensor], float]:
        fits = [self.whole, *self.without]
        arrays = {"weights": [fit.weights for fit in fits], "intercepts": [fit.intercepts for fit in fits]}
        return {name: torch.tensor(np.stack(each)) for name, each in arrays.items()}, self.whole.penalty

    @classmethod
    def restored(cls, tensors: dict[str, torch.Tensor], penalty: float) -> Self:
        pairs = zip(tensors["weights"].numpy(), tensors["intercepts"].numpy(), strict=True)
        whole, *without = (Regressions(penalty, *pair) for pair in pairs)
        return cls(whole, without)


def fold_of(patient_id: str) -> int:
    return crc32(patient_id.encode()) % FOLDS


def _path(features: csr_array, drugs: np.ndarray, indication_columns: np.ndarray) -> Iterator[Regressions]:
    usual, alone = logit(prevalence_of(drugs)), np.eye(drugs.shape[1])
    standard = (drugs - drugs.mean(0)) / (drugs.std(0) + 1e-6)
    of_codes = SHARING * standard.T @ standard / len(drugs) + (1 - SHARING) * alone
    of_indications = COMMON + WITH_RARITY * np.outer(usual, usual) + OWN * alone
    cues = [Cue(columns, of_indications) for columns in indication_columns]
    return regression_path(features, drugs, PENALTIES, covariance=of_codes, cues=cues)
