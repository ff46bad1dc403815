"""Scores for multi-label answers. Every array is patients × labels unless it says otherwise."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array

CUTOFFS = np.arange(5, 96) / 100
# In steps of `CUTOFFS`.
_SMOOTHING = 6
_WEIGHTINGS_AT_ONCE = 32


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """`top / bottom`, and 0 where there is nothing to divide by."""
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0)


def jaccard(truth: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """|truth ∩ chosen| / |truth ∪ chosen| for each row."""
    return ratio((truth & chosen).sum(-1), (truth | chosen).sum(-1))


def f1(truth: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """2·|truth ∩ chosen| / (|truth| + |chosen|) for each row."""
    return ratio(2 * (truth & chosen).sum(-1), truth.sum(-1) + chosen.sum(-1))


def log_loss(truth: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """−Σ log(the chance given to what happened) for each row."""
    return -np.log(np.where(truth, chances, 1 - chances).clip(1e-7)).sum(-1)


def average_precision(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The mean, over a row's true labels, of the precision at that label's score. Ties count together."""
    order = np.argsort(-scores, axis=-1)
    truth, scores = np.take_along_axis(truth, order, -1), np.take_along_axis(scores, order, -1)
    width = scores.shape[-1]
    ends_tie = np.diff(scores, axis=-1, append=-np.inf) != 0
    tie_end = np.minimum.accumulate(np.where(ends_tie, np.arange(width), width)[..., ::-1], -1)[..., ::-1]
    precision = np.take_along_axis(truth.cumsum(-1), tie_end, -1) / (tie_end + 1)
    return ratio((precision * truth).sum(-1), truth.sum(-1))


def macro_auprc(truth: np.ndarray, scores: np.ndarray) -> float:
    """Average precision of each label that occurs, averaged."""
    occurs = truth.any(0)
    return float(average_precision(truth.T[occurs], scores.T[occurs]).mean()) if occurs.any() else 0.0


def micro_auprc(truth: np.ndarray, scores: np.ndarray) -> float:
    return float(average_precision(truth.ravel(), scores.ravel()))


def best_cutoff(truth: np.ndarray, scores: np.ndarray) -> float:
    """The cut-off that gives the highest mean Jaccard, smoothed: on few patients the raw peak is mostly luck."""
    curve = [jaccard(truth, scores > cutoff).mean() for cutoff in CUTOFFS]
    return float(CUTOFFS[gaussian_filter1d(curve, _SMOOTHING, mode="nearest").argmax()])


def top_ranked(scores: np.ndarray, count: int) -> np.ndarray:
    """True at each row's `count` highest scores. Of tied labels, the first is taken."""
    chosen = np.zeros(scores.shape, bool)
    np.put_along_axis(chosen, np.argsort(-scores, axis=-1, kind="stable")[..., :count], True, -1)
    return chosen


def curve_areas(
    truth: np.ndarray, scores: np.ndarray, weights: np.ndarray, *, by_label: bool
) -> tuple[np.ndarray, np.ndarray]:
    """AUROC and AUPRC under each column of `weights` (patients × weightings), from a single sort.

        AUROC = Σₜ pₜ·(N − FPₜ + tiedₜ/2) / (P·N)        AUPRC = Σₜ pₜ·TPₜ/(TPₜ + FPₜ) / P

    t runs over the scores that true labels have, and pₜ is their weight. `by_label` averages over the labels
    where the area is defined (macro); otherwise all labels form one curve (micro).
    """
    shape = truth.T.shape if by_label else (1, truth.size)
    order = np.argsort(-scores.T.reshape(shape), axis=1)
    ranked, true = (np.take_along_axis(values.T.reshape(shape), order, 1) for values in (scores, truth))
    ends_tie = np.diff(ranked, axis=1, append=-np.inf) != 0
    tie = (ends_tie.cumsum() - ends_tie.ravel()).reshape(shape)
    at_true_score = np.bincount(tie.ravel(), true.ravel()).astype(bool)[tie]
    # A step of a curve holds everything down to the next score that a true label has.
    ends_step = ends_tie & at_true_score
    ends_step[:, -1] = True
    step = (ends_step.cumsum() - ends_step.ravel()).reshape(shape)
    firsts, curve = step[:, 0], np.nonzero(ends_step)[0]
    true_steps, false_steps, tied_steps = (
        csr_array((np.ones(cells.sum()), (step[cells], order[cells] % len(truth))), (len(curve), len(truth)))
        for cells in (true, ~true, ~true & at_true_score)
    )

    def running(values: np.ndarray) -> np.ndarray:
        totals = values.cumsum(0)
        return totals - (totals[firsts] - values[firsts])[curve]

    def areas(some_weights: np.ndarray) -> np.ndarray:
        found, false = true_steps @ some_weights, false_steps @ some_weights
        positives, negatives = np.add.reduceat(found, firsts), np.add.reduceat(false, firsts)
        hits, alarms = running(found), running(false)
        misordered = np.add.reduceat(found * (alarms - tied_steps @ some_weights / 2), firsts)
        precision = np.add.reduceat(found * hits / np.maximum(hits + alarms, 1e-12), firsts)
        pairs = positives * negatives
        roc = ratio(ratio(pairs - misordered, pairs).sum(0), (pairs > 0).sum(0))
        return np.stack([roc, ratio(ratio(precision, positives).sum(0), (positives > 0).sum(0))])

    blocks = np.array_split(weights, -(-weights.shape[1] // _WEIGHTINGS_AT_ONCE), axis=1)
    roc, precision_recall = np.hstack([areas(np.ascontiguousarray(block)) for block in blocks])
    return roc, precision_recall
