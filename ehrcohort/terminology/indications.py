"""Which drug classes a diagnosis or procedure calls for in hospital.

`indications.csv` is model-labelled from general medical knowledge, and no clinician has reviewed it. It is a
starting point: whoever reads it learns from the records how far to believe it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Self

import numpy as np

from ehrcohort.records import Code, Visit
from ehrcohort.terminology.codes import code_patterns
from ehrcohort.terminology.data_files import data_rows

STRENGTHS = ("usually", "sometimes")


@dataclass(frozen=True, slots=True, eq=False)
class Indication:
    """A reason to prescribe. `classes` holds the ATC-3 classes that it calls for at each of `STRENGTHS`."""

    reason: str
    kind: str
    patterns: Mapping[str, re.Pattern[str]]
    classes: tuple[frozenset[str], ...]


class Indications:
    """The rows of a table. A model keeps its own, so that its answers do not change when the built-in one does."""

    def __init__(self, rows: list[dict[str, str]]) -> None:
        self.rows = rows
        self.all = [
            Indication(
                row["reason"],
                row["kind"],
                code_patterns(row),
                tuple(frozenset(row[strength].split()) for strength in STRENGTHS),
            )
            for row in rows
        ]
        self._of_code = lru_cache(maxsize=200_000)(self._matching)

    def at(self, visit: Visit) -> list[Indication]:
        """In the order of the visit's codes."""
        return list(dict.fromkeys(found for code in visit.codes for found in self._of_code(code)))

    def _matching(self, code: Code) -> list[Indication]:
        known = (each for each in self.all if each.kind == code.kind and code.system in each.patterns)
        return [each for each in known if each.patterns[code.system].match(code.code)]


@cache
def built_in_indications() -> Indications:
    return Indications(data_rows("indications.csv"))


@dataclass(frozen=True)
class Indicated:
    """A table, read for one cohort's drug labels. `classes` has each label's ATC-3 class."""

    table: Indications
    classes: Sequence[str | None]

    @classmethod
    def of(cls, visits: Iterable[Visit], labels: Sequence[str]) -> Self:
        """An ingredient that has several classes takes the one that it is most often ordered as."""
        ordered = Counter((order.label, order.atc3) for visit in visits for order in visit.orders)
        commonest = {label: atc3 for (label, atc3), _ in reversed(ordered.most_common())}
        return cls(built_in_indications(), [commonest.get(label) for label in labels])

    def counts(self, visits: Sequence[Visit]) -> np.ndarray:
        """Visits × `STRENGTHS` × labels: how many of the visit's indications call for the label."""
        counts = np.zeros((len(visits), len(STRENGTHS), len(self.classes)), np.uint8)
        for own, visit in zip(counts, visits, strict=True):
            for indication in self.table.at(visit):
                own += self._calls[indication]
        return counts

    def reasons(self, visit: Visit) -> dict[str, list[str]]:
        """What usually calls for each class. It is true of the class, and may be false of any one ingredient."""
        reasons = defaultdict(list)
        for indication in self.table.at(visit):
            for atc3 in indication.classes[0].intersection(self.classes):
                reasons[atc3].append(indication.reason)
        return reasons

    @cached_property
    def _calls(self) -> dict[Indication, np.ndarray]:
        return {
            found: np.array([[atc3 in named for atc3 in self.classes] for named in found.classes], np.uint8)
            for found in self.table.all
        }
