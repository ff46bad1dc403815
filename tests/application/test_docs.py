"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import tomllib

import pytest
from typer.main import get_command

from ehrcohort.readers import limits
from ehrcohort.safety import RuleSet
from ehrcohort.terminology.drugs import DrugTable
from wardlens.cli import app
from wardlens.locations import APP
from wardlens.models import KINDS, read_config, settings_for
from wardlens.what_if import new_patient

PAGES = [APP / "README.md", *sorted((APP / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WARDLENS_HOME", str(tmp_path / "home"))
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert len(names) > 1


def test_example_files_are_read(tmp_path):
    def example(page, language):
        [block] = blocks(APP / "docs" / page, language)
        (path := tmp_path / f"example.{language}").write_text(block)
        return path

    assert len(RuleSet.from_file(example("alerts.md", "csv"))) == 2
    assert DrugTable(example("drugs.md", "csv")).match("Eliquis").atc3 == "DOACs"
    config = read_config(example("commands.md", "toml"))
    assert [settings_for(kind, "default", config).epochs for kind in KINDS] == [10, 10]


def test_the_stated_limits_are_those_enforced():
    upload = tomllib.loads((APP / ".streamlit" / "config.toml").read_text())["server"]["maxUploadSize"]
    assert re.findall(r"^\|[^|]+\| (\d[^|]+) \|", (APP / "docs" / "limits.md").read_text(), re.MULTILINE) == [
        f"{upload / 1024:g} GB",
        f"{new_patient.MOST_MEGABYTES} MB a file, {new_patient.MOST_PATIENTS} patients",
        f"{limits.UNPACKED_BYTES / 1e9:g} GB and, above {limits.PACKING_RATIO_FROM_BYTES / 1e6:g} MB, "
        f"{limits.PACKING_RATIO} times its packed size",
        f"{limits.ARCHIVE_NESTING} deep",
        f"{limits.SHEET_CELLS:,} cells",
        f"{limits.JSON_DOCUMENT_BYTES / 1e6:g} MB",
        f"{limits.ROW_BYTES:,} characters",
        f"{limits.NOTE_CHARACTERS:,} characters",
        f"{limits.VISITS_PER_PATIENT:,}",
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_name_real_options_and_benchmarks(page):
    commands = get_command(app).commands
    for line in re.findall(
        r"(?:^|`)(?:wardlens|\./run) ((?!test)[a-z][^`#\n]*)", page.read_text(), re.MULTILINE
    ):
        name, *words = shlex.split(line)
        options = {"--help"}.union(*(parameter.opts for parameter in commands[name].params))
        assert {word.strip("[]") for word in words if word.lstrip("[").startswith("--")} <= options, line
    for name in re.findall(r"\bbenchmarks[./]([a-z_]+)", page.read_text()):
        assert (APP / "benchmarks" / f"{name}.py").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
