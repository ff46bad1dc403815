"""The built-in drug table, as read from data/drugs.csv."""

from dataclasses import dataclass
from functools import cache

from ehrcohort.terminology.data_files import data_rows
from ehrcohort.terminology.drug_classes import ATC_CODE
from ehrcohort.terminology.drug_names import Lexicon, Term, phrase


@dataclass(frozen=True, slots=True)
class Entry:
    """A row: one ingredient or fixed combination, its ATC codes (see `pick_code`) and its other names."""

    ingredients: frozenset[str]
    atc: str
    names: tuple[str, ...]

    @property
    def codes(self) -> list[str]:
        return ATC_CODE.findall(self.atc)


@cache
def entries() -> tuple[Entry, ...]:
    return tuple(
        Entry(
            frozenset(row["ingredients"].split("+")), row["atc"], tuple(filter(None, row["names"].split("|")))
        )
        for row in data_rows("drugs.csv")
    )


@cache
def usual_codes() -> dict[frozenset[str], str]:
    """Each set of ingredients' first row. A later row, such as Propecia's, is reached by its names alone."""
    return {entry.ingredients: entry.atc for entry in reversed(entries())}


@cache
def lexicon() -> Lexicon:
    terms: dict[str, Term] = {}
    for entry in entries():
        own_atc = None if entry.atc == usual_codes()[entry.ingredients] else entry.atc
        for ingredient in entry.ingredients:
            terms.setdefault(phrase(ingredient), Term("drug", frozenset({ingredient})))
        for written in entry.names:
            name, _, route = written.partition("@")
            terms[name] = Term("drug", entry.ingredients, route or None, own_atc)
    return Lexicon(terms)


@cache
def ingredients_by_code() -> dict[str, tuple[str, ...]]:
    """The level-5 codes of single drugs. A combination's code often stands for many products."""
    found: dict[str, set[str]] = {}
    for entry in entries():
        if len(entry.ingredients) == 1:
            for code in entry.codes:
                found.setdefault(code, set()).update(entry.ingredients)
    return {code: tuple(drugs) for code, drugs in found.items() if len(code) == 7 and len(drugs) == 1}
