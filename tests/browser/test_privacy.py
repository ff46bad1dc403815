"""Nothing leaves the app's own origin, and record text is never anything but text."""

import csv
import shutil
import sys
from urllib.parse import quote
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from benchmarks.browser import WARDLENS, server, settle
from wardlens import Workspace
from wardlens.access import REFUSAL, SERVED
from wardlens.locations import APP
from wardlens.summary import summary_page
from wardlens.ui.shell import SCREENS

# Both images would be fetched from the app itself, so even a failure contacts no one.
MARKUP = "=1+1 <img src=/leak> ![x](/leak) <u id=leak>x</u> **bold**"
DRAWN_MARKUP = "#leak, img[src*=leak], strong:text-is('bold')"
# The command line, with a fault whose message quotes the record.
FAULTY = """
from ehrcohort.cohort import Cohort
from wardlens.cli import main
def fail(cohort, patient_id):
    raise LookupError(patient_id)
Cohort.patient = fail
main()
"""


@pytest.fixture(scope="module")
def marked(small_tables, quick_config, tmp_path_factory):
    """A trained workspace with markup in every id, site, note and unmapped drug name."""
    folder = tmp_path_factory.mktemp("marked")
    tables = shutil.copytree(small_tables, folder / "tables")
    for path in tables.glob("*.csv"):
        with path.open(newline="") as file:
            rows = list(csv.DictReader(file))
        for number, row in enumerate(rows):
            for column in row.keys() & {
                "patient_id",
                "visit_id",
                "site",
                "visit_type",
                "text",
                "category",
                "dose",
            }:
                row[column] = f"{MARKUP} {row[column]}"
            if "drug" in row and number % 10 == 0:
                row["drug"] = MARKUP
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    (tables / "about.json").write_text(f'{{"name": "{MARKUP}", "synthetic": false}}')
    workspace = Workspace.import_records(tables, folder / "workspace")
    workspace.train(config=quick_config)
    workspace.evaluate()
    return workspace


@pytest.fixture(scope="module")
def marked_url(browser, marked):
    log, env = marked.path.with_name("server.log"), {"WARDLENS_HOME": str(marked.path.with_name("home"))}
    with server([*WARDLENS, "serve", marked.path, "--port"], log=log, env=env) as url:
        yield url


def visit_every_screen(page, url, query=""):
    """Returns every address that the browser asked for or was stopped from asking for."""
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("websocket", lambda socket: requests.append(socket.url.replace("ws:", "http:")))
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and requests.append(message.text)
    )
    for screen in SCREENS:
        page.goto(f"{url}/{'' if screen == 'patients' else screen}?{query}")
        settle(page)
        for fold in page.locator("[data-testid=stExpander] summary:visible").element_handles():
            fold.evaluate("summary => summary.click()")
            page.wait_for_timeout(300)
            settle(page)
        expect(page.locator(".wl-banner")).to_be_visible()
        expect(page.get_by_text("Something went wrong")).to_have_count(0)
        expect(page.locator(DRAWN_MARKUP)).to_have_count(0)
    return requests


def test_no_request_leaves_the_apps_origin(page, demo_url):
    requests = visit_every_screen(page, demo_url)
    assert len(requests) > len(SCREENS)
    assert [url for url in requests if not url.removeprefix("blob:").startswith((demo_url, "data:"))] == []


def test_markup_in_records_stays_text_and_out_of_the_log(page, marked, marked_url):
    patient = max(marked.cohort.patients(), key=lambda patient: len(patient.visits))
    requests = visit_every_screen(page, marked_url, f"patient={quote(patient.patient_id)}")
    expect(page.locator(".wl-banner")).to_contain_text(patient.patient_id)
    page.goto(f"{marked_url}/?patient={quote(MARKUP)}")
    expect(page.get_by_text(f"Patient {MARKUP} was not found")).to_be_visible()
    assert f"{marked_url}/leak" not in requests
    assert "leak" not in marked.path.with_name("server.log").read_text()


def test_markup_stays_text_on_the_map_and_in_its_figure(page, marked_url):
    page.goto(f"{marked_url}/embeddings")
    star = page.locator(".wl-scatter-plot [data-role=current]")
    star.wait_for()
    settle(page)
    star.hover(force=True)
    expect(page.locator(".wl-scatter-card")).to_contain_text(MARKUP)
    with page.expect_download() as download:
        page.get_by_role("button", name="SVG").click()
    assert MARKUP in "".join(ElementTree.parse(download.value.path()).getroot().itertext())
    expect(page.locator(DRAWN_MARKUP)).to_have_count(0)


def test_markup_in_a_files_name_stays_text(page, marked_url, tmp_path):
    name = f"{MARKUP.replace('/', '')}.csv"
    (tmp_path / name).write_text("not records")
    page.goto(f"{marked_url}/data")
    settle(page)
    page.get_by_role("tab", name="Add records").click()
    page.get_by_role("radio", name="On this machine").click()
    page.get_by_role("textbox", name="Folder or file").fill(str(tmp_path))
    page.keyboard.press("Enter")
    page.get_by_role("button", name=name).click()
    expect(page.get_by_role("textbox", name="Folder or file")).to_have_value(str(tmp_path / name))
    settle(page)
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text(f"No records were recognised in {name}")
    expect(page.locator(DRAWN_MARKUP)).to_have_count(0)


def test_an_unexpected_error_quotes_no_record_on_screen_or_in_the_log(page, tmp_path):
    log = tmp_path / "server.log"
    with server([sys.executable, "-c", FAULTY, "serve", "--port"], log=log) as url:
        page.goto(f"{url}/?patient=S0001")
        expect(page.get_by_text("Something went wrong")).to_be_visible()
        assert "S0001" not in page.inner_text("body")
    assert "LookupError" in log.read_text()
    assert "S0001" not in log.read_text()


def test_real_records_are_refused_to_visitors_under_streamlit_run_too(page, marked, tmp_path):
    command = [sys.executable, "-m", "streamlit", "run", APP / "app.py", "--server.port"]
    with server(command, env={SERVED: str(marked.path)}, cwd=tmp_path) as url:
        assert page.request.get(url).status == 200
        refused = page.request.get(url, headers={"x-forwarded-for": "127.0.0.1"})
        assert (refused.status, refused.text()) == (403, REFUSAL)


def test_markup_stays_text_in_what_is_taken_away(marked, tmp_path):
    assert "<img" not in summary_page(marked, marked.patient(marked.cohort.patient_ids[0]), name="default")
    marked.score("metadrug", tmp_path / "scores.csv")
    with (tmp_path / "scores.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["patient_id"][:2] for row in csv.DictReader(file)} == {"'="}
