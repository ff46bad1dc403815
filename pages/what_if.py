"""What changes if the record does?"""

import streamlit as st

from wardlens.ui import alerts, comparison, editor, new_patient, session
from wardlens.ui.banner import banner
from wardlens.what_if.edits import Draft

MODES = ["Change this patient", "Try a new patient"]

workspace = session.workspace()
if is_new := st.session_state.get("what_if_mode") == MODES[1]:
    draft, owner = new_patient.draft(workspace)
    new_patient.banner(workspace, draft)
else:
    banner(view := session.view())
    draft, owner = view.recall("draft", Draft(view.history)), view.owner
    view.remember("draft", draft)

side, main = st.columns([4, 7], gap="large")
with side:
    st.segmented_control(
        "Whose record",
        MODES,
        default=MODES[0],
        required=True,
        key="what_if_mode",
        label_visibility="collapsed",
    )
    if is_new:
        new_patient.starters(workspace)
    editor.editor(workspace.cohort, draft, may_describe=is_new)
    history = alerts.with_typed_allergies(draft.patient, owner)
with main:
    session.prepare_torch()
    comparison.answers(workspace, session.model_name(), draft, history)
