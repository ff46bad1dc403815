"""A site's own drug mappings and groups."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ehrcohort.errors import WardlensError
from ehrcohort.terminology.drug_classes import ATC_CODE, classes
from ehrcohort.terminology.drug_names import phrase, route_roles
from ehrcohort.terminology.drug_routes import ROUTES, first_route

_OPTIONAL = ("ingredients", "class", "route", "treatment")
_CODE_LIKE = re.compile(r"[A-Z]\d+[A-Z]{0,2}\d*")
_ANSWERS = {"": True, "yes": True, "true": True, "no": False, "false": False}

# Gives a row's file and line. That takes a second reading, so it waits until there is something to say.
Place = Callable[[], str]


@dataclass(frozen=True, slots=True)
class SiteRow:
    """`group` is an ATC-3 code or the site's own name for a group; None leaves the class to the table."""

    place: Place
    name: str
    ingredients: tuple[str, ...]
    group: str | None
    route: str | None
    is_treatment: bool


def read_site_file(path: Path, encoding: str | None) -> list[SiteRow]:
    # The table readers load DuckDB, which the built-in table does without.
    from ehrcohort.readers.lone_table import open_table

    rows: dict[tuple[str, str | None], SiteRow] = {}
    with open_table(path, encoding=encoding) as file:
        # A misspelt column that was passed over would change what the rows mean.
        if unknown := set(file.columns("name")) - {"", "name", *_OPTIONAL, "note"}:
            raise WardlensError(
                f"{path.name} has a column named {min(unknown)}. Besides name, its columns can be "
                f"{', '.join(_OPTIONAL)} and note."
            )
        table = file.load("name", " ".join(_OPTIONAL))
        for number, cells in table.rows():
            row = _site_row(partial(table.place, number), cells)
            first = rows.setdefault((phrase(row.name), row.route), row)
            if (first.ingredients, first.group, first.is_treatment) != (
                row.ingredients,
                row.group,
                row.is_treatment,
            ):
                raise WardlensError(
                    f'{row.place()}: "{row.name}" is mapped differently in {first.place()}. Keep one.'
                )
    return list(rows.values())


def _site_row(place: Place, cells: dict[str, str]) -> SiteRow:
    if not phrase(cells["name"]):
        raise WardlensError(f"{place()}: the name is empty. Give the drug's name as the records write it.")
    route = first_route(route_roles(cells["route"]))
    if cells["route"] and route is None:
        raise WardlensError(f'{place()}: "{cells["route"]}" is not a route. Use one of: {", ".join(ROUTES)}.')
    is_treatment = _ANSWERS.get(cells["treatment"].lower())
    if is_treatment is None:
        raise WardlensError(f'{place()}: treatment is "{cells["treatment"]}". Write yes or no.')
    ingredients = tuple(part.strip().lower() for part in cells["ingredients"].split("+") if part.strip())
    return SiteRow(place, cells["name"], ingredients, _group(place, cells["class"]), route, is_treatment)


def _group(place: Place, text: str) -> str | None:
    code = text.upper()
    if ATC_CODE.fullmatch(code) and code[:4] in classes():
        return code[:4]
    if _CODE_LIKE.fullmatch(code):
        raise WardlensError(
            f'{place()}: "{text}" is not an ATC class. Give a code such as B01A, or a name for your own group.'
        )
    return next((atc3 for atc3, (name, _) in classes().items() if name.upper() == code), text or None)
