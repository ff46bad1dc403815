"""Starts a draft for a patient who is not in the cohort."""

from secrets import token_hex

import streamlit as st

from ehrcohort.errors import WardlensError
from ehrcohort.records import Patient
from wardlens.ui import html, session
from wardlens.what_if.edits import Draft
from wardlens.what_if.new_patient import MOST_MEGABYTES, blank_patient, read_patients
from wardlens.workspace import Workspace


def draft(workspace: Workspace) -> tuple[Draft, str]:
    """The draft, and a token that is this person's alone. Both last until another person is started."""
    state = st.session_state
    if state.get("new_patient_in") != workspace.path:
        state.new_patient_in = workspace.path
        _start(blank_patient())
    return state.new_patient


def starters(workspace: Workspace) -> None:
    with st.container(horizontal=True):
        st.button("Start a blank patient", on_click=lambda: _start(blank_patient()))
        if not session.is_visitor():
            with st.popover("Upload one", icon=":material/upload:"):
                _upload(workspace)


def banner(workspace: Workspace, draft: Draft) -> None:
    with st.container(key="banner", horizontal=True):
        html.show("new_patient_banner.html", patient=draft.patient, report=workspace.report)


def _start(patient: Patient) -> None:
    st.session_state.new_patient = (Draft(patient), token_hex())


def _upload(workspace: Workspace) -> None:
    label = "The plain tables (CSV, Parquet, a workbook or a zip), or a FHIR bundle. Nothing is stored."
    files = st.file_uploader(label, accept_multiple_files=True, max_upload_size=MOST_MEGABYTES)
    identity = [file.file_id for file in files]
    if not files:
        return
    if st.session_state.get("uploaded", (None,))[0] != identity:
        try:
            patients = read_patients(files, workspace.cohort)
        except WardlensError as error:
            html.notice(str(error), "warning")
            return
        st.session_state.uploaded = (identity, patients)
        if len(patients) == 1:
            _start(patients[0])
            st.rerun()
    patients = st.session_state.uploaded[1]
    if len(patients) > 1:
        key = f"uploaded{identity}"
        st.selectbox(
            "These files hold several patients",
            range(len(patients)),
            index=None,
            key=key,
            format_func=lambda row: patients[row].patient_id,
            on_change=lambda: _start(
                blank_patient() if st.session_state[key] is None else patients[st.session_state[key]]
            ),
        )
