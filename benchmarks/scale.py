"""Every feature as the cohort grows, from Python and from the command line, on simulated patients.

python -m benchmarks.scale [--patients 1000 10000 100000] [--keep FOLDER] [--without evaluate export]
python -m benchmarks.scale --full      opens records the size of the full MIMIC-IV, and trains one epoch
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.browser import WARDLENS
from benchmarks.importing import write_full_size
from ehrcohort.search import find_patients
from wardlens import Workspace

SIZES = (1000, 10_000, 100_000)
# A seed that no setting was chosen on.
SEED = 2027
ASKED = 30
LONG_RECORD = 500
# The second id falls in the test split, so that no model trains on the long record.
USUAL_PATIENT, LONG_PATIENT = "S0001", "long"
# Full-size models, briefly trained: a question costs the same whatever the weights.
BRIEF = (
    "epochs = 1\nalignment_epochs = 1\nmasked_epochs = 1\npretraining_examples = 1000\nepoch_size = 4000\n"
)
ONE_WHOLE_EPOCH = (
    "epochs = 1\nmembers = 1\nalignment = false\nmasked_modelling = false\nepoch_size = 1000000000\n"
)
FULL_ANSWER = "Python: one patient's full answer"


@dataclass(frozen=True)
class Cost:
    """Peak memory is known for a command, which has a process of its own."""

    seconds: float
    gigabytes: float | None = None

    def __str__(self) -> str:
        if self.gigabytes is None:
            return f"{1000 * self.seconds:.0f} ms"
        return f"{self.seconds:.1f} s, {self.gigabytes:.1f} GB"


def workspace_of(folder: Path, patients: int) -> Path:
    return folder / str(patients) / "workspace"


def command(*arguments: object) -> Cost:
    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen([*WARDLENS, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            errors.seek(0)
            raise SystemExit(f"wardlens {arguments[0]} failed:\n{errors.read()[-2000:]}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6))


def commands(workspace: Path, patients: int) -> Iterator[tuple[str, list[object]]]:
    """Each row's name and command, in the order in which they must run."""
    tables, config, output = map(workspace.with_name, ("tables", "brief.toml", "output.parquet"))
    config.write_text(BRIEF)
    yield "`simulate`", ["simulate", tables, "--patients", patients, "--seed", SEED]
    make_long_record(tables / "visits.csv")
    yield "`import`", ["import", tables, workspace]
    yield "`train`, briefly", ["train", workspace, "--config", config]
    yield "`evaluate`", ["evaluate", workspace]
    yield "`export`, making its maps", ["export", workspace, output]
    yield "`export` again", ["export", workspace, output]
    for name in ("recommend", "predict"):
        yield f"`{name} --output`", [name, workspace, "--output", output]
    yield "`--help`", ["--help"]
    yield "`show` the cohort", ["show", workspace]
    for who, patient_id in (("one patient", USUAL_PATIENT), (f"{LONG_RECORD} visits", LONG_PATIENT)):
        for name in ("show", "recommend", "predict"):
            yield f"`{name}` {who}", [name, workspace, patient_id]


def make_long_record(visits: Path) -> None:
    """Hands some visits to one patient, a fortnight apart. Row by row, since this process must stay small."""
    draft, handed = visits.with_suffix(".draft"), 0
    with visits.open(newline="") as old, draft.open("w", newline="") as new:
        reader = csv.DictReader(old)
        writer = csv.DictWriter(new, reader.fieldnames or [])
        writer.writeheader()
        for row in reader:
            if handed < LONG_RECORD and row["patient_id"] != USUAL_PATIENT:
                day = date(2005, 1, 1) + timedelta(14 * handed)
                row |= {
                    "patient_id": LONG_PATIENT,
                    "date": day,
                    "age": day.year - 1945,
                    "sex": "F",
                    "died": 0,
                }
                handed += 1
            writer.writerow(row)
    if handed < LONG_RECORD:
        raise SystemExit(f"That is too few patients to make a record of {LONG_RECORD} visits.")
    draft.replace(visits)


