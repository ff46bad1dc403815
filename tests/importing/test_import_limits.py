import gzip
import io
import subprocess
import sys
import zipfile

import pytest

from ehrcohort.readers import limits

# Each source is tried in a process that is killed if it outgrows these caps.
CAPPED_IMPORT = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)
resource.setrlimit(resource.RLIMIT_FSIZE, (20 << 20,) * 2)
from ehrcohort.errors import WardlensError
from ehrcohort.importing import import_records
for source in sys.argv[2:]:
    try:
        import_records(pathlib.Path(source), pathlib.Path(sys.argv[1]))
    except WardlensError as error:
        print(error)
"""


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux resource limits")
def test_input_past_a_limit_is_refused_within_a_cap_on_memory_and_time(importer, tables):
    padding = b"\n" * (limits.PACKING_RATIO_FROM_BYTES + 1)
    packed_padding = zipped({"visits.csv": padding})
    nested = tables
    for _ in range(limits.ARCHIVE_NESTING + 1):
        nested = {"inner.zip": zipped(nested)}
    visits = "".join(f"p,{number},2020-01-01\n" for number in range(limits.VISITS_PER_PATIENT + 1))
    cases = {
        "records.zip unpacks to": {"records.zip": packed_padding},
        "records.xlsx unpacks to": {"records.xlsx": packed_padding},
        "visits.csv.gz unpacks to": {"visits.csv.gz": gzip.compress(padding)},
        "visits.tsv.gz unpacks to": {"visits.tsv.gz": gzip.compress(padding) + gzip.compress(b"\n")},
        "reaches row 1,048,576 and column 16,384": {
            "records.xlsx": zipped({"xl/worksheets/sheet1.xml": '<c r="XFD1048576" t="s"><v>0</v></c>'})
        },
        "archives nested past the limit": nested,
        "nested too deeply": {"a.json": '{"resourceType": "Bundle", "entry": ' + "[" * 100_000},
        "line 2: the note is longer": tables
        | {"notes.csv": "visit_id,text\n1," + "x" * (limits.NOTE_CHARACTERS + 1)},
        "line 2: the line is longer": tables
        | {"notes.csv": "visit_id,text\n1," + "x" * 2 * limits.ROW_BYTES},
        "patient p has 10,001 visits": tables | {"visits.csv": "patient_id,visit_id,date\n" + visits},
    }
    output = importer.folder()
    command = [sys.executable, "-c", CAPPED_IMPORT, output, *map(importer.write, cases.values())]
    messages = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for expected, message in zip(cases, messages, strict=True):
        assert expected in message
    assert not list(output.iterdir())


@pytest.mark.parametrize(("name", "place"), [("a.json", "a.json"), ("a.ndjson", "a.ndjson, line 1")])
def test_a_json_document_past_its_limit_is_refused(importer, monkeypatch, name, place):
    monkeypatch.setattr(limits, "JSON_DOCUMENT_BYTES", 100)
    source = {name: {"resourceType": "Patient", "id": "x" * 100}}
    assert f"{place} is past the limit" in importer.error(source)


def test_an_archive_past_the_total_size_is_refused(importer, monkeypatch, tables, clean):
    source, size = {"records.zip": zipped(tables)}, sum(len(text.encode()) for text in tables.values())
    monkeypatch.setattr(limits, "UNPACKED_BYTES", size - 1)
    assert "records.zip unpacks to" in importer.error(source)
    monkeypatch.setattr(limits, "UNPACKED_BYTES", size)
    assert importer.patients(source) == clean


def test_a_note_at_the_limit_is_kept(importer, tables):
    note = "é😀" * (limits.NOTE_CHARACTERS // 2)
    assert (
        importer.patients(tables | {"notes.csv": f"visit_id,text\n1,{note}\n"})["007"].visits[1].note == note
    )


def test_an_archive_cannot_write_outside_its_folder(importer, tables, clean, tmp_path):
    escaping = {f"../../../{name}": text for name, text in tables.items() if name != "notes.csv"}
    source = importer.write(
        {"records.zip": zipped(escaping | {f"{tmp_path}/notes.csv": tables["notes.csv"]})}
    )
    root = source.parent.parent
    before = set(root.rglob("*.csv"))
    assert importer.patients(source) == clean
    assert set(root.rglob("*.csv")) == before
    assert not list(tmp_path.iterdir())
