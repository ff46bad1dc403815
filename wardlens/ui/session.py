"""What this browser is looking at: a workspace, a model, a patient and a visit. The address holds all four."""

import gc
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TypeVar

import streamlit as st

from ehrcohort.cohort import Cohort
from ehrcohort.errors import WardlensError
from ehrcohort.records import Patient, Visit
from wardlens import access
from wardlens.highlights import Highlight, highlights
from wardlens.locations import home
from wardlens.store import MANIFEST, digest_of
from wardlens.ui.guard import VISITOR_HEADER
from wardlens.workspace import DEFAULT_NAME, Workspace, checked_name

Remembered = TypeVar("Remembered")


@dataclass(frozen=True)
class View:
    """`patient` is the whole record; the models are given `history`, which ends at the viewed visit."""

    workspace: Workspace
    cohort: Cohort
    model_name: str
    patient: Patient
    position: int

    @property
    def history(self) -> Patient:
        return self.patient.first(self.position + 1)

    @property
    def visit(self) -> Visit:
        return self.patient.visits[self.position]

    @property
    def next_visit(self) -> Visit | None:
        return next(iter(self.patient.visits[self.position + 1 :]), None)

    @property
    def owner(self) -> str:
        """Tells this patient from one with the same id in another workspace."""
        return digest_of([str(self.workspace.path), self.patient.patient_id])

    @property
    def scope(self) -> str:
        """Part of a widget's key, so that nothing chosen for one visit carries over to another."""
        return digest_of([self.owner, id(self.cohort), self.model_name, self.visit.visit_id])

    def recall(self, name: str, default: Remembered) -> Remembered:
        """What this browser last chose for this very visit. Another visit starts afresh."""
        scope, value = st.session_state.get(name, (None, None))
        return value if scope == self.scope else default

    def remember(self, name: str, value: object) -> None:
        st.session_state[name] = (self.scope, value)


def is_visitor() -> bool:
    """Visitors come from other machines. Uploads, training and the server's folders are closed to them."""
    return VISITOR_HEADER in st.context.headers


def served() -> Workspace:
    """The workspace that the server was started on."""
    return _opened(access.served())


def workspace() -> Workspace:
    name = _address().get("workspace")
    if name is None:
        return served()
    if name == "demo":
        return _opened(name)
    if is_visitor() or not (home() / checked_name(name) / MANIFEST).exists():
        st.session_state.address = {}
        raise WardlensError(f"Workspace {name} was not found.")
    return _opened(str(home() / name))


def model_name() -> str:
    names = workspace().model_names()
    return _address().get("model") or (names[0] if names and DEFAULT_NAME not in names else DEFAULT_NAME)


def view() -> View:
    """Never falls back on another patient or visit: an unknown one is an error."""
    opened, address = workspace(), _address()
    cohort = opened.cohort
    if "patient" not in address and "visit" in address:
        raise WardlensError("This address names a visit but no patient, so the visit was not found.")
    if "patient" not in address:
        starts = starting_points(cohort)
        address["patient"] = starts[0].patient_id if starts else cohort.patient_ids[0]
    patient = _record(cohort, address["patient"])
    address.setdefault("visit", patient.visits[-1].visit_id)
    _go(address)
    return View(opened, cohort, model_name(), patient, patient.position(address["visit"]))


def prepare_torch() -> None:
    """For the screens that ask the models about one patient."""
    import torch

    # So little work that a second thread mostly waits for a core, behind the browser or a job.
    torch.set_num_threads(1)
    _freeze_imports()


@cache
def _freeze_imports() -> None:
    """A full garbage collection would otherwise walk all of torch, which takes longer than a screen."""
    gc.freeze()


def open_patient(patient_id: str, visit_id: str | None = None) -> None:
    """For use in callbacks. Without a visit, the latest."""
    _go(_address() | {"patient": patient_id, "visit": visit_id})


def open_workspace(name: str | None) -> None:
    """A workspace in `home()`, "demo", or None for the one that the server was started on."""
    _go({"workspace": name})


def choose_model(name: str) -> None:
    _go(_address() | {"model": None if name == DEFAULT_NAME else name})


@lru_cache(maxsize=2)
def starting_points(cohort: Cohort) -> list[Highlight]:
    return highlights(cohort)


def _record(cohort: Cohort, patient_id: str) -> Patient:
    """Read once for all the clicks on one patient. Records imported again are another `Cohort`."""
    key, patient = st.session_state.get("record_read", (None, None))
    if key != (cohort, patient_id):
        patient = cohort.patient(patient_id)
        st.session_state.record_read = ((cohort, patient_id), patient)
    return patient


def _address() -> dict[str, str]:
    """Streamlit empties the address when the screen changes, so the last one is remembered."""
    if not st.query_params:
        _go(st.session_state.get("address", {}))
    st.session_state.address = st.query_params.to_dict()
    return st.query_params.to_dict()


def _go(address: dict[str, str] | dict[str, str | None]) -> None:
    st.session_state.address = {name: value for name, value in address.items() if value is not None}
    if st.query_params.to_dict() != st.session_state.address:
        st.query_params.from_dict(st.session_state.address)


@st.cache_resource(max_entries=4, show_spinner=False)
def _opened(path: str) -> Workspace:
    return Workspace(path)
