"""VecoCare's answer, what one diagnosis rests on, and the note as the model read it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ehrcohort.tasks import PATIENTS_PER_DIAGNOSIS_LABEL
from vecocare.results import NoPlan, NoteAttention, Prediction
from wardlens.ranking import diagnosis_lists
from wardlens.ui import html
from wardlens.ui.session import View

if TYPE_CHECKING:
    from vecocare.explaining import Explainer
    from vecocare.model import VecoCare

TOP_WORDS = 10


def selected(view: View, answer: Prediction) -> str:
    """The diagnosis being explained: the user's choice, or the likeliest new one."""
    lists = diagnosis_lists(answer)
    chosen = view.recall("diagnosis", "")
    is_known = any(diagnosis.code == chosen for diagnosis in answer.diagnoses)
    return chosen if is_known else (lists.new or answer.diagnoses)[0].code


def ranked(view: View, model: "VecoCare", answer: Prediction) -> None:
    happened = {code.group: code.group_name for code in view.next_visit.diagnoses} if view.next_visit else {}
    own = {code.group: code.group_name for visit in view.history.visits[::-1] for code in visit.diagnoses}
    html.panel(
        "diagnoses.html",
        key="diagnoses",
        scope=view.scope,
        on={"explain": lambda label: view.remember("diagnosis", label)},
        view=view,
        answer=answer,
        lists=diagnosis_lists(answer),
        selected=selected(view, answer),
        happened=happened,
        unlearned=[name for group, name in happened.items() if group not in model.label_names],
        too_rare=[name for group, name in own.items() if group not in model.label_names],
        lowered_minimum=model.label_minimum if model.label_minimum < PATIENTS_PER_DIAGNOSIS_LABEL else None,
    )


def place_for_reasons(view: View, model: "VecoCare") -> DeltaGenerator:
    """They take the longest, so they are drawn last. Meanwhile the last patient's must not stay on screen."""
    with (place := st.empty()):
        if not _kept_explainer(view, model):
            html.notice("Asking the model again without each word, code, drug and visit…")
    return place


def reasons(view: View, model: "VecoCare", answer: Prediction) -> None:
    explainer = _kept_explainer(view, model) or model.explainer(view.history)
    view.remember("explainer", (model, explainer))
    html.show("reasons.html", patient=view.patient, explanation=explainer.explain(selected(view, answer)))


def _kept_explainer(view: View, model: "VecoCare") -> "Explainer | None":
    """Of this visit and this very model, so that choosing another diagnosis or peer asks nothing again."""
    asked, explainer = view.recall("explainer", (None, None))
    return explainer if asked is model else None


def note(view: View, answer: Prediction) -> None:
    words = answer.note.words if answer.note else ()
    layers = [[word.weight for word in words], *zip(*(word.heads for word in words), strict=True)]
    html.panel(
        "attention.html",
        key="attention",
        scope=view.scope,
        view=view,
        answer=answer,
        **(_shaded(answer.note, layers) if answer.note else {}),
    )


def transport(view: View, model: "VecoCare") -> None:
    plan = model.transport_plan(view.history)
    if isinstance(plan, NoPlan):
        html.notice(plan.reason)
        return
    positions = [view.patient.position(visit_id) for visit_id in plan.visit_ids]
    chosen = view.recall("plan_visit", len(positions) - 1)
    html.panel(
        "transport.html",
        key="transport",
        on={"choose": lambda row: view.remember("plan_visit", row)},
        patient=view.patient,
        positions=positions,
        chosen=chosen,
        **_shaded(plan.note, plan.mass[[chosen]].tolist()),
    )


def _shaded(note: NoteAttention, layers: Sequence[Sequence[float]]) -> dict[str, Any]:
    """For each layer of weights on the words: a shade from 0 to 1 for each word, and the heaviest words."""
    weights = np.array(layers)
    shades = weights / weights.max(1, keepdims=True).clip(1e-12)
    heaviest = np.argsort(-weights, axis=1, kind="stable")[:, :TOP_WORDS]
    style = "".join(f"--s{layer}:{{}};" for layer in range(len(layers)))
    return {
        "note": note,
        "shades": [style.format(*word) for word in shades.T.round(2).tolist()],
        "heaviest": heaviest.tolist(),
        "weights": layers,
    }
