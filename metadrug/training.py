"""Meta-training (Algorithm 1): each member, then the calibration, the filter and the cut-off."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ehrcohort.errors import WardlensError
from ehrcohort.nn.training import Curve, Run, Stage, fit
from ehrcohort.progress import Progress
from ehrcohort.records import Patient, Visit
from ehrcohort.regression import Regressions
from ehrcohort.tasks import is_usable, medication_cases, medication_labels, multi_hot
from metadrug.calibration import calibrate
from metadrug.codebook import Codebook
from metadrug.direct import FOLDS, DirectPaths, fold_of
from metadrug.ensemble import Ensemble
from metadrug.episodes import Batch, Episodes
from metadrug.filtering import choose_filters, fit_error_predictor, freeze
from metadrug.model import MetaDrug
from metadrug.network import Network
from metadrug.peers import PeerPool
from metadrug.result import UsualDrug
from metadrug.settings import Settings

Item = TypeVar("Item")

# More validation or filter patients than this would change no decision, and only take longer.
MOST_PATIENTS = 4000
# With fewer validation patients than this, their earlier visits are checked too.
ENOUGH_PATIENTS = 1000
# With learned steps, parameters with these in their names learn this many times faster than the layers. They are
# few, or shared by all labels, and must settle before the layers start to overfit.
PACE = {"log_": 30, "weighting": 30, "rule": 10, "cross_label": 3, "embedding": 2}


@dataclass(frozen=True)
class Queries:
    """Episodes, their true drugs (episodes × labels) and their weights in the loss, which average 1."""

    episodes: Episodes
    truth: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, patients: Sequence[Patient], pool: PeerPool, direct: Regressions, earlier_weight: float
    ) -> Self:
        """Earlier visits count less than a patient's last, or frequent visitors would set the chances for all."""
        by_patient = [medication_cases([patient], every_visit=earlier_weight > 0) for patient in patients]
        cases = [case for own in by_patient for case in own]
        weights = np.array([1 if case is own[-1] else earlier_weight for own in by_patient for case in own])
        episodes = Episodes(
            [case.history for case in cases], pool, direct, peers=pool.codebook.settings.peers
        )
        return cls(
            episodes,
            multi_hot([case.truth for case in cases], pool.codebook.labels),
            weights / weights.mean(),
        )


