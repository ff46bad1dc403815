"""What is suggested, how did the model get there, and what should be checked?"""

import streamlit as st

from metadrug.result import Choices
from wardlens.ui import adaptation, alerts, session, suggestions
from wardlens.ui.banner import banner
from wardlens.ui.validation_notes import trust_note

view = session.view()
banner(view)
model = view.workspace.metadrug(view.model_name)
trust_note(view, "metadrug")
session.prepare_torch()
choices = adaptation.choices(view)
answer = model.recommend(view.history, choices)

main, side = st.columns([7, 4], gap="large")
with side:
    checks = st.container()
    history = alerts.with_typed_allergies(view.history, view.owner)
    alerts.summary_button(view.workspace, history, name=view.model_name, choices=choices)
found = view.workspace.alerts(history, answer)
with main:
    suggestions.suggestions(view, answer, found, is_changed=choices != Choices())
    suggestions.missed(view, answer)
with checks:
    alerts.alert_list(view.workspace, history, found)

st.header("How MetaDrug got there", anchor=False)
main, side = st.columns([7, 4], gap="large")
with main:
    adaptation.stages(view, answer)
with side:
    adaptation.controls(view, model, answer)
own, peers = st.columns(2, gap="large")
with own:
    adaptation.own_visits(view, model, answer)
with peers:
    adaptation.peer_visits(view, answer)

if (fold := st.expander("For researchers: equations and settings", on_change="rerun")).open:
    with fold:
        adaptation.method(model)
