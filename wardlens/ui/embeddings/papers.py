"""The two papers' own pictures, drawn from this cohort."""

from collections.abc import Callable

import numpy as np
import streamlit as st

from ehrcohort.errors import WardlensError
from wardlens.embeddings import cold_start
from wardlens.embeddings.atlas import Atlas
from wardlens.embeddings.colours import REST, Colouring
from wardlens.embeddings.maps import CAVEATS, FEWEST_POINTS, MapSettings, fit_maps
from wardlens.embeddings.points import Points
from wardlens.embeddings.spaces import SPACES
from wardlens.models import TITLES, ModelKind
from wardlens.ui import html, session
from wardlens.ui.embeddings.controls import offer_job
from wardlens.ui.embeddings.scatter import cloud, scatter
from wardlens.ui.session import View
from wardlens.wording import cohort_title, counted

_HEIGHT = "380px"


def fold(view: View, kind: ModelKind, subject: str, draw: Callable[[Atlas], None]) -> None:
    if (opened := st.expander(f"{TITLES[kind]}: {subject}", key=f"paper {kind}", on_change="rerun")).open:
        with opened:
            try:
                draw(Atlas(view.workspace, kind, view.model_name))
            except WardlensError as error:
                html.notice(str(error))


def cold_start_figure(atlas: Atlas) -> None:
    figure = cold_start.stored_cold_start(atlas)
    if not figure:
        why = "This picture needs a second MetaDrug, trained without adaptation and then thrown away."
        offer_job(
            atlas,
            "cold start",
            "cold_start_job",
            why=why,
            action="Train it and draw the picture",
            is_ready=lambda: bool(cold_start.stored_cold_start(atlas)),
        )
        return
    html.show("cold_start.html", figure=figure, caveat=CAVEATS["tsne"])
    name = f"Cold start: at most {counted(figure.most_codes, 'distinct code')}"
    colours = Colouring("Patients", [name], np.where(figure.is_cold, 0, REST), "Others")
    panels = {"Without meta-training": figure.without, "With meta-training": figure.meta_trained}
    for column, (title, panel) in zip(st.columns(2), panels.items(), strict=True):
        with column:
            caption = f"t-SNE, trustworthiness {panel.trustworthiness:.2f}."
            _panel(
                atlas, panel.xy, figure.rows, colours, f"{title}: mixing {panel.mixing.mean():.2f}", caption
            )


def alignment_figure(atlas: Atlas) -> None:
    model = atlas.workspace.vecocare(atlas.name)
    sample = model.alignment_sample
    if not sample or 2 * len(sample.patient_ids) < FEWEST_POINTS:
        reason = model.parts_off.get("notes") or model.parts_off.get("alignment")
        html.notice(f"There is no alignment to show. {reason or 'Too few validation patients have a note.'}")
        return
    count = len(sample.patient_ids)
    html.show("alignment.html", sample=sample, count=count, caveat=CAVEATS["pca"])
    rows = np.tile([atlas.cohort.row(patient_id) for patient_id in sample.patient_ids], 2)
    colours = Colouring(
        "A line joins each patient's pair", ["Visit sequence", "Note"], np.repeat([0, 1], count)
    )
    panels = {"Before alignment": sample.before, "After alignment": sample.after}
    for column, (title, pairs) in zip(st.columns(2), panels.items(), strict=True):
        [fitted] = fit_maps([np.concatenate([pairs.sequences, pairs.notes])], MapSettings("pca"))
        with column:
            caption = f"PCA, trustworthiness {fitted.trustworthiness:.2f}."
            found = f"{title}: own note first for {pairs.own_note_rate():.1%}"
            _panel(atlas, fitted.xy, rows, colours, found, caption, paired=True)


def _panel(
    atlas: Atlas,
    xy: np.ndarray,
    rows: np.ndarray,
    colours: Colouring,
    title: str,
    caption: str,
    *,
    paired: bool = False,
) -> None:
    scatter(
        cloud(xy, Points(atlas.cohort, SPACES["patient"], rows)),
        colours,
        key=title.partition(":")[0],
        frame=atlas.shelf.digest,
        title=title,
        caption=f"{cohort_title(atlas.cohort.report)}. {caption}",
        height=_HEIGHT,
        on={"open": lambda row: session.open_patient(atlas.cohort.patient_ids[row])},
        bounds=[xy.min(0).tolist(), xy.max(0).tolist()],
        paired=paired,
    )
    st.caption(caption)
