"""MetaDrug's settings, its two presets and its ablations. Importing this does not load torch."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from ehrcohort.errors import WardlensError

Estimator = Literal["auxiliary", "dropout", "ensemble"]
ESTIMATORS: tuple[Estimator, ...] = get_args(Estimator)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults are the `default` preset. docs/metadrug.md describes each setting."""

    # What the encoders read
    width: int = 64
    use_groups: bool = True
    use_context: bool = True
    history_visits: int = 32
    history_decay: float = 0.7
    pooling_power: float = 0.25

    # The head and its adaptation
    relu: bool = True
    direct_path: bool = True
    use_indications: bool = True
    self_adaptation: bool = True
    learned_steps: bool = True
    use_stops: bool = True
    step_size: float = 0.01
    peers: int = 10
    visits_per_peer: int = 2
    peer_pool: int = 20_000
    peer_last_visits: bool = True
    weigh_rare_codes: bool = True

    # The filter and the answer. None: chosen on validation patients.
    estimator: Estimator = "auxiliary"
    drop_percent: float | None = None
    calibrate: bool = True
    cutoff: float | None = None
    members: int = 3
    average_members: bool = True

    # Meta-training. A batch size of None is chosen from the number of visits.
    earlier_visit_weight: float = 0.5
    start_at_prevalence: bool = True
    early_stage_loss: float = 0.3
    code_dropout: float = 0.4
    dropout: float = 0.35
    batch_size: int | None = None
    learning_rate: float = 1e-3
    weight_decay: float = 0.2
    averaging: float = 0.99
    epoch_size: int = 16_000
    epochs: int = 40
    patience: int = 3

    def __post_init__(self) -> None:
        if self.estimator not in ESTIMATORS:
            raise WardlensError(f"estimator must be one of {', '.join(ESTIMATORS)}.")
        if self.estimator == "ensemble" and self.members < 2:
            raise WardlensError("The ensemble estimator needs at least 2 members.")
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise WardlensError(f"{name} must be between {low} and {high}, not {value}.")


_RANGES: dict[str, tuple[float, float]] = {
    "width": (8, 2048),
    "history_visits": (1, 10_000),
    "history_decay": (0.05, 1),
    "pooling_power": (0, 1),
    "step_size": (1e-9, 10),
    "peers": (0, 500),
    "visits_per_peer": (1, 500),
    "peer_pool": (1, 10**9),
    "drop_percent": (0, 100),
    "cutoff": (0, 1),
    "members": (1, 20),
    "earlier_visit_weight": (0, 1),
    "early_stage_loss": (0, 10),
    "code_dropout": (0, 0.9),
    "dropout": (0, 0.9),
    "batch_size": (1, 10**5),
    "learning_rate": (1e-9, 1),
    "weight_decay": (0, 100),
    "averaging": (0, 0.9999),
    "epoch_size": (1, 10**9),
    "epochs": (1, 10**4),
    "patience": (1, 10**4),
}

PRESETS = {
    "default": Settings(),
    "paper": Settings(
        width=256,
        use_groups=False,
        use_context=False,
        history_visits=10_000,
        history_decay=1.0,
        pooling_power=0.0,
        relu=False,
        direct_path=False,
        use_indications=False,
        learned_steps=False,
        use_stops=False,
        peers=3,
        visits_per_peer=500,
        peer_pool=10**9,
        peer_last_visits=False,
        weigh_rare_codes=False,
        drop_percent=20,
        calibrate=False,
        cutoff=0.3,
        average_members=False,
        earlier_visit_weight=0.0,
        start_at_prevalence=False,
        early_stage_loss=0.0,
        code_dropout=0.0,
        dropout=0.0,
        batch_size=128,
        weight_decay=0.0,
        averaging=0.0,
        epoch_size=10**9,
        epochs=200,
        patience=10,
    ),
}

# Each is retrained. The filter's ablations reuse the trained model, through `Choices`.
ABLATIONS: dict[str, dict[str, Any]] = {
    "no adaptation": {"self_adaptation": False, "peers": 0},
    "self only": {"peers": 0},
    "peers only": {"self_adaptation": False},
}
