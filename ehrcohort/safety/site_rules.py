"""Reads a site's interaction rules, in Wardlens's form or DDInter's."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ehrcohort.errors import WardlensError
from ehrcohort.readers.lone_table import open_table
from ehrcohort.safety.exposures import acts_locally
from ehrcohort.safety.rules import SEVERITIES, Rule, Source, drugs_named, rule_in, severity_in
from ehrcohort.terminology.drug_routes import ROUTES
from ehrcohort.terminology.drugs import DrugTable

_OWN_COLUMNS = "drug_a drug_b severity mechanism reason advice source"
_DDINTER_COLUMNS = "drug_a drug_b level"
_DDINTER_LEFT_OUT = ("minor", "unknown")
_DDINTER = (Source("DDInter"),)

Row = dict[str, str]


class _BadRow(Exception):
    """What is wrong with a row, before its place in the file is added."""


def read_rules(path: Path, drug_table: DrugTable) -> tuple[list[Rule], set[str]]:
    """The rules, and the DDInter names that are not in the drug table."""
    names = _Names(drug_table)
    with open_table(path) as file:
        header = file.columns("drug_a drug_b")
        is_ddinter = "level" in header and "severity" not in header
        columns = _DDINTER_COLUMNS if is_ddinter else _OWN_COLUMNS
        table = file.load(columns, "routine")
        rules: list[Rule] = []
        for number, row in table.rows():
            try:
                if empty := [column for column in columns.split() if not row[column].strip("| ")]:
                    raise _BadRow(f"{empty[0]} is empty. Fill it in or remove the row.")
                rules += _ddinter_rules(row, names) if is_ddinter else [_own_rule(row, names)]
            except _BadRow as error:
                raise WardlensError(f"{table.place(number)}: {error}") from None
    if not rules:
        raise WardlensError(f"{path.name} holds no usable rule, so it would raise no interaction alert.")
    return rules, names.unknown


class _Names:
    """Spells a file's drug names as the drug table does, so that they can match orders."""

    def __init__(self, drug_table: DrugTable) -> None:
        self._known = set(drug_table.ingredients())
        self._match = cache(drug_table.match)
        self.unknown: set[str] = set()

    def ingredients(self, name: str) -> tuple[str, ...]:
        if name.lower() in self._known:
            return (name.lower(),)
        found = self._match(name)
        if not found.ingredients:
            self.unknown.add(name)
        return found.ingredients

    def is_local_form(self, name: str) -> bool:
        """DDInter lists "Diclofenac (topical)" apart from diclofenac."""
        found = self._match(name)
        return found.route is not None and acts_locally(found.atc3, found.route)


def _own_rule(row: Row, names: _Names) -> Rule:
    if severity_in(row) not in SEVERITIES:
        raise _BadRow(f"the severity is {row['severity']}. Write contraindicated, major or moderate.")
    return rule_in(row, "interaction", _own_drugs(row["drug_a"], names), _own_drugs(row["drug_b"], names))


def _own_drugs(cell: str, names: _Names) -> dict[str, str | None]:
    drugs: dict[str, str | None] = {}
    for name, route in drugs_named(cell).items():
        if route not in (None, *ROUTES):
            raise _BadRow(f"{route} is not a route. After @, write one such as oral or intravenous.")
        match names.ingredients(name):
            case (ingredient,):
                drugs[ingredient] = route
            case ():
                raise _BadRow(
                    f"{name} is not a known drug or group, so the rule could never match. Correct the "
                    "spelling, and put | between several names."
                )
            case several:
                raise _BadRow(f"{name} has several ingredients. Write those you mean: {'|'.join(several)}.")
    return drugs


def _ddinter_rules(row: Row, names: _Names) -> Iterator[Rule]:
    """The row's rule, unless it is minor, ungraded, or about a local form or an unknown drug."""
    level = row["level"].lower()
    if level in _DDINTER_LEFT_OUT:
        return
    if level not in ("major", "moderate"):
        raise _BadRow(f"the level is {row['level']}. DDInter's are Major, Moderate, Minor and Unknown.")
    pair = (row["drug_a"], row["drug_b"])
    drugs, partners = (dict.fromkeys(names.ingredients(name)) for name in pair)
    if len(drugs) == len(partners) == 1 and not any(map(names.is_local_form, pair)):
        yield Rule(
            "interaction",
            "major" if level == "major" else "moderate",
            f"{level.capitalize()} interaction in DDInter",
            f"DDInter grades this as {level}; its file gives no mechanism.",
            "Look the pair up in DDInter or the drug's label.",
            drugs,
            partners,
            _DDINTER,
        )
