"""The dashboard in Chromium, beside bare Streamlit pages.

    python -m benchmarks.screens [WORKSPACE] [--only launch|switching|crowd|long]

Wardlens and the bare page take turns, so that other work on the machine slows both alike.
"""

import argparse
import json
import sys
import tempfile
import time
import tomllib
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from urllib.parse import quote

import pandas as pd
from playwright.sync_api import Browser, Page

from benchmarks.browser import WARDLENS, chromium, server, settle
from benchmarks.scale import BRIEF, LONG_RECORD, SEED
from ehrcohort.simulator import simulate
from wardlens import Workspace
from wardlens.ranking import medication_lists
from wardlens.wording import percent

LAUNCHES = 3
SWITCHES = 9
ROUNDS = 2
# Lets one page finish painting before the other is timed.
REST_SECONDS = 0.1
LONG_PATIENTS = 5
ROUTES = {"Patients": "", "Medications": "medications", "Diagnoses": "diagnoses", "What if": "what_if"}
BROWSERS = 10
STREAMLIT = [sys.executable, "-m", "streamlit", "run"]
BARE_FLAGS = ["--server.address=127.0.0.1", "--browser.gatherUsageStats=false", "--server.port"]
BARE_LAUNCH = "import streamlit as st\nimport torch\nst.header('History')"
# Draws HTML that it has been handed, and as many widgets as the screen has. It reads and computes nothing.
BARE_SCREEN = """
import json, pathlib, streamlit as st
screen = st.cache_resource(lambda: json.loads(pathlib.Path(__file__).with_suffix(".json").read_text()))()
st.html(screen["styles"])
for block in screen["blocks"][st.query_params["patient"]]:
    st.html(block)
for number in range(screen["widgets"]):
    st.selectbox(f"Widget {number}", range(5))
st.caption("Research software, not a medical device.")
"""
# Seconds from `action` until the run has ended, `shown` holds, and a frame has been drawn.
TIMED = """async (given) => {{
    const start = performance.now();
    {action};
    const isDrawn = () => {shown}
        && document.querySelector('[data-test-script-state="notRunning"]')
        && !document.querySelector('[data-stale="true"], .wl-panel:empty');
    do await new Promise(requestAnimationFrame); while (!isDrawn());
    await new Promise(requestAnimationFrame);
    return (performance.now() - start) / 1000;
}}"""
# What a click on a patient does: the app runs again on another address, without the page being loaded again.
SWITCH = TIMED.format(
    action="history.pushState({}, '', given[0]); dispatchEvent(new PopStateEvent('popstate'))",
    shown="document.querySelector('.wl-banner')?.textContent.includes(given[1])",
)
EDIT = TIMED.format(
    action="document.querySelector('.wl-chip').click()",
    shown="document.body.textContent.includes(`After ${given} change`)",
)
SWITCH_AT = f"""([when, task]) => {{
    window.timed = new Promise(go => setTimeout(go, when - Date.now())).then(() => ({SWITCH})(task));
}}"""
STYLES = (
    "[...document.querySelectorAll('style')].find(style => style.textContent.includes('.wl-bar')).outerHTML"
)
BLOCKS = "[...document.querySelectorAll('.wl')].map(block => block.outerHTML)"
WIDGETS = (
    "[data-testid=stSelectbox], [data-testid=stSlider], [data-testid=stTextInput], [data-testid=stButton]"
)


def launch(browser: Browser, workspace: Workspace, folder: Path) -> None:
    def first_screen(command: Sequence[object]) -> float:
        with browser.new_page() as page:
            start = time.perf_counter()
            with server(command) as url:
                page.goto(url)
                page.get_by_role("heading", name="History").wait_for(timeout=120_000)
                return time.perf_counter() - start

    commands = _serve(workspace), _bare(BARE_LAUNCH, folder)
    turns = [[first_screen(command) for command in commands] for _ in range(LAUNCHES)]
    ours, floor = map(min, zip(*turns, strict=True))
    print(f"Launch to first screen: {_beside(ours, 'a bare page that imports torch', floor)} (goal 1)")


def switching(browser: Browser, workspace: Workspace, folder: Path) -> None:
    ids = _test_patients(workspace)[: SWITCHES + 1]
    with server(_serve(workspace)) as url:
        for screen in ("Patients", "Medications", "Diagnoses"):
            print(f"Switching patient on {screen}: {_switches(browser, url, screen, ids, folder)} (goal 1.5)")


