"""How MetaDrug reached its answer, and the controls that make it adapt again."""

import math
from collections import Counter
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import streamlit as st

from ehrcohort.terminology.drug_classes import label_name
from metadrug.result import Choices, Recommendation
from wardlens.ranking import medication_lists
from wardlens.ui import html
from wardlens.ui.session import View

if TYPE_CHECKING:
    from metadrug.model import MetaDrug

MOVERS = 12
MOST_PEERS = 50
ESTIMATOR_NAMES = {"auxiliary": "Predicted error", "dropout": "Dropout spread", "ensemble": "Ensemble spread"}


def choices(view: View) -> Choices:
    return view.recall("choices", Choices())


def _change(view: View, **changes: Any) -> None:
    view.remember("choices", replace(choices(view), **changes))


def stages(view: View, answer: Recommendation) -> None:
    leading = medication_lists(answer).leading
    codes = {suggestion.code for suggestion in leading}
    rest = [s for s in answer.medications if s.code not in codes]
    rest.sort(key=lambda suggestion: -abs(suggestion.probability - suggestion.unadapted))
    ranked = leading + rest
    own_ids = {support.visit_id for support in answer.support_visits}
    own = [visit for visit in view.history.visits if visit.visit_id in own_ids]
    html.panel(
        "adaptation.html",
        key="adaptation",
        scope=view.scope,
        answer=answer,
        movers=ranked[:MOVERS],
        others=[s for s in ranked[MOVERS:] if s.given_last_time or max(s.probability, s.unadapted) >= 0.1],
        own_use=Counter(drug for visit in own for drug in visit.medications),
        own_stops=Counter(drug for visit in own for drug in visit.medications.intersection(visit.stopped)),
        peer_use=Counter(drug for peer in answer.peer_visits if peer.kept for drug in peer.medications),
    )


def controls(view: View, model: "MetaDrug", answer: Recommendation) -> None:
    chosen, own_peers = choices(view), model.settings.peers
    most_peers = own_peers and max(MOST_PEERS, own_peers)
    html.panel(
        "controls.html",
        key="controls",
        scope=view.scope,
        on={
            "estimator": lambda name: _change(view, estimator=name, threshold=None),
            "threshold": lambda value: _change(view, threshold=float(value)),
            "peers": lambda count: _change(view, peers=min(int(count), most_peers)),
            "reset": lambda: view.remember("choices", Choices()),
        },
        answer=answer,
        estimators={name: ESTIMATOR_NAMES[name] for name in model.thresholds},
        scale=_scale(model, answer),
        keeps_all=not model.drop_percents[answer.estimator],
        peers=own_peers if chosen.peers is None else chosen.peers,
        most_peers=most_peers,
        is_changed=chosen != Choices(),
    )


def own_visits(view: View, model: "MetaDrug", answer: Recommendation) -> None:
    settings = model.settings
    reach = f"Support needs a diagnosis and a mapped drug; the latest {settings.history_visits:,} such visits count."
    html.panel(
        "own_visits.html",
        key="own_visits",
        scope=view.scope,
        on=_handlers(view, answer),
        view=view,
        patient=view.patient,
        answer=answer,
        scale=_scale(model, answer),
        reach=reach if settings.self_adaptation else "This model was trained without self-adaptation.",
    )


def peer_visits(view: View, answer: Recommendation) -> None:
    ids = {peer.patient_id for peer in answer.peer_visits}
    leading = {suggestion.code for suggestion in medication_lists(answer).leading}
    names = {label: label_name(label) for peer in answer.peer_visits for label in peer.medications}
    html.panel(
        "peer_visits.html",
        key="peer_visits",
        scope=view.scope,
        on=_handlers(view, answer),
        answer=answer,
        patients={patient.patient_id: patient for patient in view.cohort.patients(ids, notes=False)},
        leading=leading,
        raised=lambda peer: [names[label] for label in peer.medications if label in leading],
        others=lambda peer: [names[label] for label in peer.medications if label not in leading],
    )


def method(model: "MetaDrug") -> None:
    st.markdown(
        "The head reads the patient's embedding $p$ and the visit's embedding $v$ through a preference gate. "
        "$d$ is the direct path, a regression on the visit's codes $x$, where `direct_path` is on:"
    )
    st.latex(r"\hat y = \sigma\big(W_2\,f(\sigma(W_g p + b_g) \odot W_1 [p, v] + b_1) + b_2 + d(x)\big)")
    st.markdown(
        "Its weights $\\phi$ take one gradient step on the kept own visits, then one on the peer visits:"
    )
    st.latex(
        r"\phi_1 = \phi - \alpha_1 \nabla \textstyle\sum_t w_t \mathcal L_t \qquad"
        r"\phi_2 = \phi_1 - \alpha_2 \nabla \textstyle\sum_n w_n \mathcal L_n"
    )
    chosen = {"cut-off": model.cutoff}
    chosen |= {f"{name} threshold γ": round(value, 4) for name, value in model.thresholds.items()}
    chosen |= {f"{name} drop percent β": value for name, value in model.drop_percents.items()}
    html.show("settings.html", groups={"In use": chosen, "Settings": asdict(model.settings)})


def _handlers(view: View, answer: Recommendation) -> html.Handlers:
    dropped = {visit.visit_id for visit in answer.support_visits if not visit.passed_filter}

    def switch(visit_id: str, used: bool) -> None:
        switched = {**choices(view).switched, visit_id: used}
        # Agreeing with the filter hands the visit back to it.
        if used == (visit_id not in dropped):
            del switched[visit_id]
        _change(view, switched=switched)

    return {"switch": switch}


def _scale(model: "MetaDrug", answer: Recommendation) -> float:
    """A round top for the uncertainty axis, above every score and the model's own threshold."""
    marks = [support.uncertainty for support in answer.support_visits]
    marks += [model.thresholds[answer.estimator]] if model.drop_percents[answer.estimator] else []
    return math.ceil(max([0.01, *marks]) * 125) / 100
