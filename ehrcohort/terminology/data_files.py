"""The tables that ship in a package's `data` folder."""

import csv
from importlib.resources import files


def data_rows(name: str, *, package: str = "ehrcohort.terminology") -> list[dict[str, str]]:
    text = (files(package) / "data" / name).read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))
