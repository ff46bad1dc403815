"""What single changes to MetaDrug's `default` cost, on five folds: `python -m benchmarks.changes SOURCE`."""

import sys
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.accuracy import interval, table
from ehrcohort.progress import silent
from wardlens import Workspace
from wardlens.evaluation.candidates import Candidate
from wardlens.evaluation.plan import Plan
from wardlens.evaluation.study import Study

CHANGES: dict[str, Any] = {
    "direct_path": False,
    "use_indications": False,
    "use_stops": False,
    "learned_steps": False,
    "peers": 0,
    "drop_percent": 30,
}


def main(source: str) -> None:
    with TemporaryDirectory() as folder:
        workspace, plan = Workspace.import_records(source, folder), Plan(folds=5, device="cpu")
        single = Candidate.of(workspace, "metadrug", plan).changed(members=1)
        study = Study(workspace.cohort, single, plan, workspace.rules, silent)
        rows = []
        for setting, value in CHANGES.items():
            changes = study.variant(study.answer_of(single.changed(**{setting: value}), setting)).changes
            costs = (interval(changes[metric], "+") for metric in ("jaccard", "prauc"))
            rows.append([f"`{setting} = {str(value).lower()}`", *costs])
    print(table(["Change", "Jaccard", "PRAUC"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
