"""The one training loop: seeded epochs, progress, early stopping and resuming."""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from statistics import fmean
from typing import Generic, Self, TypeVar

import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from ehrcohort.errors import WardlensError
from ehrcohort.nn.storage import prefixed, serialise, under
from ehrcohort.progress import Progress, Reporter, silent

Batch = TypeVar("Batch")
Curve = list[dict[str, float]]


@dataclass(frozen=True, kw_only=True)
class Run:
    """How a model is trained, as opposed to what it is.

    With a `checkpoints` folder, each epoch is saved there and a repeated run goes on from the last one,
    unless that is damaged.
    The caller must give each combination of records, settings and seed a folder of its own.
    """

    seed: int = 0
    device: str = "cpu"
    report: Reporter = silent
    checkpoints: Path | None = None

    def seeded(self, *parts: object) -> np.random.Generator:
        """Seeds torch for one named step of the run, and returns that step's NumPy generator."""
        seed = zlib.crc32(repr((self.seed, *parts)).encode())
        torch.manual_seed(seed)
        return np.random.default_rng(seed)

    def on_available_device(self) -> Self:
        """Resolves "auto" to a GPU where there is one, and refuses a device that does not work."""
        device = self.device
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            torch.zeros(1, device=device).item()
        except (RuntimeError, AssertionError, ImportError) as error:
            raise WardlensError(f"Device {device} is not available here. Use --device cpu.") from error
        return replace(self, device=device)


@dataclass(frozen=True, kw_only=True)
class Stage(Generic[Batch]):
    """One stage of training.

    `batches` is called at the start of each epoch. `loss` returns named scalars: "loss" is minimised, and
    all are logged. `validate` returns a score to maximise; without it, every epoch runs and the last is kept.
    `averaging` is the decay of a moving average of the weights, which is then what is validated and kept.
    """

    name: str
    batches: Callable[[np.random.Generator], Sequence[Batch]]
    loss: Callable[[Batch], dict[str, Tensor]]
    optimizer: torch.optim.Optimizer
    epochs: int
    validate: Callable[[], float] | None = None
    patience: int = 5
    clip: float | None = None
    averaging: float = 0.0


def fit(network: nn.Module, stage: Stage[Batch], run: Run) -> Curve:
    """Trains `network` in place, leaves it in evaluation mode at its best epoch, and logs each epoch."""
    path = run.checkpoints / f"{stage.name}.checkpoint" if run.checkpoints else None
    best, average = _snapshot(network), _snapshot(network)
    curve: Curve = []
    if path and (saved := _sound_checkpoint(path)):
        curve, best, average = _resume(saved, network, stage.optimizer)
        for epoch, values in enumerate(curve, start=1):
            run.report(Progress(stage.name, epoch, stage.epochs, values))
    while len(curve) < stage.epochs and _epochs_since_best(curve) < stage.patience:
        values = _train_epoch(network, stage, run, len(curve), average)
        latest = _snapshot(network)
        network.eval().load_state_dict(latest | (_parameters_of(network, average) if stage.averaging else {}))
        if stage.validate:
            with torch.no_grad():
                values["validation"] = stage.validate()
        curve.append(values)
        if _epochs_since_best(curve) == 0:
            best = _snapshot(network)
        network.load_state_dict(latest)
        if path:
            _checkpoint(path, curve, {"latest": latest, "best": best, "average": average}, stage.optimizer)
        run.report(Progress(stage.name, len(curve), stage.epochs, values))
    network.eval().load_state_dict(best)
    return curve


def _train_epoch(
    network: nn.Module, stage: Stage[Batch], run: Run, epoch: int, average: dict[str, Tensor]
) -> dict[str, float]:
    batches = stage.batches(run.seeded(stage.name, epoch))
    network.train()
    parameters = [parameter.detach() for parameter in network.parameters()]
    averaged = list(_parameters_of(network, average).values())
    logged = defaultdict(list)
    for number, batch in enumerate(batches):
        run.report(Progress(stage.name, epoch + number / len(batches), stage.epochs))
        losses = stage.loss(batch)
        if not losses["loss"].isfinite():
            raise WardlensError(f"Training diverged in {stage.name}. Try a lower learning rate.")
        stage.optimizer.zero_grad()
        losses["loss"].backward()
        if stage.clip:
            nn.utils.clip_grad_norm_(network.parameters(), stage.clip)
        stage.optimizer.step()
        if stage.averaging:
            # A short memory at first, so that the random start is soon forgotten.
            step = epoch * len(batches) + number
            get_ema_multi_avg_fn(min(stage.averaging, step / (step + 4)))(averaged, parameters, None)
        for name, value in losses.items():
            logged[name].append(value.item())
    return {name: fmean(values) for name, values in logged.items()}


def _epochs_since_best(curve: Curve) -> int:
    scores = [values["validation"] for values in curve if "validation" in values]
    return len(scores) - 1 - int(np.argmax(scores)) if scores else 0


def _snapshot(network: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in network.state_dict().items()}


def _parameters_of(network: nn.Module, state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: state[name] for name, _ in network.named_parameters()}


def _checkpoint(
    path: Path, curve: Curve, states: dict[str, dict[str, Tensor]], optimizer: torch.optim.Optimizer
) -> None:
    moments = {f"optimizer.{index}": state for index, state in optimizer.state_dict()["state"].items()}
    tensors = {"curve": torch.tensor(list(json.dumps(curve).encode()), dtype=torch.uint8)}
    for prefix, state in (states | moments).items():
        tensors |= prefixed(prefix, state)
    draft, content = path.with_suffix(".draft"), serialise(tensors)
    draft.write_bytes(sha256(content).digest() + content)
    draft.replace(path)


def _sound_checkpoint(path: Path) -> dict[str, Tensor] | None:
    """A checkpoint is a SHA-256 digest, then the safetensors that it was taken of."""
    saved = path.read_bytes() if path.exists() else b""
    digest, content = saved[:32], saved[32:]
    return load(content) if sha256(content).digest() == digest else None


def _resume(
    saved: dict[str, Tensor], network: nn.Module, optimizer: torch.optim.Optimizer
) -> tuple[Curve, dict[str, Tensor], dict[str, Tensor]]:
    curve = json.loads(saved["curve"].numpy().tobytes())
    tensors = {name: tensor.to(next(network.parameters()).device) for name, tensor in saved.items()}
    network.load_state_dict(under("latest", tensors))
    moments = under("optimizer", tensors)
    state = {int(index): under(index, moments) for index in {name.partition(".")[0] for name in moments}}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return curve, under("best", tensors), under("average", tensors)
