"""Each fault leaves the last good state, or gives a message that says what to do."""

import errno
import io
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from ehrcohort.errors import WardlensError
from ehrcohort.simulator import simulate
from wardlens import Workspace
from wardlens.cli import main
from wardlens.store import FORMAT, MANIFEST, PARTS, SCRATCH, Store

# Runs a call on a workspace, and kills itself at the first progress report that meets a condition.
KILLED = """
import os, signal
from wardlens import Workspace
def report(now):
    if {moment}:
        os.kill(os.getpid(), signal.SIGKILL)
{call}
"""
FILE_OPERATIONS = [(os, name) for name in ("mkdir", "chmod", "fsync", "rename", "replace", "unlink", "rmdir")]


@pytest.fixture(scope="module")
def other_tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    simulate(folder, patients=40, seed=2)
    return folder


@pytest.fixture(scope="module")
def good(trained):
    return answers(trained)


@pytest.fixture
def refusal(monkeypatch):
    """Runs the command line, and returns the message that it fails with."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["wardlens", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        assert isinstance(stopped.value.code, str), "the command did not fail with a message"
        return stopped.value.code

    return run


def answers(workspace):
    """Reads every file of the workspace."""
    patient_id = workspace.cohort.patient_ids[0]
    return (
        workspace.patient(patient_id),
        [suggestion.probability for suggestion in workspace.recommend(patient_id).medications],
        [diagnosis.probability for diagnosis in workspace.predict(patient_id).diagnoses],
    )


def kill(call, moment):
    script = KILLED.format(call=call, moment=moment)
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == -signal.SIGKILL, result.stderr


def shared_with_others(folder):
    return [path for path in [folder, *folder.rglob("*")] if path.stat().st_mode & 0o077]


def test_a_killed_import_leaves_the_old_records_and_can_be_repeated(own_copy, other_tables, good):
    call = f"Workspace.import_records({str(other_tables)!r}, {str(own_copy.path)!r}, report=report)"
    for moment in ("now.stage.startswith('Reading')", "now.done >= 4", "now.done == now.total"):
        kill(call, moment)
        assert answers(Workspace(own_copy.path)) == good
    assert Workspace.import_records(other_tables, own_copy.path).report["patients"] == 40
    assert not list((own_copy.path / SCRATCH).rglob("*.parquet"))


def test_a_killed_first_import_is_no_workspace_and_can_be_repeated(other_tables, tmp_path, refusal):
    path = tmp_path / "new"
    kill(
        f"Workspace.import_records({str(other_tables)!r}, {str(path)!r}, report=report)",
        "now.done == now.total",
    )
    assert "is not a workspace. Make one with `wardlens import" in refusal("show", path)
    assert Workspace.import_records(other_tables, path).report["patients"] == 40


def test_killed_training_keeps_the_old_models_and_resumes_to_the_same_weights(own_copy, quick_config, good):
    before = own_copy.store.parts()
    call = f"Workspace({str(own_copy.path)!r}).train(config={quick_config!r}, device='cpu', report=report)"
    for moment in ("now.done > 1", "now.stage.startswith('VecoCare') and now.values"):
        kill(call, moment)
        assert answers(Workspace(own_copy.path)) == good
    heard = []
    own_copy.train(config=quick_config, device="cpu", report=heard.append)
    batches = {now.stage.partition(":")[0] for now in heard if now.done % 1}
    assert batches == {"VecoCare"}
    after = own_copy.store.parts()
    assert all(after[key].files == part.files for key, part in before.items())
    assert after["vecocare/default"].folder != before["vecocare/default"].folder
    assert not list((own_copy.path / SCRATCH).rglob("*.checkpoint"))


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-9],
        lambda content: content[:-40_000] + bytes(40_000),
        lambda content: content.replace(b'"latest.', b'"lateSt.', 1),
    ],
    ids=["cut short", "other numbers", "other name"],
)
def test_a_damaged_checkpoint_is_trained_again(own_copy, quick_config, good, damage):
    def interrupt(now):
        if now.values:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        own_copy.train("metadrug", config=quick_config, device="cpu", report=interrupt)
    (checkpoint,) = (own_copy.path / SCRATCH).rglob("*.checkpoint")
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    own_copy.train("metadrug", config=quick_config, device="cpu")
    assert answers(own_copy) == good


def write(store, text):
    with store.write("records") as draft:
        (draft / "a").write_text(text)
        (draft / "b").write_text(text)


def read(store):
    def both(folder):
        return (folder / "a").read_text() + (folder / "b").read_text()

    return store.read("records", store.parts()["records"], both, remedy="")


def test_a_kill_or_a_full_disk_at_any_file_operation_leaves_the_old_part_or_the_new(tmp_path):
    outcomes = set()
    for failing in count():
        store, at_kill = Store(tmp_path / f"{failing}"), Store(tmp_path / f"{failing} killed")
        write(store, "old")
        with pytest.MonkeyPatch.context() as patch:
            fail_at(failing, patch, store.path, at_kill.path)
            try:
                write(store, "new")
                assert read(store) == "newnew"
            except OSError as error:
                assert error.errno == errno.ENOSPC
        if not at_kill.path.exists():
            break
        for left in (store, at_kill):
            outcomes.add(read(left))
            write(left, "next")
            assert read(left) == "nextnext"
            assert len(list((left.path / PARTS).iterdir())) == 1
    assert outcomes == {"oldold", "newnew"}


def fail_at(number, patch, folder, copy):
    """Fails one file operation, after copying the folder as a kill at that moment would leave it."""
    calls = count()

    def failing(operation):
        def call(*arguments, **options):
            if next(calls) == number:
                shutil.copytree(folder, copy)
                raise OSError(errno.ENOSPC, "No space left on device")
            return operation(*arguments, **options)

        return call

    for module, name in [*FILE_OPERATIONS, (io, "open")]:
        patch.setattr(module, name, failing(getattr(module, name)))


@pytest.mark.parametrize("command", ["import", "train"])
def test_a_full_disk_gives_a_message_and_changes_nothing(
    own_copy, other_tables, quick_config, tmp_path, command
):
    (tmp_path / "quick.json").write_text(json.dumps(quick_config))
    arguments = {
        "import": [other_tables, own_copy.path],
        "train": [own_copy.path, "--config", tmp_path / "quick.json"],
    }
    before = own_copy.store.parts()
    result = subprocess.run(
        [sys.executable, "-B", "-m", "wardlens", command, *arguments[command]],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "File too large" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert own_copy.store.parts() == before


def test_a_second_writer_is_refused_and_the_first_finishes(own_copy, other_tables, small_tables, refusal):
    refusals = []

    def intrude(now):
        if not refusals:
            refusals.append(refusal("import", small_tables, own_copy.path))

    Workspace.import_records(other_tables, own_copy.path, report=intrude)
    assert "Another process is already writing records" in refusals[0]
    assert own_copy.report["patients"] == 40


def test_a_second_trainer_is_refused(own_copy, refusal):
    with own_copy.store.write("metadrug/default"):
        assert "Wait for it, or stop it" in refusal("train", own_copy.path, "--model", "metadrug")


def test_writers_of_different_parts_lose_none(tmp_path):
    def add(key):
        with Store(tmp_path).write(key) as draft:
            (draft / "file").write_text(key)

    keys = [f"part{number}" for number in range(12)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, keys))
    parts = Store(tmp_path).parts()
    assert [(tmp_path / PARTS / parts[key].folder / "file").read_text() for key in keys] == keys


def test_a_model_whose_records_were_replaced_during_training_is_not_saved(
    own_copy, other_tables, quick_config
):
    def import_again(now):
        if own_copy.report["patients"] != 40:
            Workspace.import_records(other_tables, own_copy.path)

    with pytest.raises(WardlensError, match="records changed meanwhile"):
        own_copy.train("metadrug", name="late", config=quick_config, device="cpu", report=import_again)
    assert "metadrug/late" not in own_copy.store.parts()


def test_a_reader_gets_the_old_model_during_retraining_and_the_new_one_after(own_copy, quick_config, good):
    def browse(now):
        if now.values:
            seen.append(answers(own_copy))

    seen = []
    Workspace(own_copy.path).train("metadrug", seed=5, config=quick_config, device="cpu", report=browse)
    assert seen
    assert all(answer == good for answer in seen)
    assert good != answers(own_copy) == answers(Workspace(own_copy.path))


def test_a_reader_keeps_whole_records_through_a_new_import(own_copy, other_tables, good):
    held = own_copy.cohort
    Workspace.import_records(other_tables, own_copy.path)
    assert held.patient(held.patient_ids[0]) == good[0]
    assert len(own_copy.cohort) == 40


def test_a_part_replaced_just_before_it_is_read_is_not_called_damaged(tmp_path):
    store = Store(tmp_path)
    write(store, "old")
    part = store.parts()["records"]
    write(store, "new")
    with pytest.raises(WardlensError, match="changed while it was being read"):
        store.read("records", part, print, remedy="")


def test_a_workspace_deleted_under_a_reader_gives_a_message(own_copy):
    shutil.rmtree(own_copy.path)
    for use in (lambda: own_copy.cohort, own_copy.train):
        with pytest.raises(WardlensError, match="is not a workspace"):
            use()


@pytest.mark.parametrize(
    "damage",
    [
        lambda file, content: file.write_bytes(content[: len(content) // 2]),
        lambda file, content: file.write_bytes(flipped(content, len(content) // 2)),
        lambda file, content: file.unlink(),
    ],
    ids=["cut short", "altered", "missing"],
)
def test_each_damaged_file_is_named_with_its_remedy(own_copy, damage, refusal):
    patient_id = own_copy.cohort.patient_ids[0]
    uses = {
        "records": ("show", "Import the records again"),
        "metadrug/default": ("recommend", "--model metadrug"),
        "vecocare/default": ("predict", "--model vecocare"),
    }
    for key, (command, remedy) in uses.items():
        for file in list((own_copy.path / PARTS / own_copy.store.parts()[key].folder).iterdir()):
            content = file.read_bytes()
            damage(file, content)
            message = refusal(command, own_copy.path, patient_id)
            assert str(file) in message
            assert remedy in message
            file.write_bytes(content)


@pytest.mark.parametrize("name", ["orders.parquet", "notes.parquet"])
def test_a_table_damaged_while_it_is_open_gives_a_message_and_never_other_records(own_copy, name):
    cohort, file = own_copy.cohort, next(own_copy.path.rglob(name))
    content, ids = file.read_bytes(), cohort.patient_ids[:3]
    whole, messages = [cohort.patient(id_) for id_ in ids], set()
    for damaged in [content[:100], *(flipped(content, at) for at in range(200, len(content), 307))]:
        file.write_bytes(damaged)
        try:
            assert [cohort.patient(id_) for id_ in ids] == whole
        except WardlensError as error:
            messages.add(str(error))
    assert messages == {f"{file} was cut short or altered while it was open. Import the records again."}


def test_importing_again_mends_damaged_records_and_keeps_the_models(own_copy, small_tables, good):
    next(own_copy.path.rglob("visits.parquet")).write_bytes(b"")
    assert answers(Workspace.import_records(small_tables, own_copy.path)) == good


@pytest.mark.parametrize(
    "text", ["", '{"format": 1, "par', "[]", '{"format": "1"}', '{"format": 1, "parts": 3}']
)
def test_a_damaged_manifest_is_reported_and_never_written_over(own_copy, small_tables, refusal, text):
    (own_copy.path / MANIFEST).write_text(text)
    files = set((own_copy.path / PARTS).rglob("*"))
    for command in (["show"], ["train"], ["import", small_tables]):
        assert "manifest.json is damaged. Restore it" in refusal(*command, own_copy.path)
    assert set((own_copy.path / PARTS).rglob("*")) == files


def test_a_manifest_altered_anywhere_is_refused_or_says_the_same(own_copy):
    content, parts = (own_copy.path / MANIFEST).read_bytes(), own_copy.store.parts()
    for position in range(len(content)):
        (own_copy.path / MANIFEST).write_bytes(flipped(content, position))
        with suppress(WardlensError):
            assert own_copy.store.parts() == parts


def test_a_first_import_deletes_no_folder_that_it_did_not_make(small_tables, tmp_path):
    (tmp_path / PARTS / "mine").mkdir(parents=True)
    Workspace.import_records(small_tables, tmp_path)
    assert (tmp_path / PARTS / "mine").exists()


@pytest.mark.parametrize(
    "change",
    [{"files": []}, {"folder": None}, {"made_from": "records"}, {"facts": None}, {"folder": "../scratch"}],
)
def test_a_manifest_with_an_unfit_entry_is_damaged(own_copy, change):
    manifest = json.loads((own_copy.path / MANIFEST).read_text())
    del manifest["checksum"]
    manifest["parts"]["metadrug/default"] |= change
    (own_copy.path / MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(WardlensError, match="is damaged"):
        answers(own_copy)


def test_a_newer_workspace_is_neither_read_nor_written(own_copy, small_tables, refusal):
    newer = json.dumps({"format": FORMAT + 1, "parts": "of another shape"})
    (own_copy.path / MANIFEST).write_text(newer)
    for command in (["show"], ["train"], ["import", small_tables]):
        assert "Upgrade Wardlens" in refusal(*command, own_copy.path)
    assert (own_copy.path / MANIFEST).read_text() == newer


def test_new_records_set_older_models_aside_until_the_old_return(
    own_copy, other_tables, small_tables, good, refusal
):
    assert answers(own_copy) == good
    Workspace.import_records(other_tables, own_copy.path)
    assert own_copy.model_names() == []
    with pytest.raises(WardlensError, match="since been replaced"):
        answers(own_copy)
    message = refusal("predict", own_copy.path, own_copy.cohort.patient_ids[0])
    assert f"since been replaced. Run `wardlens train {own_copy.path} --model vecocare`" in message
    Workspace.import_records(small_tables, own_copy.path)
    assert answers(own_copy) == good


def test_a_workspace_is_its_owners_alone_whatever_the_umask(small_tables, quick_config, tmp_path):
    usual = os.umask(0)
    try:
        (tmp_path / "made beforehand").mkdir()
        workspace = Workspace.import_records(small_tables, tmp_path / "made beforehand")
        workspace.train("metadrug", config=quick_config, device="cpu")
    finally:
        os.umask(usual)
    assert shared_with_others(workspace.path) == []
