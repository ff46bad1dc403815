import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.stats import false_discovery_control, fisher_exact
from typer.testing import CliRunner

import wardlens.workspace
from ehrcohort.errors import WardlensError
from ehrcohort.tasks import medication_cases
from wardlens import Workspace
from wardlens.cli import app
from wardlens.embeddings import Atlas, MapSettings, colours
from wardlens.embeddings.atlas import PCA
from wardlens.embeddings.cold_start import compute_cold_start, stored_cold_start
from wardlens.embeddings.regions import named_regions
from wardlens.embeddings.selections import differences, performance, table_of
from wardlens.embeddings.spaces import SPACES
from wardlens.embeddings.traits import Trait
from wardlens.store import PARTS

PATIENTS = SPACES["patient"]


def copy_of(atlas, folder):
    return Atlas(Workspace(shutil.copytree(atlas.workspace.path, folder / "copy")), atlas.kind)


def test_each_point_is_the_models_own_vector_for_that_patient_or_visit(surveyed):
    atlas = surveyed["metadrug"]
    model, vectors = atlas.workspace.metadrug(), atlas.vectors()
    patient = next(patient for patient in atlas.cohort.patients() if len(patient.visits) > 2)
    earlier = patient.first(2)
    point = atlas.points(PATIENTS).find(patient.patient_id, earlier.visits[-1].visit_id)
    np.testing.assert_allclose(
        vectors["head-after"][point], model.embed([patient])["head after"][0], atol=1e-4
    )
    point = atlas.points(SPACES["visit"]).find(patient.patient_id, earlier.visits[-1].visit_id)
    np.testing.assert_allclose(vectors["visit"][point], model.embed([earlier])["visit"][0], atol=1e-4)


def test_a_patients_score_is_that_of_their_answer_with_unnameable_drugs_counted_as_missed(surveyed):
    atlas = surveyed["metadrug"]
    model, cases = atlas.workspace.metadrug(), medication_cases(atlas.cohort.patients())
    with_unnameable = [case for case in cases if case.truth - set(model.labels)]
    assert with_unnameable
    for case in with_unnameable + cases[:4]:
        chosen = {drug.code for drug in model.recommend(case.history).suggested}
        expected = len(chosen & case.truth) / len(chosen | case.truth)
        assert atlas.scores[atlas.cohort.row(case.history.patient_id)] == pytest.approx(expected)


@pytest.mark.parametrize("space", SPACES.values(), ids=list(SPACES))
def test_every_space_has_a_map_a_table_and_all_its_colourings(surveyed, space):
    atlas = surveyed[space.kind]
    points = atlas.points(space)
    assert atlas.stored_map(space, PCA).xy.shape == (len(points), 2)
    assert table_of(points, surveyed).num_rows == len(points) > 0
    for by in colours.colour_choices(space):
        found = colours.colouring(atlas, points, by)
        assert len(found.classes) == len(points)
        assert 0 <= found.classes.max() < len(found.names) == len(set(found.names))


def test_training_patients_errors_are_kept_apart(surveyed):
    atlas = surveyed["metadrug"]
    points = atlas.points(PATIENTS)
    is_training = np.array(points.of_patients("split").to_pylist()) == "train"
    for by, hidden in ((colours.HELD_OUT_ERROR, is_training), (colours.TRAINING_ERROR, ~is_training)):
        classes = colours.colouring(atlas, points, by).classes
        assert np.array_equal(classes == colours.REST, hidden | np.isnan(atlas.scores))
    means = performance(atlas, points, is_training)
    assert means["train"].value == pytest.approx(np.nanmean(atlas.scores[is_training]))
    assert means["test"].patients == means["validation"].patients == 0


def test_a_patient_with_many_selected_visits_counts_once(surveyed):
    atlas = surveyed["metadrug"]
    visits, patients = atlas.points(SPACES["visit"]), atlas.points(PATIENTS)
    assert performance(atlas, visits, visits.rows >= 0) == performance(atlas, patients, patients.rows >= 0)


def test_differences_agree_with_the_records_and_with_fishers_test(surveyed):
    points = surveyed["metadrug"].points(PATIENTS)
    records = list(points.cohort.patients())
    chosen = np.array([any("A10A" in visit.medications for visit in patient.visits) for patient in records])
    found = differences(points, chosen, ~chosen, smallest_gap=0)
    assert (found[0].trait.code, found[0].share, found[0].other_share) == ("A10A", 1, 0)
    held = points.traits.toarray()
    tables = {
        trait: [[has[side].sum(), (~has[side]).sum()] for side in (chosen, ~chosen)]
        for trait, has in zip(points.catalogue.traits, held.T, strict=True)
        if has.any()
    }
    tails = [
        min(fisher_exact(table, side).pvalue for side in ("less", "greater")) for table in tables.values()
    ]
    expected = zip(tables, false_discovery_control(np.minimum(1, 2 * np.array(tails))), strict=True)
    assert {each.trait: each.q for each in found} == pytest.approx({t: q for t, q in expected if q <= 0.05})
    assert differences(points, chosen, chosen) == []


