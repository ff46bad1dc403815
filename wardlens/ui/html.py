"""Draws templates. Streamlit's own labels, captions and alerts parse Markdown, so record text goes through here."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Literal

import streamlit as st

from wardlens.locations import ASSETS
from wardlens.rendering import render

Handlers = Mapping[str, Callable[..., None]]


@cache
def styles() -> str:
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted((ASSETS / "styles").glob("*.css")))


def show(template: str, /, **values: Any) -> None:
    """Draws a template that needs no Python when clicked."""
    st.html(render(template, **values))


def notice(text: str, tone: Literal["info", "warning"] = "info") -> None:
    show("notice.html", text=text, tone=tone)


def column_class(position: int, now: int) -> str:
    """The style of a visit's column in a grid."""
    return "now" if position == now else "later" if position > now else ""


def panel(template: str, /, *, key: str, on: Handlers | None = None, scope: str = "", **values: Any) -> None:
    """Draws a template whose `{{ sends("name", *arguments) }}` elements call `on["name"](*arguments)`.

    A select or a slider adds its value, as text. Unlike a widget, it cannot send one left from another patient.
    Its `{{ opens(patient_id, visit_id, screen) }}` elements go to that visit.
    Open folds and chosen inputs with a `data-keep` name outlive a redraw, for as long as `scope` is the same.
    """

    def handle() -> None:
        if event := st.session_state[key].event:
            name, *arguments = event
            (on or {})[name](*arguments)

    data = {"html": render(template, **values), "scope": scope}
    _component(id(st.runtime.get_instance()))(key=key, data=data, on_event_change=handle)


@cache
def _component(runtime: int) -> Callable[..., Any]:
    """Components are registered once with each Streamlit runtime; tests start several."""
    script = (ASSETS / "panel.js").read_text(encoding="utf-8")
    return st.components.v2.component(
        "wardlens_panel", html="<div class='wl-panel'></div>", js=script, isolate_styles=False
    )
