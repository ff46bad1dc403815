import csv
import io
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from benchmarks.browser import WARDLENS, server, settle
from benchmarks.embeddings import draw_lasso
from wardlens import Workspace
from wardlens.embeddings.atlas import PCA, Atlas
from wardlens.embeddings.spaces import SPACES


@pytest.fixture(scope="module")
def atlas(trained, tmp_path_factory):
    copy = shutil.copytree(trained.path, tmp_path_factory.mktemp("map") / "workspace")
    found = Atlas(Workspace(copy), "metadrug")
    found.survey()
    return found


@pytest.fixture(scope="module")
def url(browser, atlas):
    with server([*WARDLENS, "serve", atlas.workspace.path, "--port"]) as address:
        yield f"{address}/embeddings"


@pytest.fixture
def pixels(page, url, atlas):
    """Opens the screen, and returns where each patient is in the window."""
    page.goto(url)
    page.locator(".wl-scatter-plot [data-role=peer]").first.wait_for()
    settle(page)
    box = page.locator(".wl-scatter-plot").bounding_box()
    xy = atlas.stored_map(SPACES["patient"], PCA).xy.astype(float)
    size = np.array([box["width"], box["height"]])
    scale = ((size - 44) / np.ptp(xy, axis=0)).min()
    return [box["x"], box["y"]] + size / 2 + (xy - (xy.min(0) + xy.max(0)) / 2) * scale * [1, -1]


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name).click()
    return download.value.path().read_bytes()


def test_the_keyboard_passes_through_the_map_and_selects_from_its_legend(page, pixels):
    page.get_by_role("button", name="Lasso").press("Tab")
    expect(page.get_by_role("button", name="Pan")).to_be_focused()
    entry = page.locator(".wl-scatter-legend [data-event*=colour]").first
    entry.press("Enter")
    expect(page.get_by_role("heading", name="Selection A")).to_be_visible()
    settle(page)
    expect(entry).to_be_focused()


def test_lassos_select_compare_and_export_the_patients_inside(page, pixels, atlas):
    across = np.sort(pixels[:, 0])
    widest_gap = 30 + np.diff(across)[30:90].argmax()
    cut = across[widest_gap : widest_gap + 2].mean()
    (left, top), (right, bottom) = pixels.min(0) - 10, pixels.max(0) + 10
    expected = [id_ for id_, x in zip(atlas.cohort.patient_ids, pixels[:, 0], strict=True) if x < cut]

    draw_lasso(page, left, top, cut, bottom)
    expect(page.get_by_role("heading", name=f"Selection A: {len(expected)} patients")).to_be_visible()
    expect(page.locator(".wl-map-side")).to_contain_text("VecoCare, average precision")
    settle(page)
    page.get_by_role("button", name="Compare…").click()
    expect(page.get_by_text("Now select B")).to_be_visible()
    draw_lasso(page, right, top, cut, bottom)
    expect(page.get_by_role("heading", name=f"Selection B: {120 - len(expected)} patients")).to_be_visible()
    settle(page)

    rows = csv.DictReader(io.StringIO(downloaded(page, "Selection A as CSV").decode("utf-8-sig")))
    assert [row["patient_id"] for row in rows] == expected
    table = pq.read_table(io.BytesIO(downloaded(page, "as Parquet")))
    np.testing.assert_array_equal(table["pca_x"], atlas.stored_map(SPACES["patient"], PCA).xy[:, 0])
    figure = ElementTree.fromstring(downloaded(page, "SVG"))
    assert sum(part.get("d", "").count("h.01") for part in figure.iter()) == 120
    assert "(synthetic)" in "".join(figure.itertext())
    assert downloaded(page, "PNG").startswith(b"\x89PNG")


def test_hover_names_a_patient_and_a_click_opens_them(page, pixels, atlas):
    page.get_by_role("button", name="Names").click()
    loneliest = np.sort(np.linalg.norm(pixels[:, None] - pixels, axis=-1))[:, 1].argmax()
    patient_id = atlas.cohort.patient_ids[loneliest]
    page.mouse.move(*pixels[loneliest], steps=3)
    expect(page.locator(".wl-scatter-card")).to_contain_text(patient_id)
    page.mouse.click(*pixels[loneliest])
    expect(page).to_have_url(re.compile(f"patient={patient_id}"))
    expect(page.locator(".wl-banner")).to_contain_text(patient_id)
    settle(page)
    star = page.locator(".wl-scatter-plot [data-role=current]").bounding_box()
    centre = [star["x"] + star["width"] / 2, star["y"] + star["height"] / 2]
    np.testing.assert_allclose(centre, pixels[loneliest], atol=3)


def test_the_map_and_its_legend_fit_a_laptop(page, pixels):
    page.set_viewport_size({"width": 1366, "height": 768})
    expect(page.locator(".wl-scatter-legend")).to_be_in_viewport(ratio=0.8)


def test_a_missing_map_is_computed_in_a_job_and_then_shown(page, pixels):
    page.get_by_role("radio", name="t-SNE").click()
    page.get_by_role("button", name="Compute t-SNE").click()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    expect(page.locator(".wl-scatter-bar")).to_contain_text("MetaDrug: patients, t-SNE")
