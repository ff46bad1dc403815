"""Fills the HTML templates. Every value is escaped, so record text stays text."""

import json
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ehrcohort.terminology.codes import dotted
from ehrcohort.terminology.drugs import label_name, who_name
from wardlens import wording


def render(template: str, /, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def compile_ahead(*templates: str) -> None:
    for template in templates:
        _environment().get_template(template)


def _sends(name: str, *arguments: object) -> Markup:
    """The attribute that makes an element call a panel's handler."""
    return Markup('data-event="{}"').format(json.dumps([name, *arguments]))


def _opens(patient_id: str, visit_id: str, screen: str | None = None) -> Markup:
    """The attribute that makes an element of a panel open a visit, on this screen or another."""
    return Markup('data-open="{}"').format(json.dumps([patient_id, visit_id, screen]))


def _points(before: float, after: float) -> str:
    """A change in percentage points, between the rounded chances shown beside it."""
    size = round(after * 100) - round(before * 100)
    return f"▲ +{size}" if size > 0 else f"▼ −{-size}" if size else "0"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("wardlens"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    filters = (dotted, label_name, who_name, wording.percent, wording.counted, wording.day, wording.death)
    environment.filters |= {f.__name__: f for f in (*filters, wording.demographics, wording.main_diagnosis)}
    environment.globals |= {
        "sends": _sends,
        "opens": _opens,
        "points": _points,
        "wording": wording,
        "zip": zip,
    }
    return environment
