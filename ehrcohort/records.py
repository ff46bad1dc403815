"""The record types: what every reader produces and every model reads."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, Self

from ehrcohort.errors import WardlensError

Kind = Literal["diagnosis", "procedure"]
Split = Literal["train", "validation", "test"]
DrugLevel = Literal["class", "ingredient"]


@dataclass(frozen=True, slots=True)
class Code:
    """A diagnosis or procedure. `code` is text: upper case, no dots, leading zeros kept.

    `group` is a CCS diagnosis group ("108"), a CCS procedure group ("P216") or, where there is none,
    the code itself ("snomed:44054006").
    """

    kind: Kind
    system: str
    code: str
    name: str
    group: str
    group_name: str

    @property
    def key(self) -> str:
        """What identifies a code: the same characters mean different things in different systems."""
        return f"{self.kind}:{self.system}:{self.code}"


@dataclass(frozen=True, slots=True)
class Order:
    """A drug order. `name` is as the source wrote it; an unmapped drug has no ingredients, class or label.

    `label` is what MetaDrug predicts: the ATC-3 class or the ingredients, by the cohort's drug level.
    """

    name: str
    ingredients: tuple[str, ...] = ()
    atc3: str | None = None
    label: str | None = None
    route: str | None = None
    dose: str | None = None
    start: datetime | None = None
    stop: datetime | None = None

    @property
    def drug(self) -> str:
        """The ingredients, or the source's name where they are not known."""
        return " + ".join(self.ingredients) or self.name


@dataclass(frozen=True, slots=True)
class Note:
    text: str
    category: str | None = None


@dataclass(frozen=True, slots=True)
class Visit:
    """One stay or consultation. `died` is for display and is never a model input.

    `stopped` holds the drug labels whose orders all ended a day or more before the stay did.
    """

    visit_id: str
    date: datetime | None = None
    age: int | None = None
    sex: str | None = None
    site: str | None = None
    visit_type: str | None = None
    died: bool = False
    diagnoses: tuple[Code, ...] = ()
    procedures: tuple[Code, ...] = ()
    orders: tuple[Order, ...] = ()
    notes: tuple[Note, ...] = ()
    stopped: tuple[str, ...] = ()

    @property
    def codes(self) -> tuple[Code, ...]:
        return self.diagnoses + self.procedures

    @property
    def groups(self) -> frozenset[str]:
        """The diagnosis groups, which are VecoCare's labels."""
        return frozenset(code.group for code in self.diagnoses)

    @property
    def medications(self) -> frozenset[str]:
        """The drug labels, which are MetaDrug's."""
        return frozenset(order.label for order in self.orders if order.label)

    @property
    def note(self) -> str:
        return join_notes(self.notes)

    @property
    def context(self) -> tuple[str, ...]:
        """What is known on admission, as tokens."""
        decade = None if self.age is None else min(self.age, 90) // 10 * 10
        facts = {"age": decade, "sex": self.sex, "site": self.site, "type": self.visit_type}
        return tuple(f"{name}:{value}" for name, value in facts.items() if value is not None)


@dataclass(frozen=True, slots=True)
class Patient:
    """A patient and their visits, oldest first. `split` is None for someone outside the cohort."""

    patient_id: str
    visits: tuple[Visit, ...]
    split: Split | None = None
    deceased: bool = False
    death_date: datetime | None = None
    order_known: bool = True
    allergies: tuple[str, ...] = ()

    def position(self, visit_id: str) -> int:
        for position, visit in enumerate(self.visits):
            if visit.visit_id == visit_id:
                return position
        raise WardlensError(f"Visit {visit_id} was not found for patient {self.patient_id}.")

    def first(self, count: int) -> Self:
        """The record as it stood after `count` visits."""
        return replace(self, visits=self.visits[:count])

    def until(self, visit_id: str | None) -> Self:
        """The record up to and including a visit; all of it for None."""
        return self if visit_id is None else self.first(self.position(visit_id) + 1)


def drug_label(ingredients: Iterable[str], atc3: str | None, level: DrugLevel) -> str | None:
    return atc3 if level == "class" else " + ".join(ingredients) or None


def join_notes(notes: Iterable[Note]) -> str:
    return "\n\n".join(note.text for note in notes)