def test_a_region_is_named_by_what_sets_it_apart(surveyed):
    points = surveyed["metadrug"].points(PATIENTS)
    is_female = np.array(points.of_visits("sex").to_pylist()) == "F"
    regions = named_regions(points, np.c_[is_female, is_female].astype(float))
    names = {bool(is_female[region.members].all()): region.traits[-1] for region in regions}
    assert names == {True: Trait("context", "", "Female"), False: Trait("context", "", "Male")}


def test_maps_go_with_their_model(surveyed, tmp_path, quick_config):
    old = copy_of(surveyed["metadrug"], tmp_path)
    old.workspace.train("metadrug", config=quick_config, seed=5, device="cpu")
    keys = old.workspace.store.parts()
    assert not [key for key in keys if key.startswith("embeddings/metadrug")]
    assert Atlas(old.workspace, "vecocare").is_surveyed
    with pytest.raises(WardlensError, match="changed meanwhile"):
        old.survey()


def test_a_damaged_map_is_made_again(surveyed, tmp_path):
    atlas = copy_of(surveyed["metadrug"], tmp_path)
    part = atlas.workspace.store.parts()["embeddings/metadrug/default/patient/pca"]
    next((atlas.workspace.path / PARTS / part.folder).iterdir()).write_bytes(b"cut")
    assert atlas.stored_map(PATIENTS, PCA) is None
    atlas.compute([PCA], [PATIENTS])
    assert np.array_equal(
        atlas.stored_map(PATIENTS, PCA).xy, surveyed["metadrug"].stored_map(PATIENTS, PCA).xy
    )


def test_the_demos_further_maps_go_to_a_private_cache(surveyed, tmp_path, monkeypatch):
    demo = copy_of(surveyed["metadrug"], tmp_path).workspace.path
    monkeypatch.setattr(wardlens.workspace, "DEMO", demo)
    monkeypatch.setenv("WARDLENS_HOME", str(tmp_path / "home"))
    outlived = tmp_path / "home" / ".demo-maps" / "metadrug-default" / "an-older-model"
    outlived.mkdir(parents=True)
    before, settings = sorted(demo.rglob("*")), MapSettings("tsne", seed=3)
    Atlas(Workspace("demo"), "metadrug").compute([settings], [PATIENTS])
    assert Atlas(Workspace("demo"), "metadrug").stored_map(PATIENTS, settings)
    assert sorted(demo.rglob("*")) == before
    assert not outlived.exists()
    assert not [path for path in outlived.parent.rglob("*") if path.stat().st_mode & 0o077]


def test_the_cold_start_figure_keeps_no_second_model(surveyed):
    atlas = surveyed["metadrug"]
    compute_cold_start(atlas)
    figure = stored_cold_start(atlas)
    counts = [len({code for visit in p.visits for code in visit.codes}) for p in atlas.cohort.patients()]
    assert figure.is_cold.tolist() == [counts[row] <= figure.most_codes for row in figure.rows]
    assert 0.1 < figure.is_cold.mean() < 0.4
    assert not np.array_equal(figure.without.xy, figure.meta_trained.xy)
    assert figure.gain[1] <= figure.gain[0] <= figure.gain[2]
    assert atlas.workspace.model_names() == ["default"]


@pytest.mark.parametrize(("options", "key"), [([], "patient"), (["--model", "vecocare"], "fused")])
def test_export_writes_a_row_for_each_patient(surveyed, tmp_path, options, key):
    atlas, file = surveyed[SPACES[key].kind], tmp_path / "out.parquet"
    CliRunner().invoke(
        app, ["export", str(atlas.workspace.path), str(file), *options], catch_exceptions=False
    )
    table = pq.read_table(file)
    assert table.column_names[:7] == [
        "patient_id",
        "split",
        "embedding",
        "umap_x",
        "umap_y",
        "tsne_x",
        "tsne_y",
    ]
    assert table["patient_id"].to_pylist() == atlas.cohort.patient_ids
    np.testing.assert_array_equal(table["embedding"].to_pylist(), atlas.vectors()[key])
    np.testing.assert_array_equal(table["umap_y"], atlas.stored_map(SPACES[key], MapSettings()).xy[:, 1])
    assert file.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out.csv"], "ends in .parquet"),
        (["missing/out.parquet"], "does not exist"),
        (["out.parquet", "--space", "drugs"], "no space drugs"),
        (["out.parquet", "--space", "note", "--model", "metadrug"], "VecoCare's"),
        (["out.parquet", "--name", "other"], "not been trained"),
    ],
)
def test_export_says_what_is_wrong_before_any_work(trained, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(WardlensError, match=message):
        CliRunner().invoke(app, ["export", str(trained.path), *arguments], catch_exceptions=False)
    assert not list(tmp_path.iterdir())
