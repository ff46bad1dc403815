"""Draws templates. Streamlit's own labels, captions and alerts parse Markdown, so record text goes through here."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Literal

import streamlit as st

from wardlens.locations import ASSETS
from wardlens.rendering import render

Handlers = Mapping[str, Callable[..., None]]


def styles() -> str:
    return _assets("styles/*.css")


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
    component("panel.html", "panel.js")(key=key, data=data, on_event_change=handle)


def component(template: str, scripts: str) -> Callable[..., Any]:
    """A template brought to life by the scripts in `assets/` that match a pattern."""
    return _registered(template, scripts, id(st.runtime.get_instance()))


@cache
def _registered(template: str, scripts: str, runtime: int) -> Callable[..., Any]:
    """Once with each Streamlit runtime; tests start several."""
    name = f"wardlens_{template.removesuffix('.html')}"
    return st.components.v2.component(name, html=render(template), js=_assets(scripts), isolate_styles=False)


@cache
def _assets(pattern: str) -> str:
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted(ASSETS.glob(pattern)))
