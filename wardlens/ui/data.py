"""The Data screen's frame: workspaces, the import report and a site's rules."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from ehrcohort.errors import WardlensError, plain_message
from wardlens import access, data_jobs
from wardlens.jobs import Job, Status
from wardlens.locations import DEMO
from wardlens.models import KINDS, why_untrainable
from wardlens.ui import html, jobs, session
from wardlens.ui.banner import banner
from wardlens.workspace import Workspace

ADD, REPORT, MODELS, RULES = TABS = ("Add records", "Import report", "Models", "Interaction rules")
READ_ONLY = f"The built-in demo is read-only. Make a workspace of your own under {ADD}."


@contextmanager
def refusals_shown() -> Iterator[None]:
    """Shows a problem where it arose, and lets the rest of the screen go on: this is where it is put right."""
    try:
        yield
    except (WardlensError, OSError) as error:
        message = plain_message(error)
        if not message or (isinstance(error, OSError) and session.is_visitor()):
            raise
        html.notice(message, "warning")


def banner_and_workspace() -> Workspace | None:
    """The open workspace, if its records can be read."""
    readable = None
    with refusals_shown():
        workspace = session.workspace()
        readable = workspace if workspace.report else None
        banner(session.view())
    return readable


def tabs(workspace: Workspace | None) -> Sequence[Any]:
    if not workspace:
        return st.tabs([ADD])
    if "data_tab" not in st.session_state:
        is_adding = workspace.store.read_only or data_jobs.import_job(session.home()).is_running()
        go_to(ADD if is_adding else MODELS if training_job(workspace).is_running() else REPORT)
    return st.tabs(TABS, key="data_tab", on_change="rerun")


def training_job(workspace: Workspace) -> Job:
    return jobs.job_for("train", workspace)


def go_to(tab: str) -> None:
    st.session_state.data_tab = tab


def workspaces(current: Workspace | None) -> None:
    home = session.home()
    served = DEMO if access.served() == "demo" else Path(access.served()).expanduser().resolve()
    names: dict[Path, str | None] = {DEMO: "demo"}
    names |= {(home / name).resolve(): name for name in data_jobs.workspace_names(home)}
    names[served] = None

    def switch(name: str | None) -> None:
        session.open_workspace(name)
        if st.session_state.get("data_tab", ADD) == ADD:
            go_to(REPORT)

    html.panel(
        "workspaces.html",
        key="workspaces",
        on={"open": switch},
        names=names,
        demo=DEMO,
        home=home,
        current=current and current.path,
    )


def report(workspace: Workspace) -> None:
    html.show("import_report.html", report=workspace.report)
    can_train = not all(why_untrainable(kind, workspace.report) for kind in KINDS)
    if can_train and not workspace.model_names() and not session.is_visitor():
        st.button("Next: train the models", type="primary", on_click=go_to, args=[MODELS])


def rules(workspace: Workspace) -> None:
    in_use, actions = st.container(), st.container()
    with actions, refusals_shown():
        if workspace.store.read_only:
            html.notice(READ_ONLY)
        else:
            _change_rules(workspace)
    with in_use:
        html.show("rules.html", rules=workspace.rules)


def _change_rules(workspace: Workspace) -> None:
    upload = st.file_uploader("Your site's rules", type=["csv", "gz"], key=form_key("rules"))
    with st.container(horizontal=True):
        use = st.button("Use these rules", type="primary", disabled=not upload)
        reset = st.button("Go back to the built-in rules")
    if use and upload:
        with st.spinner("Reading the rules"), on_disk(upload) as path:
            workspace.use_rules(path)
    elif reset:
        workspace.use_rules(None)


@contextmanager
def on_disk(upload: data_jobs.Upload) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        yield data_jobs.save([upload], Path(folder))


def form_key(name: str) -> str:
    """For a widget that is emptied after an import, so that nothing said of one source applies to the next."""
    return f"form {name} {st.session_state.get('form_round', 0)}"


def empty_forms() -> None:
    st.session_state.form_round = st.session_state.get("form_round", 0) + 1
    # Streamlit would hold the uploads in memory until the tab is closed.
    if context := get_script_run_ctx():
        context.uploaded_file_mgr.remove_session_files(context.session_id)


def aftermath(job: Job, status: Status | None, *, if_cancelled: str) -> None:
    """Follows `jobs.watch`. Every browser sees how a job ended badly, until one dismisses it."""
    if status and status.state == "cancelled":
        html.notice(if_cancelled)
    if status and status.state in ("cancelled", "failed", "died"):
        st.button("Dismiss", key=f"dismiss {job.folder.name}", on_click=job.forget)
