"""A clinician's walk through the patient screens, on the demo and on real records."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from benchmarks.browser import WARDLENS, server, settle
from metadrug.result import Choices
from wardlens import Workspace
from wardlens.ranking import diagnosis_lists, medication_lists
from wardlens.wording import percent


@pytest.fixture(scope="module")
def demo():
    return Workspace("demo")


@pytest.fixture(scope="module")
def patient(demo):
    return next(
        p for p in demo.cohort.patients(demo.cohort.ids("test")) if len(p.visits) == 4 and p.visits[-1].notes
    )


def address(page):
    return {name: value for name, [value] in parse_qs(urlsplit(page.url).query).items()}


def go(page, screen):
    page.get_by_role("link", name=screen).click()


def expect_leading(page, answer):
    leading = medication_lists(answer).leading
    shown = page.locator(".st-key-suggestions .wl > .wl-chance .number b")
    expect(shown).to_have_text([percent(suggestion.probability) for suggestion in leading])


def test_the_address_holds_the_patient_and_visit_across_screens(page, demo_url, demo, patient):
    page.goto(demo_url)
    page.get_by_label("Find a patient").fill(patient.patient_id)
    page.keyboard.press("Enter")
    expect(page.locator(".wl-choice")).to_have_count(1)
    page.locator(".wl-choice").click()
    expect(page.locator(".wl-banner")).to_contain_text(f"Patient {patient.patient_id}")
    expect(page.locator(".wl-banner")).to_contain_text("Synthetic")
    page.get_by_title("Visit 2 of 4").click()
    expect(page.locator(".wl-banner")).to_contain_text("2 later visits hidden")
    now = page.get_by_label("The visit that is now")
    now.select_option(index=0)
    expect(page.locator(".wl-banner")).to_contain_text("3 later visits hidden")
    page.go_back()
    expect(now).to_have_value(patient.visits[1].visit_id)

    go(page, "Medications")

    expect_leading(page, demo.recommend(patient.patient_id, visit_id=patient.visits[1].visit_id))
    assert address(page) == {"patient": patient.patient_id, "visit": patient.visits[1].visit_id}


@pytest.mark.parametrize("query", ["patient=nobody", "patient=S0001&visit=never", "visit=never"])
def test_an_unknown_address_shows_no_one_else(page, demo_url, query):
    page.goto(f"{demo_url}/medications?{query}")
    expect(page.get_by_text("not found")).to_be_visible()
    settle(page)
    expect(page.locator(".wl-banner, .wl-chance")).to_have_count(0)


def test_stepping_and_switching_show_the_models_own_numbers(page, demo_url, demo, patient):
    answer = demo.recommend(patient.patient_id)
    first = medication_lists(answer).leading[0]
    page.goto(f"{demo_url}/medications?patient={patient.patient_id}")
    chance = page.locator(".wl-mover > summary > b").first
    for step, expected in (("Population model", first.unadapted), ("Own visits", first.after_own_visits)):
        page.get_by_role("radio", name=step).check()
        expect(chance).to_have_text(percent(expected), use_inner_text=True)
    page.get_by_role("button", name="Play").click()
    expect(page.get_by_role("radio", name="Peer visits")).to_be_checked()

    newest = answer.support_visits[-1]
    page.locator(".st-key-own_visits input").first.click()
    choices = Choices(switched={newest.visit_id: not newest.kept})
    expect(page.get_by_text("follow your changes")).to_be_visible()
    expect_leading(page, demo.recommend(patient.patient_id, choices=choices))

    page.get_by_role("slider", name="Number of peer visits").press("Home")
    expect(page.get_by_text("No peer visit is in use:")).to_be_visible()
    page.get_by_role("button", name="Reset").click()
    expect_leading(page, answer)
    page.get_by_role("slider", name="Drop visits").press("Home")
    expect_leading(page, demo.recommend(patient.patient_id, choices=Choices(threshold=0)))
    expect(page.locator(".wl-support.dropped")).to_have_count(len(answer.support_visits))
    page.get_by_label("Uncertainty estimator").select_option("dropout")
    other = demo.recommend(patient.patient_id, choices=Choices(estimator="dropout"))
    expect(page.locator(".wl-support").first).to_contain_text(f"{other.support_visits[-1].uncertainty:.3f}")
    page.get_by_role("button", name="Reset").click()
    expect_leading(page, answer)

    page.locator(".st-key-peer_visits .wl-link").first.click()
    expect(page.get_by_role("heading", name="History")).to_be_visible()
    assert address(page) == {
        "patient": answer.peer_visits[0].patient_id,
        "visit": answer.peer_visits[0].visit_id,
    }
    page.go_back()
    expect(page.locator(".wl-banner")).to_contain_text(f"Patient {patient.patient_id}")
    expect_leading(page, answer)


def test_no_change_to_the_adaptation_is_lost(page, demo_url, demo, patient):
    answer = demo.recommend(patient.patient_id, choices=Choices(threshold=0, peers=15))
    page.goto(f"{demo_url}/medications?patient={patient.patient_id}")
    newest = page.locator(".st-key-own_visits .wl-support").filter(has_text="Kept").first.locator("input")
    visit_id = newest.get_attribute("data-focus")
    newest.click()
    expect(page.get_by_text("Switched off by you")).to_be_visible()

    page.get_by_role("slider", name="Drop visits").press("Home")
    page.keyboard.press("Tab")
    for _ in range(15 - demo.metadrug().settings.peers):
        page.keyboard.press("ArrowRight")
        page.wait_for_timeout(300)
    expect(page.get_by_text("learns from 15 similar visits")).to_be_visible()
    expect_leading(page, answer)
    page.locator(f"[data-focus='{visit_id}']").click()

    expect(page.get_by_text("Switched on by you")).to_be_visible()


def test_diagnoses_show_the_original_note_and_each_kind_of_evidence(page, demo_url, demo, patient):
    answer = demo.predict(patient.patient_id)
    page.goto(f"{demo_url}/diagnoses?patient={patient.patient_id}")
    assert page.locator(".wl-attention .wl-note").text_content() == patient.visits[-1].note

    recurring = diagnosis_lists(answer).recurring[0]
    page.get_by_role("button", name=recurring.name, exact=True).click()
    expect(
        page.get_by_text(f"{recurring.name}, {percent(recurring.probability)}: what it rests on")
    ).to_be_visible()
    peer = page.locator(".wl-choice", has_text=answer.dissimilar[0].patient_id)
    peer.press("Enter")
    expect(page.get_by_text(f"The note of {answer.dissimilar[0].patient_id}")).to_be_visible()
    expect(peer).to_be_focused()
    page.get_by_text("The transport plan").click()
    expect(page.locator(".wl-transport .wl-choice")).to_have_count(4)
    page.get_by_text("training curves").click()
    expect(page.get_by_text("Adaptive loss weights")).to_be_visible()


def test_an_edit_stays_with_one_patient_in_one_browser(page, demo_url, patient):
    url = f"{demo_url}/what_if?patient={patient.patient_id}"
    page.goto(url)
    page.get_by_placeholder("Search by name or code").fill("hypothyroidism")
    page.keyboard.press("Enter")
    page.locator(".wl-found").first.click()
    page.locator(".wl-chip").first.click()
    expect(page.get_by_text("Own visits learned from")).to_be_visible()

    other = page.context.new_page()
    other.goto(url)
    expect(other.get_by_text("What if the record were different?")).to_be_visible()
    go(page, "Patients")
    page.get_by_role("button", name="A first visit").click()
    expect(page.locator(".wl-banner")).not_to_contain_text(patient.patient_id)
    go(page, "What if")
    expect(page.get_by_text("What if the record were different?")).to_be_visible()


def test_the_summary_prints_on_one_page(page, demo_url, patient, tmp_path):
    page.goto(f"{demo_url}/medications?patient={patient.patient_id}")
    page.get_by_label("Allergies to check").fill("heparin, moon dust")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Allergies not recognised, so not checked: moon dust")).to_be_visible()
    settle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="One-page summary").click()
    download.value.save_as(tmp_path / "summary.html")
    page.goto((tmp_path / "summary.html").as_uri())
    expect(page.locator("body")).to_contain_text("heparin; moon dust")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 1


def test_the_mimic_demo_goes_from_import_to_every_patient_screen(page, shared_data, quick_config, tmp_path):
    workspace = Workspace.import_records(shared_data / "mimic-iv-demo-2.2", tmp_path / "mimic")
    workspace.train(config=quick_config)
    patient = next(p for p in workspace.cohort.patients() if any(v.visit_id == "22130791" for v in p.visits))
    with server([*WARDLENS, "serve", workspace.path, "--port"]) as url:
        page.goto(f"{url}/?patient={patient.patient_id}&visit=22130791")
        expect(page.get_by_role("heading", name="History")).to_be_visible()
        expect(page.locator(".wl-banner")).not_to_contain_text("Synthetic")
        go(page, "Medications")
        expect_leading(page, workspace.recommend(patient.patient_id, visit_id="22130791"))
        expect(page.locator(".st-key-alerts")).to_contain_text("potassium")
        go(page, "Diagnoses")
        expect(page.get_by_role("heading", name="Dissimilar patients")).to_be_visible()
        expect(page.get_by_text("what it rests on").last).to_be_visible()
        expect(page.locator(".wl-attention .wl-notice")).to_contain_text("note")
