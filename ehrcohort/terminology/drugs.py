"""Drug names to ingredients and ATC level-3 classes. What is not known stays unmapped."""

from dataclasses import dataclass
from pathlib import Path

from ehrcohort.errors import WardlensError
from ehrcohort.terminology.drug_classes import ATC_CODE, class_name, classes, label_name, who_name
from ehrcohort.terminology.drug_entries import ingredients_by_code, lexicon, usual_codes
from ehrcohort.terminology.drug_names import Lexicon, Reading, Term, phrase, route_roles
from ehrcohort.terminology.drug_routes import HINTS, LOCAL, combine_routes, first_route, pick_code
from ehrcohort.terminology.drug_site import SiteRow, read_site_file

__all__ = ["DrugMatch", "DrugTable", "class_name", "label_name", "who_name"]

_LONGEST_NAME = 1000

# Plain fluids that carry other drugs, and the percentage from which each is a treatment in its own right.
_DILUENTS = {"sodium chloride": 1.5, "dextrose": 10.0}
_CARRIERS = frozenset({*_DILUENTS, "water", "lactated ringers"})
_UNDILUTING_ROUTES = frozenset({"oral", "sublingual", "mouth", "nasal", "inhaled", "eye", "skin"})
_LINE_CARE = _CARRIERS | {"heparin", "sodium citrate"}


@dataclass(frozen=True, slots=True)
class DrugMatch:
    """What an order is. An unmapped one has no ingredients and no class; an ATC code may give a class alone.

    `is_treatment` is False for flushes, diluents, bags, devices and supplies.
    """

    ingredients: tuple[str, ...] = ()
    atc3: str | None = None
    route: str | None = None
    is_treatment: bool = True


class DrugTable:
    """The built-in table, under a site's own mappings if a table of them is given (see docs/drugs.md)."""

    def __init__(self, site_file: Path | None = None, *, encoding: str | None = None) -> None:
        self._lexicon = lexicon()
        # Keyed by route and by a name or, where a row is about a drug under all its names, its ingredients.
        self._site: dict[tuple[str | frozenset[str], str | None], SiteRow] = {}
        self._site_terms: dict[str, Term] = {}
        self._regrouped: set[SiteRow] = set()
        if site_file is not None:
            for row in read_site_file(Path(site_file), encoding):
                self._add(row)
            self._lexicon = Lexicon({**self._lexicon.drugs, **self._site_terms})

    def match(self, name: str, route: str | None = None) -> DrugMatch:
        """Map a drug name or an ATC code. `route` is as the source wrote it."""
        stated = route_roles(route[:_LONGEST_NAME]) if route else set()
        given = first_route(stated)
        if len(name) > _LONGEST_NAME:
            return DrugMatch(route=given)
        code = name.strip().upper()
        if ATC_CODE.fullmatch(code) and code[:4] in classes() and phrase(name) not in self._site_terms:
            return self._match_code(code, given)
        reading = self._lexicon.read(name)
        reading.roles |= stated & {"flush"}
        forms = reading.roles | {term.route for term in reading.drugs if term.route}
        return self._match_reading(reading, combine_routes(given, first_route(forms)))

    def ingredients(self) -> list[str]:
        return sorted(
            {ingredient for term in self._lexicon.drugs.values() for ingredient in term.ingredients}
        )

    def _add(self, row: SiteRow) -> None:
        name = phrase(row.name)
        known = [self._lexicon.read(text) for text in row.ingredients or [row.name]]
        ingredients = frozenset(
            ingredient
            for reading in known
            for ingredient in ("unknown" not in reading.roles and _active(reading)) or [reading.text]
        )
        if row.is_treatment and row.group is None and not usual_codes().get(ingredients):
            raise WardlensError(
                f'{row.place()}: the class of "{row.name}" is not known. Fill in its class, or its ingredients.'
            )
        self._site[name, row.route] = row
        if not row.is_treatment:
            return
        built_in = self._lexicon.drugs.get(name)
        implied = built_in.route if built_in else first_route(self._lexicon.read(row.name).roles)
        self._site_terms[name] = Term(
            "drug", ingredients, implied, built_in.atc if built_in and not row.ingredients else None, name
        )
        is_generic = sorted(name.split()) == sorted(" ".join(map(phrase, ingredients)).split())
        if is_generic or ingredients not in usual_codes():
            self._site[ingredients, row.route] = row
        if is_generic and any(
            pick_code(usual_codes().get(ingredients, ""), way) for way in ("oral", "injection")
        ):
            self._regrouped.add(row)

    def _site_row(self, keys: list[str | frozenset[str]], route: str | None) -> SiteRow | None:
        """A row that regroups a systemic drug, and names no route, leaves its eye drops and creams alone."""
        for key in keys:
            if row := self._site.get((key, route)):
                return row
            row = self._site.get((key, None))
            if row and not (route in LOCAL and row in self._regrouped):
                return row
        return None

    def _match_code(self, code: str, route: str | None) -> DrugMatch:
        ingredients = ingredients_by_code().get(code, ())
        own = self._site_row([frozenset(ingredients)], route)
        return DrugMatch(ingredients, (own and own.group) or code[:4], route)

    def _match_reading(self, reading: Reading, route: str | None) -> DrugMatch:
        active = _active(reading)
        whole = [term for term in reading.drugs if term.ingredients == active]
        understood = "unknown" not in reading.roles and not _hides_a_drug(reading, active)
        if self._site:
            keys: list[str | frozenset[str]] = [phrase(reading.text)]
            if understood:
                keys += [*(term.site_name for term in whole if term.site_name), active]
            if own := self._site_row(keys, route):
                if not own.is_treatment:
                    return DrugMatch(route=route, is_treatment=False)
                if own.group:
                    return DrugMatch(tuple(sorted(active)), own.group, route)
        if _is_not_treatment(reading, route):
            return DrugMatch(route=route, is_treatment=False)
        atc = next((term.atc for term in whole if term.atc), usual_codes().get(active))
        if not atc or not understood:
            return DrugMatch(route=route)
        code = pick_code(atc, route, milligrams=reading.milligrams, hint=_hint(reading))
        return DrugMatch(tuple(sorted(active)), code[:4], route) if code else DrugMatch(route=route)


