"""The tables of docs/validation.md: `python -m benchmarks.accuracy DATA_FOLDER [--only NAME]`.

DATA_FOLDER holds the open datasets, each in the subfolder that `COHORTS` names.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ehrcohort.importing import ImportOptions
from ehrcohort.records import DrugLevel
from wardlens import Workspace
from wardlens.cli.terminal import progress_bars
from wardlens.evaluation.result import BASELINES, Comparison, Estimate, Evaluation
from wardlens.evaluation.terms import CALIBRATED, METRICS
from wardlens.models import TITLES, ModelKind

COLD_START = ("earlier_visits", "fewest_codes", "history", "thinned", "first_codes")
# VecoCare's macro AUPRC must be this many times logistic regression's.
MACRO_RATIO = 1.15


@dataclass(frozen=True)
class Cohort:
    """`runs` holds a model and its options for `Workspace.evaluate`."""

    title: str
    folder: str
    drug_level: DrugLevel
    runs: list[tuple[ModelKind, dict[str, Any]]]


COHORTS = {
    "mimic-iv": Cohort("MIMIC-IV demo", "mimic-iv-demo-2.2", "class", [("metadrug", {"folds": 5})]),
    "eicu": Cohort("eICU demo", "eicu-demo-2.0.1", "class", [("metadrug", {"folds": 5})]),
    "diabetes-130": Cohort(
        "Diabetes-130",
        "diabetes-130",
        "ingredient",
        [
            ("metadrug", {"min_visits": 2}),
            ("metadrug", {"min_visits": 2, "folds": 5}),
            ("vecocare", {"seeds": 1}),
        ],
    ),
}


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows))


def tables(title: str, found: Evaluation) -> Iterator[str]:
    kind, overall, made = found.model, found.overall, found.provenance
    extra = ("f1", "ddi_rate") if kind == "metadrug" else ("macro_auroc", "micro_auroc")
    metrics = found.headlines + extra
    yield f"### {TITLES[kind]} on {title}" + (", five folds" if "fold" in found.breakdowns else "")
    yield (
        f"{found.design}: {overall.patients:,} test patients, {found.label_count} labels. "
        f"Records `{made.data_hash[:12]}`, settings `{made.settings_hash[:12]}`, seed {made.seeds[0]}."
    )
    scores = [
        [method, *(_number(overall.scores[method][metric].value) for metric in metrics)]
        for method in (*BASELINES, kind)
    ]
    leads = ["minus the best baseline", *(interval(overall.leads[metric], "+") for metric in metrics)]
    yield table(["Method", *(METRICS[metric][0] for metric in metrics)], [*scores, leads])
    if kind == "metadrug":
        groups = {"Everyone": overall}
        for section in COLD_START:
            groups |= found.breakdowns.get(section, {})
        columns = ["Group", "Patients", "Jaccard", "Lead", "PRAUC", "Lead", "At least every baseline"]
        yield table(columns, (_group(row, group, found) for row, group in groups.items()))
    else:
        own, logistic = overall.scores[kind], overall.scores["logistic"]
        ratio = own["macro_auprc"].value / logistic["macro_auprc"].value
        lead = found.differences["logistic"]["micro_auprc"]
        targets = [
            [
                f"Macro AUPRC at least {MACRO_RATIO} times logistic",
                f"{ratio:.3f} times",
                _met(ratio >= MACRO_RATIO),
            ],
            ["Micro AUPRC ahead of logistic", interval(lead, "+"), _met(lead.value > 0)],
        ]
        yield table(["Target", "Measured", "Result"], targets)
    rates = (
        [
            CALIBRATED[name],
            _number(own.rates.predicted.value),
            interval(own.rates.observed),
            _met(own.agrees),
            interval(own.brier_skill, "+"),
            _met(own.brier_skill.value > 0),
        ]
        for name, own in found.calibration.items()
        if name != "all"
    )
    yield table(["Labels", "Predicted", "Observed", "Agree", "Brier skill", "Positive"], rates)


def _group(row: str, group: Comparison, found: Evaluation) -> list[str]:
    figures = (
        figure
        for metric in found.headlines
        for figure in (_number(group.scores[found.model][metric].value), interval(group.leads[metric], "+"))
    )
    is_level = all(group.leads[metric].value >= 0 for metric in found.headlines)
    return [row, f"{group.patients:,}{' (few)' if group.small else ''}", *figures, _met(is_level)]


def _number(value: float, sign: str = "") -> str:
    return f"{value:{sign}.3f}".replace("0.", ".", 1 if abs(value) < 1 else 0).replace("-", "−")


def interval(estimate: Estimate, sign: str = "") -> str:
    value, low, high = (_number(each, sign) for each in (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low} to {high})"


def _met(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--only", choices=COHORTS)
    parser.add_argument("--model", choices=TITLES)
    arguments = parser.parse_args()
    cohorts = [cohort for name, cohort in COHORTS.items() if arguments.only in (None, name)]
    if missing := [cohort.folder for cohort in cohorts if not (arguments.data / cohort.folder).is_dir()]:
        parser.error(f"{arguments.data} has no folder {' or '.join(missing)}.")
    for cohort in cohorts:
        with TemporaryDirectory() as scratch:
            source, options = arguments.data / cohort.folder, ImportOptions(drug_level=cohort.drug_level)
            workspace = Workspace.import_records(source, Path(scratch) / "workspace", options)
            for kind, run in cohort.runs:
                if arguments.model in (None, kind):
                    with progress_bars() as report:
                        found = workspace.evaluate(kind, report=report, **run).evaluations[kind]
                    print(*tables(cohort.title, found), sep="\n\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
