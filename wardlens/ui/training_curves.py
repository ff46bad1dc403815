"""Loss curves, for researchers."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import cycle
from typing import TYPE_CHECKING

import streamlit as st

from wardlens.ui import html

if TYPE_CHECKING:
    from vecocare.model import VecoCare

Curve = Sequence[Mapping[str, float]]


def _chart(title: str, curve: Curve, names: Sequence[str]) -> None:
    """A line for each named value, by epoch. Lines differ by dash as well as by colour."""
    import plotly.graph_objects as go

    epochs = list(range(1, len(curve) + 1))
    lines = [
        go.Scatter(
            x=epochs,
            y=[values.get(name) for values in curve],
            name=name,
            mode="lines+markers",
            line_dash=dash,
        )
        for name, dash in zip(names, cycle(["solid", "dash", "dot", "dashdot"]))
    ]
    figure = go.Figure(lines).update_layout(
        title={"text": title, "font_size": 14},
        xaxis={"title": "Epoch", "dtick": max(1, len(curve) // 6)},
        legend={"orientation": "h", "y": -0.35},
        showlegend=True,
        margin={"t": 36, "b": 0},
        height=260,
    )
    st.plotly_chart(figure, key=title, config={"displayModeBar": False})


def vecocare_training(model: "VecoCare") -> None:
    charts = []
    for stage, curve in model.curves.items():
        names = list(curve[0]) if curve else []
        for title, ending in (
            (stage, "loss"),
            ("Adaptive loss weights", "weight"),
            ("Validation score", "validation"),
        ):
            if shown := [name for name in names if name.endswith(ending)]:
                charts.append((title, curve, shown))
    for column, chart in zip(cycle(st.columns(3)), charts):
        with column:
            _chart(*chart)
    for reason in model.parts_off.values():
        html.notice(reason)
    st.markdown(
        "The answer reads the fused visits $h$, the fused note $u$, and two views of the memory bank $K, V$:"
    )
    st.latex(
        r"\hat y = \sigma\big(W\,[\,h \,\|\, u \,\|\, \alpha^+ V \,\|\, \alpha^- V\,] + b\big) \qquad"
        r"\alpha^+ = \mathrm{softmax}(Kh) \qquad \alpha^- = -\mathrm{softmax}(-Kh)"
    )
    if model.settings.direct_paths:
        st.caption(
            "This model adds direct paths from past diagnoses, the note's words and the peers' next visits."
        )
    html.show("settings.html", groups={"Settings": asdict(model.settings)})