def train(
    training: Sequence[Patient], validation: Sequence[Patient], settings: Settings, run: Run
) -> MetaDrug:
    """Without usable validation patients, training patients stop the run and set the cut-off."""
    if not medication_cases(training):
        raise WardlensError("MetaDrug needs training visits that have both a diagnosis and a mapped drug.")
    random = run.seeded("setup")
    visits = [visit for patient in training for visit in patient.visits]
    codebook = Codebook.of(visits, medication_labels(training), settings)
    pool = PeerPool.of(training, codebook, random)
    run.report(Progress("Fitting the direct path", 0, 1))
    direct = DirectPaths.of(pool)
    run.report(Progress("Fitting the direct path", 1, 1))
    lessons = [
        Queries.of(patients, pool, path, settings.earlier_visit_weight)
        for patients, path in _by_fold([p for p in training if medication_cases([p])], direct)
    ]
    checked = [case.history for case in medication_cases(validation) or medication_cases(training)]
    earlier_weight = settings.earlier_visit_weight if len(checked) < ENOUGH_PATIENTS else 0
    checks = Queries.of(_sample(checked, random), pool, direct.whole, earlier_weight)
    usable = [*filter(is_usable, visits)]
    prevalence = multi_hot([visit.medications for visit in usable], codebook.labels).mean(0)

    ensemble = Ensemble(codebook).to(run.device)
    curves = {}
    check_batches = list(checks.episodes.batches(run.device))
    for number, member in enumerate(ensemble.members, start=1):
        if settings.start_at_prevalence:
            member.head.output.bias.data.copy_(torch.tensor(prevalence).logit(1e-3))
            member.head.output.weight.data *= 0.3
        name = f"Meta-training, member {number} of {settings.members}"
        curves[name] = _meta_train(member, name, lessons, checks, check_batches, run)

    ensemble.eval()
    repeats = [
        case.history for case in medication_cases(training) if any(map(is_usable, case.history.visits[:-1]))
    ]
    supported = _sample(repeats, random) if settings.self_adaptation else []
    size = max(len(supported) // 40, 32)
    frozen = [
        batch
        for patients, path in _by_fold(supported, direct)
        for batch in freeze(ensemble, Episodes(patients, pool, path, peers=0), run, size)
    ]
    frozen_checks = freeze(ensemble, checks.episodes, run, 256)
    if frozen:
        curves["Error predictor"] = fit_error_predictor(ensemble, frozen, frozen_checks, run)
    run.report(Progress("Setting the filter and the cut-off", 0, 1))
    if settings.calibrate and medication_cases(validation):
        calibrate(ensemble, frozen_checks, checks.truth, checks.weights)
    filters = choose_filters(ensemble, frozen, frozen_checks, checks.truth, settings)
    run.report(Progress("Setting the filter and the cut-off", 1, 1))
    return MetaDrug(
        ensemble=ensemble.cpu(),
        pool=pool,
        direct=direct,
        prevalence=prevalence.tolist(),
        usual_drugs=_usual_drugs(usable),
        thresholds={name: chosen.threshold for name, chosen in filters.items()},
        drop_percents={name: chosen.drop_percent for name, chosen in filters.items()},
        cutoff=filters[settings.estimator].cutoff,
        curves=curves,
    )


def _meta_train(
    network: Network,
    name: str,
    lessons: list[Queries],
    checks: Queries,
    check_batches: list[tuple[np.ndarray, Batch]],
    run: Run,
) -> Curve:
    settings = network.settings
    size = settings.batch_size or int(np.clip(sum(len(fold.episodes) for fold in lessons) // 24, 16, 256))
    # A large cohort's large batches make fewer steps, so each is longer.
    rate = settings.learning_rate * (1 if settings.batch_size else max(1, size / 128))

    def stage_losses(queries: Queries, rows: np.ndarray, batch: Batch) -> Tensor:
        """Eq. 17 before adaptation and after each step: BCE summed over labels, and over patients by weight."""
        logits = network(network.encode(batch), batch, batch.own.real, batch.peers.real).logits
        targets, weights = (torch.as_tensor(a[rows]).to(logits) for a in (queries.truth, queries.weights))
        losses = binary_cross_entropy_with_logits(logits, targets.expand_as(logits), reduction="none")
        return losses.sum(2) @ weights

    def batches(random: np.random.Generator) -> list[tuple[Queries, np.ndarray]]:
        every = [(fold, rows) for fold in lessons for rows in fold.episodes.split(size, random)]
        return [every[index] for index in random.permutation(len(every))[: -(-settings.epoch_size // size)]]

    def loss(lesson: tuple[Queries, np.ndarray]) -> dict[str, Tensor]:
        fold, rows = lesson
        losses = stage_losses(fold, rows, fold.episodes.batch(rows, run.device)) / len(rows)
        # Scoring the early stages too keeps the chances that the screen shows for them meaningful.
        return {"loss": losses[-1] + settings.early_stage_loss * losses[:-1].mean(), "query": losses[-1]}

    def validate() -> float:
        return -sum(stage_losses(checks, *batch)[-1].item() for batch in check_batches) / len(checks.episodes)

    stage = Stage(
        name=name,
        batches=batches,
        loss=loss,
        optimizer=_optimizer(network, rate),
        epochs=settings.epochs,
        validate=validate,
        patience=settings.patience,
        averaging=settings.averaging,
    )
    return fit(network, stage, run)


def _optimizer(network: Network, rate: float) -> torch.optim.Optimizer:
    settings = network.settings
    groups = defaultdict(list)
    for name, parameter in network.named_parameters():
        pace = next((pace for part, pace in PACE.items() if part in name and settings.learned_steps), 1)
        groups[pace, parameter.dim() > 1].append(parameter)
    options = [
        {
            "params": parameters,
            "lr": rate * pace,
            "weight_decay": settings.weight_decay if matrix else 0,
        }
        for (pace, matrix), parameters in groups.items()
    ]
    return torch.optim.AdamW(options, fused=True)


def _by_fold(patients: list[Patient], direct: DirectPaths) -> Iterator[tuple[list[Patient], Regressions]]:
    """Training patients, with the direct path that never saw them."""
    for fold in range(FOLDS):
        if own := [patient for patient in patients if fold_of(patient.patient_id) == fold]:
            yield own, direct.for_fold(fold)


def _sample(items: list[Item], random: np.random.Generator) -> list[Item]:
    return [items[index] for index in np.sort(random.permutation(len(items))[:MOST_PATIENTS])]


def _usual_drugs(visits: Sequence[Visit]) -> dict[str, tuple[UsualDrug, ...]]:
    """For each label, its commonest ingredients by the number of stays that had them."""
    stays = Counter(label for visit in visits for label in visit.medications)
    with_drug = Counter(drug for v in visits for drug in {(o.label, o.ingredients) for o in v.orders})
    routes = Counter((o.label, o.ingredients, o.route) for visit in visits for o in visit.orders if o.route)
    commonest_route = {(label, drug): route for (label, drug, route), _ in reversed(routes.most_common())}
    usual: dict[str, list[UsualDrug]] = {label: [] for label in sorted(stays)}
    for (label, drug), count in sorted(with_drug.items(), key=lambda item: (-item[1], item[0][1])):
        if label and drug:
            usual[label].append(UsualDrug(drug, commonest_route.get((label, drug)), count / stays[label]))
    return {label: tuple(drugs[:8]) for label, drugs in usual.items()}
