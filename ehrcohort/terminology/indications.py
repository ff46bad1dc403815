"""Which drug classes a diagnosis or procedure calls for in hospital.

`indications.csv` is model-labelled from general medical knowledge, and no clinician has reviewed it. It is a
starting point: whoever reads it learns from the records how far to believe it.
"""

import re
from collections import Counter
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


@dataclass(frozen=True)
class Indicated:
    """The table, read for one cohort's drug labels. `classes` has each label's ATC-3 class."""

    classes: Sequence[str | None]

    @classmethod
    def of(cls, visits: Iterable[Visit], labels: Sequence[str]) -> Self:
        """An ingredient that has several classes takes the one that it is most often ordered as."""
        ordered = Counter((order.label, order.atc3) for visit in visits for order in visit.orders)
        commonest = {label: atc3 for (label, atc3), _ in reversed(ordered.most_common())}
        return cls([commonest.get(label) for label in labels])

    def counts(self, visits: Sequence[Visit]) -> np.ndarray:
        """Visits × `STRENGTHS` × labels: how many of the visit's indications call for the label."""
        counts = np.zeros((len(visits), len(STRENGTHS), len(self.classes)), np.uint8)
        for own, visit in zip(counts, visits, strict=True):
            for indication in indications_at(visit):
                own += self._calls[indication]
        return counts

    def reasons(self, visit: Visit) -> list[list[str]]:
        """For each label, the visit's indications that usually call for it, in the order of their codes."""
        found = indications_at(visit)
        return [[each.reason for each in found if atc3 in each.classes[0]] for atc3 in self.classes]

    @cached_property
    def _calls(self) -> dict[Indication, np.ndarray]:
        return {
            found: np.array([[atc3 in named for atc3 in self.classes] for named in found.classes], np.uint8)
            for found in indications()
        }


@cache
def indications() -> list[Indication]:
    return [
        Indication(
            row["reason"],
            row["kind"],
            code_patterns(row),
            tuple(frozenset(row[strength].split()) for strength in STRENGTHS),
        )
        for row in data_rows("indications.csv")
    ]


def indications_at(visit: Visit) -> list[Indication]:
    return list(dict.fromkeys(found for code in visit.codes for found in _indications_of(code)))


@lru_cache(maxsize=200_000)
def _indications_of(code: Code) -> tuple[Indication, ...]:
    return tuple(
        found
        for found in indications()
        if found.kind == code.kind
        and (pattern := found.patterns.get(code.system))
        and pattern.match(code.code)
    )
