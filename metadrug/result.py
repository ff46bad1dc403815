"""What can be asked of MetaDrug, and what it answers. Importing this does not load torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from ehrcohort.records import Code
from metadrug.settings import Estimator


@dataclass(frozen=True, kw_only=True)
class Choices:
    """Overrides for one answer; None keeps the model's own. A threshold of `math.inf` turns the filter off.

    `switched` maps a support or peer visit's id to whether it is used, whatever the filter says.
    """

    estimator: Estimator | None = None
    threshold: float | None = None
    peers: int | None = None
    switched: Mapping[str, bool] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class UsualDrug:
    """An ingredient of a class, with its commonest route, and its share of the class's training stays."""

    ingredients: tuple[str, ...]
    route: str | None
    share: float


@dataclass(frozen=True, kw_only=True, slots=True)
class Suggestion:
    """`probability` is the chance that the class is ordered during the stay, not that it is needed.

    `indications` names what in the visit's codes usually calls for the class, and is empty for an ingredient.
    """

    code: str
    name: str
    probability: float
    recommended: bool
    usual_rate: float
    unadapted: float
    after_unfiltered_visits: float
    after_own_visits: float
    indications: tuple[str, ...]
    given_before: bool
    given_last_time: bool
    stopped_last_time: bool
    usual_drugs: tuple[UsualDrug, ...]

    @property
    def common_drugs(self) -> tuple[UsualDrug, ...]:
        """Those given in a tenth or more of the class's stays, and at least the commonest."""
        return tuple(drug for drug in self.usual_drugs if drug.share >= 0.1) or self.usual_drugs[:1]


@dataclass(frozen=True, kw_only=True, slots=True)
class SupportVisit:
    """`weight` is its share of the self step. A dropped visit is one whose drugs the model expects to miss."""

    visit_id: str
    date: datetime | None
    uncertainty: float
    passed_filter: bool
    kept: bool
    weight: float


@dataclass(frozen=True, kw_only=True, slots=True)
class PeerVisit:
    """`shared_groups` are this visit's codes that the peer has only as another code of the same group."""

    patient_id: str
    visit_id: str
    similarity: float
    kept: bool
    weight: float
    shared_codes: tuple[Code, ...]
    shared_groups: tuple[Code, ...]
    shared_context: tuple[str, ...]
    medications: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, slots=True)
class Recommendation:
    """Every label, likeliest first; support visits oldest first; peers most similar first."""

    patient_id: str
    visit_id: str
    medications: tuple[Suggestion, ...]
    support_visits: tuple[SupportVisit, ...]
    peer_visits: tuple[PeerVisit, ...]
    estimator: Estimator
    threshold: float
    cutoff: float
    unseen_codes: tuple[Code, ...]

    @property
    def suggested(self) -> tuple[Suggestion, ...]:
        return tuple(medication for medication in self.medications if medication.recommended)

    @property
    def self_adapted(self) -> bool:
        """False on a first visit, or when every earlier one was dropped: the self step is then skipped."""
        return any(visit.kept for visit in self.support_visits)
