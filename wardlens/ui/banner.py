"""The strip on every screen that says whose record, which visit and which cohort this is."""

import streamlit as st

from wardlens.ui import html, session
from wardlens.ui.session import View


def banner(view: View) -> None:
    names = view.workspace.model_names()
    with st.container(key="banner", horizontal=True, vertical_alignment="center"):
        html.panel("banner.html", key="identity", view=view, patient=view.patient, report=view.cohort.report)
        if len(names) > 1 or (names and view.model_name not in names):
            key = f"model{view.scope}"
            st.session_state[key] = view.model_name if view.model_name in names else None
            st.selectbox(
                "Model",
                names,
                key=key,
                format_func="Model: {}".format,
                on_change=lambda: session.choose_model(st.session_state[key]),
                label_visibility="collapsed",
                width=170,
            )