def _named(reading: Reading) -> frozenset[str]:
    return frozenset(ingredient for term in reading.drugs for ingredient in term.ingredients)


def _active(reading: Reading) -> frozenset[str]:
    """The drugs named, without carrier fluids and without "insulin" beside "insulin glargine"."""
    named = _named(reading)
    drugs = named - _CARRIERS or named & {"lactated ringers"} or named - {"water"}
    return frozenset(one for one in drugs if not any(other.startswith(f"{one} ") for other in drugs))


def _hint(reading: Reading) -> str | None:
    # Beside a carrier, a percentage is the carrier's.
    roles = reading.roles - {"percent"} if _named(reading) & _CARRIERS else reading.roles
    return next((hint for hint in HINTS if hint in roles), None)


def _hides_a_drug(reading: Reading, active: frozenset[str]) -> bool:
    """Whether a name shows signs of a second drug that it does not name: "Atacand Plus", "Diovan 160/25"."""
    named = _named(reading)
    if named <= _CARRIERS:
        return bool(reading.roles & {"salt", "remark"})
    if len(named) != 1 or any(one.startswith("insulin") for one in active):
        return False
    return "plus" in reading.roles or reading.has_two_strengths


def _unblocks_a_line(reading: Reading) -> bool:
    """Alteplase dissolves a clot in a catheter at up to 2 mg a lumen, which is the size of its small vial."""
    if _active(reading) != {"alteplase"}:
        return False
    if "flush" in reading.roles:
        return (reading.milligrams or 0) <= 4
    return reading.milligrams == 2 and "/" not in reading.text


def _is_not_treatment(reading: Reading, route: str | None) -> bool:
    roles, named = reading.roles, _named(reading)
    if "unknown" in roles:
        return False
    if "supply" in roles and named <= {"insulin", "dextrose"}:
        return True
    if ("flush" in roles and named <= _LINE_CARE) or _unblocks_a_line(reading):
        return True
    if roles & {"remark", "salt", "bolus", "drops", "spray"}:
        return False
    if not named:
        return "container" in roles
    if named == {"water"}:
        return True
    fluid, *others = named - {"water"}
    if others or fluid not in _DILUENTS or route in _UNDILUTING_ROUTES:
        return False
    if any(term.atc for term in reading.drugs):
        return False
    percent = reading.percent
    return reading.milligrams is None if percent is None else percent < _DILUENTS[fluid]
