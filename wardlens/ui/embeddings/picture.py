"""The main map: what is drawn, who is marked, and what a lasso or a click does."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from ehrcohort.errors import WardlensError
from wardlens.embeddings.atlas import Atlas
from wardlens.embeddings.colours import colouring
from wardlens.embeddings.maps import CAVEATS, METHODS, TRUST_SAMPLE, Map, MapSettings, sample_of
from wardlens.embeddings.points import Points
from wardlens.embeddings.regions import Region, named_regions
from wardlens.embeddings.selections import inside
from wardlens.embeddings.spaces import Space
from wardlens.embeddings.traits import Trait
from wardlens.models import ModelKind
from wardlens.ui import html, session
from wardlens.ui.embeddings.scatter import cloud, digits, scatter
from wardlens.ui.embeddings.selection import BY_SELECTION, Selections
from wardlens.ui.session import View
from wardlens.wording import cohort_title, counted

# More would slow each redraw, and hide each other.
MOST_DRAWN = 25_000
# What the window has left after the banner, the controls and the legend.
_HEIGHT = "clamp(380px, 100vh - 305px, 680px)"


@dataclass(frozen=True, eq=False)
class Picture:
    """A map, with everything about it that is the same for every browser."""

    atlas: Atlas
    points: Points
    map: Map

    @property
    def frame(self) -> str:
        return f"{self.atlas.shelf.digest} {self.points.space.key} {self.map.settings.key}"

    @property
    def caption(self) -> str:
        found, count, settings = self.map, len(self.points), self.map.settings
        seed = f"seed {settings.seed}."
        own = {
            "umap": f"{settings.neighbours} neighbours, minimum distance {settings.min_distance:g}, {seed}",
            "tsne": f"Perplexity {settings.perplexity}, {seed}",
        }
        parts = [
            f"{counted(count, self.points.space.unit)}.",
            f"A random {len(self.drawn):,} are drawn; selections count all."
            if len(self.drawn) < count
            else "",
            f"Fitted on a random {found.fitted:,} of {found.pooled:,} points, with the rest placed by their nearest."
            if found.fitted < found.pooled
            else "",
            own.get(settings.method, ""),
            f"Trustworthiness {found.trustworthiness:.2f}.",
        ]
        return " ".join(filter(None, parts))

    @cached_property
    def drawn(self) -> np.ndarray:
        return sample_of(len(self.points), MOST_DRAWN)

    @cached_property
    def cloud(self) -> str:
        return cloud(self.map.xy[self.drawn], self.points.only(self.drawn))

    @cached_property
    def regions(self) -> list[Region]:
        return named_regions(self.points, self.map.xy)

    @cached_property
    def bounds(self) -> list[list[float]]:
        """Those of the whole frame, so that the head is seen to move when it adapts."""
        maps = (self.atlas.stored_map(space, self.map.settings) for space in self.points.space.fitted_with)
        xy = np.concatenate([(found or self.map).xy for found in maps])
        return [xy.min(0).tolist(), xy.max(0).tolist()]


points_of = lru_cache(maxsize=8)(Atlas.points)
_colouring = lru_cache(maxsize=16)(colouring)


@lru_cache(maxsize=8)
def picture_of(atlas: Atlas, space: Space, settings: MapSettings) -> Picture:
    found = atlas.stored_map(space, settings)
    if not found:
        raise WardlensError("The model has just been retrained. Reload this screen.")
    return Picture(atlas, points_of(atlas, space), found)


@lru_cache(maxsize=64)
def neighbours(atlas: Atlas, patient_id: str, visit_id: str) -> dict[str, list[tuple[str, str]]]:
    """The patients and visits that the model itself drew on, by role. None is read off a map."""
    workspace, name = atlas.workspace, atlas.name
    # The model's own screen says why it has no answer for a visit.
    with suppress(WardlensError):
        if atlas.kind == "metadrug":
            peers = workspace.recommend(patient_id, visit_id=visit_id, name=name).peer_visits
            return {"peer": [(peer.patient_id, peer.visit_id) for peer in peers]}
        answer = workspace.predict(patient_id, visit_id=visit_id, name=name)
        channels = {"similar": answer.similar, "dissimilar": answer.dissimilar}
        return {
            role: [(peer.patient_id, peer.visit_id) for peer in peers] for role, peers in channels.items()
        }
    return {}


def marked_points(view: View, points: Points, atlases: Mapping[ModelKind, Atlas]) -> dict[str, list[int]]:
    """The current patient and their neighbours; or, among codes, the current patient's diagnoses."""
    if points.space.unit == "code":
        own = {code for visit in view.history.visits for code in visit.diagnoses}
        return {"own code": [point for point, row in enumerate(points.rows) if view.cohort.codes[row] in own]}
    now = (view.patient.patient_id, view.visit.visit_id)
    roles = {role: found for atlas in atlases.values() for role, found in neighbours(atlas, *now).items()}
    found = {role: {points.find(*who) for who in each} for role, each in (roles | {"current": [now]}).items()}
    return {role: sorted(point for point in each if point is not None) for role, each in found.items()}


def draw(
    picture: Picture, by: str, trait: Trait | None, marked: Mapping[str, list[int]], chosen: Selections
) -> None:
    points, xy, drawn = picture.points, picture.map.xy, picture.drawn
    colours = chosen.colouring(points) if by == BY_SELECTION else _colouring(picture.atlas, points, by, trait)
    every_mark = np.array([point for role in marked.values() for point in role], int)
    roles = [role for role, own in marked.items() for _ in own]
    masks = chosen.masks(points)

    def colour_name(number: int) -> str:
        return f"{colours.title}: {[*colours.names, colours.rest][number]}"

    scatter(
        picture.cloud,
        replace(colours, classes=colours.classes[drawn]),
        key="map",
        frame=picture.frame,
        title=f"{points.space.title}, {METHODS[picture.map.settings.method]}",
        caption=f"{cohort_title(points.cohort.report)}. {picture.caption}",
        height=_HEIGHT,
        on={
            "open": lambda row: _open(points, row, chosen),
            "lasso": lambda corners: chosen.choose(
                points, inside(xy, corners), "Lasso", (picture.frame, corners)
            ),
            "colour": lambda number: chosen.choose(points, colours.classes == number, colour_name(number)),
            "region": lambda number: chosen.choose(
                points, picture.regions[number].members, f"Region: {_name(picture.regions[number])}"
            ),
        },
        bounds=picture.bounds,
        selected=digits(np.logical_or.reduce([*masks.values()])[drawn]) if masks else "",
        outlines=chosen.outlines(picture.frame),
        labels=[
            {"lines": [t.name for t in region.traits], "at": region.centre} for region in picture.regions
        ],
        marks={
            "cloud": cloud(xy[every_mark], points.only(every_mark)),
            "roles": roles,
            "classes": digits(colours.classes[every_mark]),
        },
    )
    html.show(
        "map_notes.html",
        facts=picture.caption,
        caveat=CAVEATS[picture.map.settings.method],
        sample=TRUST_SAMPLE,
    )


def _open(points: Points, row: int, chosen: Selections) -> None:
    one = points.only(points.rows == row)
    if points.space.unit == "code":
        chosen.choose(points, points.rows == row, "One code")
    else:
        session.open_patient(one.of_patients("patient_id")[0].as_py(), one.of_visits("visit_id")[0].as_py())


def _name(region: Region) -> str:
    return " + ".join(trait.name for trait in region.traits)
