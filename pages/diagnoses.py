"""What is likely next, who is like and unlike this patient, and which words mattered?"""

import streamlit as st

from wardlens.ui import diagnoses, retrieval, session, training_curves
from wardlens.ui.banner import banner
from wardlens.ui.validation_notes import trust_note

view = session.view()
banner(view)
model = view.workspace.vecocare(view.model_name)
trust_note(view, "vecocare")
session.prepare_torch()
answer = model.predict(view.history)

diagnoses.ranked(view, model, answer)
reasons, note = st.columns(2, gap="large")
with note:
    diagnoses.note(view, answer)
with reasons:
    place = diagnoses.place_for_reasons(view, model)
retrieval.peers(view, answer)

if (fold := st.expander("Which words go with which visit? The transport plan", on_change="rerun")).open:
    with fold:
        diagnoses.transport(view, model)
if (fold := st.expander("For researchers: training curves and settings", on_change="rerun")).open:
    with fold:
        training_curves.vecocare_training(model)
with place:
    diagnoses.reasons(view, model, answer)
