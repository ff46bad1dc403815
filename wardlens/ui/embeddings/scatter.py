"""The map widget, drawn by the scripts in assets/scatter/.

Streamlit's Plotly chart reports either clicks or lassos, and sends back every point in a lasso. This one reports
both, and sends only the outline.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import streamlit as st

from ehrcohort.records import Visit
from wardlens.embeddings.colours import Colouring
from wardlens.embeddings.points import Points
from wardlens.embeddings.traits import code_title
from wardlens.ui.html import Handlers, component
from wardlens.wording import counted, demographics


def cloud(xy: np.ndarray, points: Points) -> str:
    """The points to draw and their hover cards, as JSON. It is large and seldom changes, so callers keep it."""
    codes = points.cohort.codes
    diagnoses = _coded(
        points.main_diagnoses.tolist(), lambda row: codes[row].name if row >= 0 else "No diagnosis recorded"
    )
    if points.space.unit == "code":
        titles = [code_title(codes[row]) for row in points.rows]
        facts = _coded(points.patient_counts.tolist(), lambda count: counted(count, "patient"))
    else:
        titles = points.of_patients("patient_id").to_pylist()
        columns = (points.of_visits("sex"), points.of_visits("age"), points.of_patients("visit_count"))
        numbers = points.visits - points.cohort.visit_starts[points.patients] + 1
        people = zip(*(column.to_pylist() for column in columns), numbers.tolist(), strict=True)
        facts = _coded(list(people), lambda person: _person(*person, is_visit=points.space.unit == "visit"))
    content = {
        "xy": xy.astype(float).round(5).ravel().tolist(),
        "rows": points.rows.tolist(),
        "titles": titles,
    }
    return json.dumps(content | {"lines": [facts, diagnoses]}, separators=(",", ":"))


def scatter(
    cloud: str,
    colouring: Colouring,
    *,
    key: str,
    frame: str,
    title: str,
    caption: str,
    height: str = "560px",
    on: Handlers | None = None,
    **layers: Any,
) -> None:
    """Zoom lasts as long as `frame` does, and what was done to another frame's picture is ignored.

    `height` is in CSS. A saved figure carries the `title` and `caption`.
    `on` may handle "open" (a row), "lasso" (corners), "colour" (a class) and "region" (a label's number).
    `layers` are "selected", "outlines", "labels", "marks", "paired" and "bounds", as widget.js describes them.
    """

    def handle() -> None:
        if (event := st.session_state[key].event) and event["frame"] == frame:
            (on or {})[event["name"]](event["value"])

    colours = vars(colouring) | {"classes": digits(colouring.classes)}
    data: dict[str, Any] = {
        "cloud": cloud,
        "colours": colours,
        "frame": frame,
        "title": title,
        "caption": caption,
    }
    data |= {"height": height, "handled": list(on or ()), **layers}
    component("scatter.html", "scatter/*.js")(key=key, data=data, on_event_change=handle)


def digits(values: np.ndarray) -> str:
    """Small whole numbers, one character each, counted from "0"."""
    return (values + ord("0")).astype(np.uint8).tobytes().decode()


def _person(sex: str | None, age: int | None, visits: int, number: int, *, is_visit: bool) -> str:
    history = f"visit {number} of {visits}" if is_visit else counted(visits, "visit")
    return " · ".join(filter(None, [demographics(Visit("", age=age, sex=sex)), history]))


def _coded(values: Sequence[Any], text: Callable[[Any], str]) -> Mapping[str, object]:
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return {"texts": [*map(text, places)], "places": [places[value] for value in values]}
