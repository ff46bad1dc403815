"""The Patients screen's parts: the finder, the timeline and the visit."""

import math
import threading
from collections import defaultdict
from contextlib import suppress
from functools import partial

import streamlit as st

from ehrcohort.cohort import Cohort
from ehrcohort.errors import WardlensError
from ehrcohort.records import Order, Patient, Split
from ehrcohort.search import find_patients
from wardlens.rendering import compile_ahead
from wardlens.shorthand import spelled_out
from wardlens.timeline import Row, Timeline, conditions, timeline
from wardlens.ui import html, session
from wardlens.ui.session import View

PER_PAGE = 8
# Importing torch holds up the server, from which the browser is still fetching this screen's scripts.
DRAWING_SECONDS = 1.0
SPLITS: dict[str, Split | None] = {
    "Any split": None,
    "Test": "test",
    "Validation": "validation",
    "Training": "train",
}
HISTORIES = {
    "Any history": (1, math.inf),
    "One visit": (1, 1),
    "2+ visits": (2, math.inf),
    "5+ visits": (5, math.inf),
}


def prepare() -> None:
    """The work that this screen does once, whoever is shown."""
    session.starting_points(session.served().cohort)
    compile_ahead("banner.html", "patient_list.html", "record.html", "macros.html")


def finder(cohort: Cohort, current: str | None) -> None:
    text = st.text_input("Find a patient", placeholder="Id, diagnosis or drug", icon=":material/search:")
    left, right = st.columns(2, gap="xsmall")
    split = SPLITS[left.selectbox("Split", SPLITS, label_visibility="collapsed")]
    fewest, most = HISTORIES[right.selectbox("History", HISTORIES, label_visibility="collapsed")]
    terms = text if text.strip() in cohort else spelled_out(text)
    ids = find_patients(cohort, terms, split=split, fewest_visits=fewest, most_visits=most)
    listing = st.container()
    pages = math.ceil(len(ids) / PER_PAGE)
    key = f"page{id(cohort), text, split, fewest, most}"
    page = st.pagination(pages, key=key, max_visible_pages=5) if pages > 1 else 1
    is_browsing = not text.strip() and len(ids) == len(cohort) and page == 1
    with listing:
        html.panel(
            "patient_list.html",
            key="patient_list",
            highlights=session.starting_points(cohort) if is_browsing else [],
            patients=list(cohort.patients(ids[(page - 1) * PER_PAGE :][:PER_PAGE], notes=False)),
            total=len(ids),
            current=current,
        )


def record(view: View) -> None:
    by_class: defaultdict[str | None, defaultdict[str, list[Order]]] = defaultdict(lambda: defaultdict(list))
    for order in sorted(view.visit.orders, key=lambda order: (order.atc3 is None, order.atc3)):
        by_class[order.atc3][order.drug].append(order)
    grid = timeline(view.patient, view.position, view.cohort.label_rates)
    html.panel(
        "record.html",
        key="record",
        scope=view.patient.patient_id,
        view=view,
        patient=view.patient,
        timeline=grid,
        with_now_in_sight=partial(with_now_in_sight, column=grid.positions.index(view.position)),
        elsewhere=conditions_outside(view.patient, grid),
        classes=[html.column_class(position, view.position) for position in grid.positions],
        by_class=by_class,
    )


def with_now_in_sight(rows: list[Row], shown: int, *, column: int) -> list[Row]:
    """Of the `shown` rows above the fold, up to half go to what the viewed visit records."""
    now = [row for row in rows if row.cells[column]][: shown // 2]
    above = now + [row for row in rows if row not in now][: shown - len(now)]
    return sorted(rows, key=lambda row: row not in above)


def conditions_outside(patient: Patient, grid: Timeline) -> dict[str, list[int]]:
    """The visits of each condition that the grid's visits do not hold, the most often recorded first."""
    found = defaultdict(list)
    for position, visit in enumerate(patient.visits):
        for name in dict(conditions(visit)):
            found[name].append(position)
    for row in grid.conditions:
        del found[row.name]
    return dict(sorted(found.items(), key=lambda entry: -len(entry[1])))


def load_models_meanwhile(view: View) -> None:
    """This screen needs no model, so torch loads while the history is being read."""

    def load() -> None:
        for model in (view.workspace.metadrug, view.workspace.vecocare):
            # The model's own screen reports what is wrong.
            with suppress(WardlensError):
                model(view.model_name)

    if not st.session_state.get("models_requested"):
        st.session_state.models_requested = True
        threading.Timer(DRAWING_SECONDS, load).start()
