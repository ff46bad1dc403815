"""Names for ATC level-3 classes: a plain one of this project's, and WHO's."""

import re
from functools import cache

from ehrcohort.terminology.data_files import data_rows

ATC_CODE = re.compile(r"[A-Z]\d\d[A-Z](?:[A-Z](?:\d\d)?)?")


@cache
def classes() -> dict[str, tuple[str, str]]:
    """ATC-3 code → (plain name, WHO's name)."""
    return {row["atc3"]: (row["name"], row["who_name"]) for row in data_rows("drug_classes.csv")}


def class_name(atc3: str) -> str:
    """A class's plain name, such as "Blood thinners". A site's own group is its own name."""
    return classes()[atc3][0] if atc3 in classes() else atc3


def who_name(atc3: str) -> str | None:
    return classes()[atc3][1] if atc3 in classes() else None


def label_name(label: str) -> str:
    """The display name of an ATC-3 code, a site's group, or ingredients joined by " + "."""
    name = class_name(label)
    return name[:1].upper() + name[1:]
