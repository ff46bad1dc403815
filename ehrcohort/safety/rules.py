"""What a rule is, and the built-in tables that rules refer to: drug groups and sources."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, cast, get_args

from ehrcohort.terminology.data_files import data_rows

Severity = Literal["contraindicated", "major", "moderate"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
AlertKind = Literal["allergy", "adverse effect", "condition", "interaction"]

# Ingredient → the one route that a rule is limited to, or None.
Drugs = Mapping[str, str | None]


@dataclass(frozen=True, slots=True)
class Source:
    title: str
    url: str | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    """A warning about `drugs` or, for an interaction, about giving them with `partners`.

    `mechanism` is a short phrase: alerts that share one are merged, and take it as their title. A
    `routine` combination is usually accepted and monitored, so it is no argument against a suggestion.
    """

    kind: AlertKind
    severity: Severity
    mechanism: str
    reason: str
    advice: str
    drugs: Drugs
    partners: Drugs = field(default_factory=dict)
    sources: tuple[Source, ...] = ()
    routine: bool = False


def rank(severity: Severity) -> int:
    """Sorts the most severe first."""
    return SEVERITIES.index(severity)


def table(name: str) -> list[dict[str, str]]:
    return data_rows(f"{name}.csv", package="ehrcohort.safety")


def items(cell: str) -> list[str]:
    return [item.strip() for item in cell.split("|") if item.strip()]


def severity_in(row: Mapping[str, str]) -> Severity:
    return cast(Severity, row["severity"].lower())


@cache
def groups() -> dict[str, list[str]]:
    """A group's name, in lower case → its members, which may be groups themselves."""
    return {row["group"].lower(): items(row["members"]) for row in table("groups")}


def drugs_named(cell: str) -> Drugs:
    """The ingredients of a cell such as "NSAIDs|aspirin@oral"."""
    found: dict[str, str | None] = {}
    for item in items(cell.lower()):
        name, _, route = item.partition("@")
        found |= dict.fromkeys(_members([name.strip()]), route.strip() or None)
    return found


def sources_named(cell: str) -> tuple[Source, ...]:
    """Keys of sources.csv. A site may write out a source of its own instead."""
    return tuple(_sources().get(key, Source(key)) for key in items(cell))


def rule_in(row: Mapping[str, str], kind: AlertKind, drugs: Drugs, partners: Drugs) -> Rule:
    text = (row["mechanism"], row["reason"], row["advice"])
    routine = row.get("routine", "").lower() == "yes"
    return Rule(kind, severity_in(row), *text, drugs, partners, sources_named(row["source"]), routine)


def _members(names: Iterable[str]) -> list[str]:
    return [
        member
        for name in map(str.lower, names)
        for member in (_members(groups()[name]) if name in groups() else [name])
    ]


@cache
def _sources() -> dict[str, Source]:
    return {row["source"]: Source(row["title"], row["url"]) for row in table("sources")}
