"""The dashboard: `streamlit run app.py`, or `wardlens serve`."""

import streamlit as st

from wardlens.ui import shell


def main() -> None:
    shell.run()


app = st.App(
    main,
    middleware=shell.MIDDLEWARE,
    lifespan=shell.lifespan,
    on_script_error=shell.show_error,
)
