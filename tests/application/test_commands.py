import csv
import json
import shlex
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from wardlens.cli import main


@pytest.fixture
def wardlens(monkeypatch, capsys):
    """Runs a command, and returns what it printed or, if it failed, its message."""

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["wardlens", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr().out
        assert bool(ended.value.code) == fails, ended.value.code
        assert not (fails and printed)
        return ended.value.code if fails else json.loads(printed) if "--json" in arguments else printed

    return run


@pytest.fixture
def patient_id(trained):
    return next(p.patient_id for p in trained.cohort.patients() if len(p.visits) > 2 and p.visits[-1].notes)


def test_from_simulate_to_a_named_model(wardlens, tmp_path):
    tables, workspace, config = tmp_path / "tables", tmp_path / "workspace", tmp_path / "tiny.toml"
    config.write_text(
        "epochs = 1\nwidth = 16\n[metadrug]\ncutoff = 0.25\n[vecocare]\nalignment = false\nmasked_epochs = 1"
    )
    wardlens("simulate", tables, "--patients", 20)
    assert "20 patients" in wardlens("import", tables, workspace)
    assert "wardlens train" in wardlens("recommend", workspace, "S0001", fails=True)

    wardlens("train", workspace, "--preset", "paper", "--name", "tiny", "--config", config)

    assert wardlens("show", workspace, "--json")["models"] == ["tiny"]
    assert wardlens("recommend", workspace, "S0001", "--name", "tiny", "--json")["cutoff"] == 0.25
    assert "alignment" in wardlens("predict", workspace, "S0001", "--name", "tiny", "--json")["parts_off"]


def test_a_suggested_command_can_be_pasted_whatever_the_folders_name(wardlens, small_tables, tmp_path):
    workspace = tmp_path / "my $ward; it's"
    printed = wardlens("import", small_tables, workspace).rpartition("Next: ")[2]
    assert shlex.split(printed) == ["wardlens", "train", str(workspace)]
    assert shlex.split(wardlens("predict", workspace, "S0001", fails=True).split("`")[1])[2] == str(workspace)


def test_record_text_is_neither_markup_nor_a_terminal_command(wardlens, tmp_path):
    text = "[bold]x[/red] \x1b[2J"
    (tmp_path / "visits.csv").write_text(f"patient_id,visit_id,date\np,{text},2024-01-01\n")
    (tmp_path / "diagnoses.csv").write_text(f"visit_id,code\n{text},I10\n")
    (tmp_path / "medications.csv").write_text(f"visit_id,drug\n{text},{text}\n")
    (tmp_path / "notes.csv").write_text(f"visit_id,text\n{text},{text}\n")
    printed = wardlens("import", tmp_path, tmp_path / "made") + wardlens("show", tmp_path / "made", "p")
    assert printed.count("[bold]x[/red] [2J") == 4


def test_show(wardlens, trained, patient_id):
    cohort = wardlens("show", trained.path, "--json")
    assert (cohort["patients"], cohort["drug_coverage"], cohort["synthetic"]) == (120, 1, True)
    assert cohort["test_patients"] == trained.cohort.ids("test")
    visits = wardlens("show", trained.path, patient_id, "--json")["visits"]
    assert [visit["date"] for visit in visits] == sorted(visit["date"] for visit in visits)
    assert visits[-1]["note"] == trained.patient(patient_id).visits[-1].note
    assert {"code", "name"} <= visits[0]["diagnoses"][0].keys()
    assert {"name", "atc3", "route", "start", "stop"} <= visits[0]["medications"][0].keys()
    assert visits[0]["diagnoses"][0]["name"].split()[0] in wardlens("show", trained.path, patient_id)


def test_recommend_prints_the_models_own_answer(wardlens, trained, patient_id):
    printed, answer = wardlens("recommend", trained.path, patient_id, "--json"), trained.recommend(patient_id)
    assert [(m["code"], m["name"], m["probability"], m["recommended"]) for m in printed["medications"]] == [
        (m.code, m.name, m.probability, m.recommended) for m in answer.medications
    ]
    assert len(printed["medications"]) == len(trained.metadrug().labels)
    assert {"visit_id", "uncertainty", "kept"} <= printed["support_visits"][0].keys()
    assert {"patient_id", "visit_id", "similarity"} <= printed["peer_visits"][0].keys()
    text = wardlens("recommend", trained.path, patient_id)
    assert "(synthetic)" in text and "no evidence about real patients" in text


def test_an_allergy_raises_an_alert_and_reaches_the_summary(wardlens, trained, patient_id, tmp_path):
    drug, summary = (
        trained.recommend(patient_id).medications[0].usual_drugs[0].ingredients[0],
        tmp_path / "page.html",
    )
    printed = wardlens(
        "recommend", trained.path, patient_id, "--allergy", drug, "--summary", summary, "--json"
    )
    alert = next(alert for alert in printed["alerts"] if alert["kind"] == "allergy")
    assert drug in alert["drugs"] and alert["severity"] and alert["reason"] and alert["conditions"] == []
    assert alert["title"] in summary.read_text()
    assert summary.stat().st_mode & 0o077 == 0


def test_predict(wardlens, trained, patient_id):
    printed, answer = wardlens("predict", trained.path, patient_id, "--json"), trained.predict(patient_id)
    assert [d["probability"] for d in printed["diagnoses"]] == [d.probability for d in answer.diagnoses]
    assert {"patient_id", "weight"} <= printed["similar"][0].keys() & printed["dissimilar"][0].keys()
    assert [word["word"] for word in printed["attention"]] == [word.text for word in answer.note.words]
    assert printed["deceased"] == trained.patient(patient_id).deceased
    assert "If admitted again" in wardlens("predict", trained.path, patient_id)


@pytest.mark.parametrize(("command", "key"), [("recommend", "medications"), ("predict", "diagnoses")])
def test_a_scored_cohort_agrees_with_single_answers(
    wardlens, trained, patient_id, tmp_path, monkeypatch, command, key
):
    monkeypatch.setattr("wardlens.scoring.PATIENTS_PER_BATCH", 50)
    single = {
        row["code"]: row["probability"] for row in wardlens(command, trained.path, patient_id, "--json")[key]
    }
    for name in ("all.parquet", "all.csv"):
        wardlens(command, trained.path, "--output", tmp_path / name)
    with (tmp_path / "all.csv").open(encoding="utf-8-sig") as file:
        for rows in (pq.read_table(tmp_path / "all.parquet").to_pylist(), list(csv.DictReader(file))):
            assert len(rows) == 120 * len(single)
            own = {row["code"]: float(row["probability"]) for row in rows if row["patient_id"] == patient_id}
            assert own == pytest.approx(single, abs=1e-4)


def test_a_sites_rules_replace_the_built_in_ones(wardlens, own_copy, tmp_path):
    rules = tmp_path / "site.csv"
    rules.write_text("DDInterID_A,Drug_A,DDInterID_B,Drug_B,Level\n1,Warfarin,2,Aspirin,Major\n")
    assert wardlens("rules", own_copy.path, rules).startswith("site.csv: 1 ")
    rules.write_text("nothing,useful\n")
    assert "site.csv" in wardlens("rules", own_copy.path, rules, fails=True)
    assert own_copy.rules.name == "site.csv"
    assert "model-compiled" in wardlens("rules", own_copy.path, "--reset")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["show", "WORKSPACE", "nobody"], "nobody was not found"),
        (["predict", "WORKSPACE", "S0001", "--visit", "never"], "never was not found"),
        (["recommend", "WORKSPACE"], "Name a patient"),
        (["recommend", "WORKSPACE", "--output", "scores.xlsx"], ".parquet or .csv"),
        (["show", "no-such-folder"], "is not a workspace"),
        (["rules", "WORKSPACE", "site.csv", "--reset"], "not both"),
        (["train", "demo"], "read-only"),
        (["train", "WORKSPACE", "--name", "../up"], "cannot be a name"),
        (["train", "WORKSPACE", "--config", "no-such.toml"], "no-such.toml"),
        (["serve", "WORKSPACE", "--host", "wardlens.example"], "--allow-remote"),
    ],
)
def test_an_error_is_one_message_that_names_the_cause(wardlens, trained, arguments, cause):
    assert cause in wardlens(
        *[trained.path if word == "WORKSPACE" else word for word in arguments], fails=True
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("widht = 3", "no setting widht"),
        ('width = "wide"', "width"),
        ("epochs = 0", "epochs"),
        ("= 1", "not valid"),
    ],
)
def test_a_bad_config_is_refused(wardlens, trained, tmp_path, text, cause):
    (tmp_path / "config.toml").write_text(text)
    assert cause in wardlens("train", trained.path, "--config", tmp_path / "config.toml", fails=True)


def test_help_import_and_show_do_not_load_torch(small_tables, tmp_path):
    commands = [
        ["--help"],
        ["import", str(small_tables), "made"],
        ["show", "made"],
        ["show", "made", "S0001"],
    ]
    script = f"""
import sys
from wardlens.cli import app
for command in {commands}:
    app(command, standalone_mode=False)
sys.exit(", ".join({{"torch", "sklearn", "streamlit", "ot"}} & sys.modules.keys()) or 0)
"""
    finished = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
