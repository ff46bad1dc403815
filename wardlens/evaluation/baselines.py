"""The simple alternatives that a model has to beat. Each sees the model's inputs and is tuned on validation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

from ehrcohort import metrics
from ehrcohort.errors import WardlensError
from ehrcohort.records import Patient
from ehrcohort.regression import Regressions, prevalence_of, regression_path
from ehrcohort.tasks import Case, Task, cases_of, multi_hot
from wardlens.evaluation.boosted import BLOCK, LabelRows
from wardlens.evaluation.features import Features, own_use

OWN_WEIGHTS = (0.5, 0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8, 0.9)
PENALTIES = (300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
NOTE_SCALES = (1.0, 0.3, 3.0)
LEAVES = (8, 31)
MOST_TREES = 400
# The trees have about twenty columns, so a sample of this many visits, a row for each label, is plenty.
MOST_TREE_VISITS = 30_000
# Past this many rows, absent labels are sampled, and the trees' odds are corrected for it.
MOST_TREE_ROWS = 300_000

Predict = Callable[[Sequence[Patient]], np.ndarray]


@dataclass(frozen=True)
class Baseline:
    """`settings` are what validation chose. Labels above `cutoff` are suggested."""

    predict: Predict
    labels: Sequence[str]
    settings: dict[str, float]
    cutoff: float

    def probabilities(self, histories: Sequence[Patient]) -> np.ndarray:
        """Histories × labels."""
        blocks = [self.predict(histories[rows]) for rows in _blocks(len(histories))]
        return np.concatenate([np.empty((0, len(self.labels))), *blocks], dtype=np.float32)


def fit_baselines(
    task: Task, training: Sequence[Patient], validation: Sequence[Patient], labels: Sequence[str]
) -> dict[str, Baseline]:
    """`frequency`, `repeat`, `logistic` and `boosted`, learned from every visit of the training patients."""
    examples = cases_of(task, training, every_visit=True)
    if not examples or not labels:
        raise WardlensError(f"No training patient has a visit to learn {task} from.")
    # A cohort too small to have validation patients tunes on its training patients.
    fitting = _Fitting(task, labels, examples, cases_of(task, validation) or cases_of(task, training))
    return {
        "frequency": fitting.frequency(),
        "repeat": fitting.repeat(),
        "logistic": fitting.logistic(),
        "boosted": fitting.boosted(),
    }


class _Fitting:
    def __init__(self, task: Task, labels: Sequence[str], examples: list[Case], checks: list[Case]) -> None:
        self.task, self.labels = task, labels
        self.histories, self.checks = [case.history for case in examples], [case.history for case in checks]
        self.truth = multi_hot([case.truth for case in examples], labels)
        self.check_truth = multi_hot([case.truth for case in checks], labels)
        self.prevalence = prevalence_of(self.truth)
        self.features = Features.of(task, self.histories)
        self.matrix, self.check_matrix = map(self.features.matrix, (self.histories, self.checks))

    def frequency(self) -> Baseline:
        prevalence = self.prevalence

        def predict(histories: Sequence[Patient]) -> np.ndarray:
            return np.tile(prevalence, (len(histories), 1))

        return self._baseline(predict, {}, predict(self.checks))

    def repeat(self) -> Baseline:
        """The last visit's drugs, or the share of past visits with a diagnosis, blended with prevalence."""
        task, labels, prevalence = self.task, self.labels, self.prevalence

        def own(histories: Sequence[Patient]) -> np.ndarray:
            use = own_use(task, histories, labels)[..., 0 if task == "medications" else 1]
            return np.where(np.isnan(use), prevalence, use)

        def blend(use: np.ndarray, weight: float) -> np.ndarray:
            return weight * use + (1 - weight) * prevalence

        checked = own(self.checks)
        weight = max(OWN_WEIGHTS, key=lambda weight: self._score(blend(checked, weight)))
        return self._baseline(lambda h: blend(own(h), weight), {"own_weight": weight}, blend(checked, weight))

    def logistic(self) -> Baseline:
        features = self.features
        scales = NOTE_SCALES if features.of_note.any() else NOTE_SCALES[:1]
        _, best, scale = max(map(self._regressions, scales), key=lambda trial: trial[0])
        return self._baseline(
            lambda histories: best.probabilities(
                features.with_note_scaled(features.matrix(histories), scale)
            ),
            {"penalty": best.penalty} | ({"note_scale": scale} if len(scales) > 1 else {}),
            best.probabilities(features.with_note_scaled(self.check_matrix, scale)),
        )

    def _regressions(self, scale: float) -> tuple[float, Regressions, float]:
        """Loosens the penalty until validation has twice failed to improve."""
        matrix, checks = (self.features.with_note_scaled(m, scale) for m in (self.matrix, self.check_matrix))
        best_score, misses = -np.inf, 0
        for fitted in regression_path(matrix, self.truth, PENALTIES):
            score = self._score(fitted.probabilities(checks))
            if score > best_score:
                best, best_score, misses = fitted, score, 0
            elif (misses := misses + 1) == 2:
                break
        return best_score, best, scale

    def boosted(self) -> Baseline:
        features, sample = self.features, np.random.default_rng(1).permutation(len(self.truth))
        sample = np.sort(sample[:MOST_TREE_VISITS])
        truth = self.truth[sample]
        if truth.all() or not truth.any():
            return self.frequency()
        rows = LabelRows(features, self.labels, self.histories, self.matrix, self.truth)
        histories, matrix = [self.histories[row] for row in sample], self.matrix[sample]
        absent_share = min(1, max(MOST_TREE_ROWS, 2 * truth.sum()) / (~truth).sum())
        kept, check_kept = (
            t | (np.random.default_rng(0).random(t.shape) < absent_share) for t in (truth, self.check_truth)
        )
        table = np.concatenate([rows.of(histories[at], matrix[at])[kept[at]] for at in _blocks(len(truth))])
        checks = np.concatenate(
            [rows.of(self.checks[at], self.check_matrix[at]) for at in _blocks(len(self.checks))]
        )
        # scikit-learn cannot bin a column that is missing throughout.
        known = ~np.isnan(table).all(0)

        def grow(leaves: int) -> HistGradientBoostingClassifier:
            trees = HistGradientBoostingClassifier(
                learning_rate=0.15,
                max_iter=MOST_TREES,
                max_leaf_nodes=leaves,
                min_samples_leaf=50,
                l2_regularization=10,
                early_stopping=True,
                n_iter_no_change=8,
                tol=5e-5,
                random_state=0,
            )
            stop_on = {"X_val": checks[check_kept][:, known], "y_val": self.check_truth[check_kept]}
            return trees.fit(table[:, known], truth[kept], **stop_on)

        def chances(trees: HistGradientBoostingClassifier, asked: np.ndarray) -> np.ndarray:
            logits = trees.decision_function(asked[..., known].reshape(-1, known.sum()))
            return expit(logits + np.log(absent_share)).reshape(asked.shape[:2])

        tried = [(trees, chances(trees, checks)) for trees in map(grow, LEAVES)]
        best, checked = max(tried, key=lambda trial: self._score(trial[1]))
        return self._baseline(
            lambda histories: chances(best, rows.of(histories, features.matrix(histories))),
            {"leaves": best.max_leaf_nodes, "trees": int(best.n_iter_)},
            checked,
        )

    def _score(self, chances: np.ndarray) -> float:
        """The task's two headline measures on validation patients, added."""
        truth = self.check_truth
        if self.task == "diagnoses":
            return metrics.macro_auprc(truth, chances) + metrics.micro_auprc(truth, chances)
        overlap = metrics.jaccard(truth, chances > metrics.best_cutoff(truth, chances))
        return float(overlap.mean() + metrics.average_precision(truth, chances).mean())

    def _baseline(self, predict: Predict, settings: dict[str, float], checked: np.ndarray) -> Baseline:
        cutoff = metrics.best_cutoff(self.check_truth, checked.astype(np.float32))
        return Baseline(predict, self.labels, settings, cutoff)


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK) for start in range(0, count, BLOCK))
