"""What surrounds every screen: navigation, styles, and the handling of errors."""

import logging
import threading
import traceback
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import streamlit as st
from starlette.middleware import Middleware

from ehrcohort.errors import WardlensError
from wardlens.locations import APP, ASSETS
from wardlens.ui import html
from wardlens.ui.guard import Guard
from wardlens.wording import DISCLAIMER

MIDDLEWARE = [Middleware(Guard)]

SCREENS = {
    "patients": ("Patients", ":material/person_search:"),
    "medications": ("Medications", ":material/pill:"),
    "diagnoses": ("Diagnoses", ":material/stethoscope:"),
    "what_if": ("What if", ":material/edit_note:"),
    "embeddings": ("Embeddings", ":material/scatter_plot:"),
    "validation": ("Validation", ":material/fact_check:"),
    "data": ("Data", ":material/database:"),
}


def page_of(screen: str) -> str:
    return str(APP / "pages" / f"{screen}.py")


def run() -> None:
    _prepare_first_screen()
    # The browser keeps it, and would spend a tenth of a switch applying it again.
    if not st.session_state.get("has_been_drawn"):
        st.set_page_config(page_title="Wardlens", page_icon=str(ASSETS / "icon.svg"), layout="wide")
    st.logo(str(ASSETS / "logo.svg"), size="large")
    st.html(f"<style>{html.styles()}</style>")
    pages = [st.Page(page_of(screen), title=title, icon=icon) for screen, (title, icon) in SCREENS.items()]
    page = st.navigation(pages, position="top")
    try:
        page.run()
    except WardlensError as error:
        html.notice(str(error), "warning")
    st.caption(DISCLAIMER)
    st.session_state.has_been_drawn = True


def show_error(error: Exception) -> bool:
    st.error("Something went wrong on this screen. Nothing was changed; the server's log says where.")
    return True


@asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    with _records_kept_out_of_logs():
        threading.Thread(target=_prepare_first_screen).start()
        yield


@st.cache_resource(show_spinner=False)
def _prepare_first_screen() -> None:
    """Runs while the browser is still loading Streamlit. Done once; a run that comes sooner waits for it."""
    from wardlens.ui import patients

    # The screen itself reports what is wrong.
    with suppress(WardlensError):
        patients.prepare()


@contextmanager
def _records_kept_out_of_logs() -> Iterator[None]:
    """A logged error gives its type and place, but not its message, which could quote a record."""
    make_record = logging.getLogRecordFactory()

    def without_message(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = make_record(*arguments, **options)
        if record.exc_info and (error := record.exc_info[1]):
            record.exc_text = "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__
            record.exc_info = None
        return record

    logging.setLogRecordFactory(without_message)
    yield
    logging.setLogRecordFactory(make_record)