def crowd(browser: Browser, workspace: Workspace, folder: Path) -> None:
    """Each browser asks for another patient at the same moment, and must be shown that patient's answer."""
    first, *ids = _test_patients(workspace)[: BROWSERS + 1]
    with server(_serve(workspace)) as url:
        pages = {patient_id: _opened(browser, f"{url}/medications?", first) for patient_id in ids}
        moment = time.time() * 1000 + 2000
        for patient_id, page in pages.items():
            page.evaluate(SWITCH_AT, [moment, [f"?patient={quote(patient_id)}", patient_id]])
        seconds = [page.evaluate("window.timed") for page in pages.values()]
        for patient_id, page in pages.items():
            shown = page.locator(".st-key-suggestions .wl > .wl-chance .number b").all_inner_texts()
            leading = medication_lists(workspace.recommend(patient_id)).leading
            if shown != (expected := [percent(suggestion.probability) for suggestion in leading]):
                raise AssertionError(f"A browser showed {shown} for a patient whose answer is {expected}.")
            page.close()
    print(
        f"{len(pages)} browsers at once, each shown its own answer: "
        f"slowest {max(seconds):.2f} s, median {median(seconds):.2f} s"
    )


def long(browser: Browser, _: Workspace, folder: Path) -> None:
    """Patients with 500 visits each, in a cohort of their own."""
    workspace, ids = with_long_records(folder)
    with server(_serve(workspace)) as url:
        for screen in ROUTES:
            print(
                f"{LONG_RECORD} visits, switching on {screen}: {_switches(browser, url, screen, ids, folder)}"
            )
        with _opened(browser, f"{url}/what_if?", ids[0]) as page:
            seconds = median(page.evaluate(EDIT, count) for count in (1, 2, 3))
        print(f"{LONG_RECORD} visits, an edit on What if: {seconds:.2f} s")


def with_long_records(folder: Path) -> tuple[Workspace, list[str]]:
    """A briefly trained cohort, whose last visits are handed to a few patients, a fortnight apart."""
    tables, ids = folder / "tables", [f"long-{number}" for number in range(LONG_PATIENTS)]
    simulate(tables, patients=300 * LONG_PATIENTS, seed=SEED)
    visits = pd.read_csv(tables / "visits.csv", dtype=str)
    dates = pd.date_range("2005-01-01", periods=LONG_RECORD, freq="14D")
    taken = pd.DataFrame(
        [(id_, f"{date:%F}", str(date.year - 1945), "F", None) for id_ in ids for date in dates],
        index=visits.index[-LONG_PATIENTS * LONG_RECORD :],
        columns=["patient_id", "date", "age", "sex", "died"],
    )
    visits.loc[taken.index, taken.columns] = taken
    visits.to_csv(tables / "visits.csv", index=False)
    workspace = Workspace.import_records(tables, folder / "workspace")
    workspace.train(config=tomllib.loads(BRIEF))
    return workspace, ids


def _switches(browser: Browser, url: str, screen: str, ids: Sequence[str], folder: Path) -> str:
    """The median time to switch patient, beside a bare page that draws what the screen drew."""
    ours, blocks = f"{url}/{ROUTES[screen]}?", {}
    with _opened(browser, ours, ids[-1]) as page:
        for patient_id in ids:
            _switch(page, ours, patient_id)
            blocks[patient_id] = page.evaluate(BLOCKS)
        drawn = {"styles": page.evaluate(STYLES), "blocks": blocks, "widgets": page.locator(WIDGETS).count()}
    (folder / "bare.json").write_text(json.dumps(drawn))
    with server(_bare(BARE_SCREEN, folder)) as bare_url:
        sides = {address: _opened(browser, address, ids[-1]) for address in (ours, f"{bare_url}/?")}
        turns = [[_switch(page, address, id_) for address, page in sides.items()] for id_ in [*ids] * ROUNDS]
        for page in sides.values():
            page.close()
    seconds, floor = map(median, zip(*turns, strict=True))
    return _beside(seconds, "a bare page with the same elements", floor)


def _opened(browser: Browser, address: str, patient_id: str) -> Page:
    page = browser.new_page(viewport={"width": 1366, "height": 900})
    page.goto(f"{address}patient={quote(patient_id)}")
    settle(page)
    return page


def _switch(page: Page, address: str, patient_id: str) -> float:
    seconds = page.evaluate(SWITCH, [f"{address}patient={quote(patient_id)}", patient_id])
    settle(page)
    time.sleep(REST_SECONDS)
    return seconds


def _test_patients(workspace: Workspace) -> list[str]:
    patients = workspace.cohort.patients(workspace.cohort.ids("test")[:200])
    return [patient.patient_id for patient in patients if len(patient.visits) > 1]


def _serve(workspace: Workspace) -> list[object]:
    return [*WARDLENS, "serve", workspace.path, "--port"]


def _bare(script: str, folder: Path) -> list[object]:
    (folder / "bare.py").write_text(script)
    return [*STREAMLIT, folder / "bare.py", *BARE_FLAGS]


def _beside(ours: float, reference: str, floor: float) -> str:
    return f"{ours:.2f} s; {reference} {floor:.2f} s; {ours / floor:.2f} times"


def main() -> None:
    parts = {part.__name__: part for part in (launch, switching, crowd, long)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspace", nargs="?", default="demo")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        for name in [options.only] if options.only else parts:
            parts[name](browser, Workspace(options.workspace), Path(folder))


if __name__ == "__main__":
    main()
