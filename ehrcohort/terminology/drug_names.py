"""Reading a drug order's text: which drugs it names, its dose form and its strength."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise, takewhile

from ehrcohort.terminology.data_files import data_rows

_NUMBER = r"(?:\d+(?:,\d{3}(?!\d))*(?:[.,]\d+)?|(?<![a-z])\.\d+)"
_TOKEN = re.compile(rf"[^\W\d_]+|{_NUMBER}|%")
_WEIGHT = re.compile(rf"({_NUMBER}) ?(mcg|micrograms?|mg|g|gm|grams?)\b( ?/ ?ml)?")
_PERCENT = re.compile(rf"({_NUMBER}) ?%")
_TWO_STRENGTHS = re.compile(rf"\d ?(?:mg)? ?(?<!\b1)/ ?{_NUMBER}\s*(?:mg|tab|cap|$)")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_ACCENT = re.compile("[\u0300-\u036f]")
_BRACKETS = re.compile(r"\([^()]*\)?|\[[^\[\]]*\]?")
_ADDS_A_DRUG = re.compile(r"\b(?:with|and|plus)\b|[+&/]|\d ?mc?g")
_SHORTEST_STEM = 7


@dataclass(frozen=True, slots=True)
class Term:
    """What a word or phrase means.

    A brand can imply a route, or `atc` codes other than its ingredients' usual ones. `site_name` marks
    a name from a site's file.
    """

    role: str
    ingredients: frozenset[str] = frozenset()
    route: str | None = None
    atc: str | None = None
    site_name: str | None = None


@dataclass(slots=True)
class Reading:
    """What was found in one name. `roles` holds those of its other words, routes among them."""

    text: str
    drugs: list[Term] = field(default_factory=list)
    roles: set[str] = field(default_factory=set)

    @property
    def milligrams(self) -> float | None:
        """The first weight named, unless it is a concentration."""
        found = _WEIGHT.search(self.text)
        return _in_milligrams(found) if found and not found[3] else None

    @property
    def percent(self) -> float | None:
        """The highest concentration named, in grams per 100 ml."""
        stated = [_number(number) for number in _PERCENT.findall(self.text)]
        weights = [_in_milligrams(found) / 10 for found in _WEIGHT.finditer(self.text) if found[3]]
        return max(stated + weights, default=None)

    @property
    def has_two_strengths(self) -> bool:
        """As in "hydrocodone 5/325", which names one of its two drugs."""
        return _TWO_STRENGTHS.search(self.text) is not None


def phrase(text: str) -> str:
    """The form in which names are compared: "Solu-MEDROL" and "solu medrol" are the same."""
    return " ".join(_TOKEN.findall(_fold(text)))


@cache
def common_words(place: str) -> dict[str, Term]:
    """The words that are not drugs (forms, units, salts, packaging) in an order's "name" or "route"."""
    rows = (row for row in data_rows("drug_words.csv") if row["place"] in (place, "both"))
    return {word: Term(row["role"]) for row in rows for word in row["words"].split("|")}


def route_roles(text: str) -> set[str]:
    """What the words of a source's route ("PO/NG", "BOTH EYES") stand for."""
    words = phrase(text).split()
    known = common_words("route")
    pairs = {known[pair].role for pair in map(" ".join, pairwise(words)) if pair in known}
    return pairs or {known[word].role for word in words if word in known}


class Lexicon:
    """Splits a name into known phrases, longest first."""

    def __init__(self, drugs: Mapping[str, Term]) -> None:
        self.drugs = drugs
        self._terms = {**common_words("name"), **drugs}
        self._salts = {word for word, term in common_words("name").items() if term.role == "salt"}
        self._stems = sorted(name for name in drugs if " " not in name)
        self._longest: dict[str, int] = {}
        for known in self._terms:
            first, *rest = known.split(" ")
            self._longest[first] = max(self._longest.get(first, 0), len(rest) + 1)

    def read(self, name: str) -> Reading:
        text = _fold(name)
        tokens = list(_TOKEN.finditer(text))
        words = [token.group() for token in tokens]
        reading = Reading(text)
        after_drug = False
        for start, stop, term in self._phrases(words):
            touches = after_drug and text[tokens[start - 1].end() : tokens[start].start()] == " "
            # "losartan potassium" is a salt; "calcium + vitamin D" is two drugs.
            if touches and " ".join(words[start:stop]) in self._salts:
                continue
            after_drug = term is not None and term.role == "drug"
            if term is None:
                if not words[start][-1].isdecimal():
                    reading.roles.add("remark" if _in_remark(text, tokens[start].start()) else "unknown")
            elif after_drug and _is_denied(words, start, stop):
                reading.roles.add("unknown")
            elif after_drug:
                reading.drugs.append(term)
            else:
                reading.roles.add(term.role)
        return reading

    def _phrases(self, words: list[str]) -> Iterator[tuple[int, int, Term | None]]:
        start = 0
        while start < len(words):
            stop, term = start + 1, None
            for end in range(min(len(words), start + self._longest.get(words[start], 0)), start, -1):
                if term := self._terms.get(" ".join(words[start:end])):
                    stop = end
                    break
            yield start, stop, term or self._completed(words[start])
            start = stop

    def _completed(self, stem: str) -> Term | None:
        """The drug that a word cut short by a narrow column must be: "hydrocodon", but not "prednis"."""
        if len(stem) < _SHORTEST_STEM:
            return None
        following = self._stems[bisect_left(self._stems, stem) :]
        meanings = {self._terms[name] for name in takewhile(lambda name: name.startswith(stem), following)}
        return meanings.pop() if len(meanings) == 1 else None


def _fold(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text.replace("™", " "))
        text = _ACCENT.sub("", text).replace("μ", "mc").replace("Μ", "mc").replace("’", "")
    return " ".join(text.lower().replace("'", "").split())


def _is_denied(words: list[str], start: int, stop: int) -> bool:
    """As in "Non-Aspirin" and "heparin-free", which name what they do not contain."""
    return (start > 0 and words[start - 1] in ("no", "non", "without")) or words[stop : stop + 1] == ["free"]


def _in_remark(text: str, position: int) -> bool:
    """Brackets hold brands and remarks, so an unknown word there is no drug unless joined on or dosed."""
    return any(
        span.start() < position < span.end() and not _ADDS_A_DRUG.search(span.group())
        for span in _BRACKETS.finditer(text)
    )


def _number(text: str) -> float:
    """Reads both 1,000 and 0,9."""
    return float(_THOUSANDS.sub("", text).replace(",", "."))


def _in_milligrams(weight: re.Match[str]) -> float:
    unit = weight[2]
    return _number(weight[1]) * (1 if unit == "mg" else 1000 if unit.startswith("g") else 0.001)