def through_python(path: Path) -> dict[str, Cost]:
    """The questions, once the models are loaded. Longer work is one call, which the commands have timed."""
    workspace = Workspace(path)
    usual = [id_ for id_ in workspace.cohort.ids("test") if id_ != LONG_PATIENT][:ASKED]

    def answer(patient_id: str) -> None:
        history = workspace.patient(patient_id)
        workspace.alerts(history, workspace.metadrug().recommend(history))
        workspace.vecocare().predict(history)

    def explain(patient_id: str) -> None:
        workspace.vecocare().explain(workspace.patient(patient_id), workspace.vecocare().labels[0])

    costs = {
        "Python: open the records": _median(lambda _: Workspace(path).cohort, usual[:3]),
        "Python: search": _median(
            lambda text: find_patients(workspace.cohort, text), ["heart failure", "warfarin", "S001"]
        ),
        FULL_ANSWER: _median(answer, usual),
        f"Python: the same for {LONG_RECORD} visits": _median(answer, [LONG_PATIENT] * 5),
    }
    questions: dict[str, Callable[[str], object]] = {
        "patient": workspace.patient,
        "recommend": workspace.recommend,
        "predict": workspace.predict,
        "explain": explain,
    }
    for name, ask in questions.items():
        costs[f"Python: `{name}`"] = _median(ask, usual)
        costs[f"Python: `{name}`, {LONG_RECORD} visits"] = _median(ask, [LONG_PATIENT] * 3)
    return costs


def _median(work: Callable[[str], object], inputs: Sequence[str]) -> Cost:
    """The first input is also the warm-up."""
    moments = []
    for each in [inputs[0], *inputs]:
        work(each)
        moments.append(time.perf_counter())
    return Cost(median(end - start for start, end in pairwise(moments)))


def growing(folder: Path, sizes: Sequence[int], without: Collection[str]) -> None:
    # A child's peak memory starts at its parent's, so every command runs before any model is loaded here.
    columns: dict[int, dict[str, Cost]] = {size: {} for size in sorted(sizes)}
    for size, column in columns.items():
        workspace_of(folder, size).parent.mkdir(parents=True)
        for name, arguments in commands(workspace_of(folder, size), size):
            if arguments[0] not in without:
                column[name] = command(*arguments)
                print(f"{size:,} patients, {name}: {column[name]}", file=sys.stderr)
    for size, column in columns.items():
        column |= through_python(workspace_of(folder, size))
    smallest, largest = columns[min(sizes)], columns[max(sizes)]
    print(
        "| Patients |",
        *(f"{size:,} |" for size in columns),
        f"Time for {max(sizes) / min(sizes):g} times as many |",
    )
    print("|---" * (len(columns) + 2) + "|")
    for name in smallest:
        growth = largest[name].seconds / smallest[name].seconds
        print(f"| {name} |", *(f"{column[name]} |" for column in columns.values()), f"{growth:.1f} times |")
    print(f"\nGoal: nothing grows faster than the patients, and '{FULL_ANSWER}' at most 2 times.")


def full_size(folder: Path) -> None:
    source, workspace, config = folder / "source", folder / "workspace", folder / "epoch.toml"
    source.mkdir(parents=True, exist_ok=True)
    config.write_text(ONE_WHOLE_EPOCH)
    subprocess.run([sys.executable, "-m", "benchmarks.scale", "--write", source], check=True)
    print(f"Import (goal 4 GB): {command('import', source, workspace)}", flush=True)
    print(f"Open, and show a patient (goal 4 GB): {command('show', workspace, 7)}", flush=True)
    for model in ("metadrug", "vecocare"):
        cost = command("train", workspace, "--model", model, "--config", config)
        print(f"{model}, one pass over every training visit, with its setup: {cost}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--patients", type=int, nargs="+", default=SIZES)
    parser.add_argument("--without", nargs="+", choices=["evaluate", "export"], default=[])
    parser.add_argument("--full", action="store_true")
    parser.add_argument(
        "--keep", type=Path, help="a new folder to keep the workspaces in, for benchmarks.screens"
    )
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.write:
            write_full_size(arguments.write)
        elif arguments.full:
            full_size(arguments.keep or Path(scratch))
        else:
            growing(arguments.keep or Path(scratch), arguments.patients, arguments.without)


if __name__ == "__main__":
    main()
