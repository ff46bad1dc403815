"""`import`, `show`, `simulate` and `rules`."""

from pathlib import Path
from shlex import quote
from typing import Annotated, Any, Literal

import typer

from ehrcohort.errors import WardlensError
from ehrcohort.records import DrugLevel, Patient
from wardlens.cli.options import AsJson, Seed, WorkspacePath
from wardlens.cli.terminal import print_json, print_table, progress_bars, say
from wardlens.wording import cohort_title, death, import_summary, model_outlook, visit_title
from wardlens.workspace import Workspace


def import_records(
    source: Annotated[Path, typer.Argument(help="A folder, zip or workbook. Its format is recognised.")],
    workspace: WorkspacePath,
    drug_level: Annotated[
        DrugLevel | None, typer.Option(help="What MetaDrug predicts; usually class.")
    ] = None,
    splits: Annotated[Path | None, typer.Option(help="Your own table of patient_id and split.")] = None,
    drug_table: Annotated[
        Path | None, typer.Option(help="A table of your site's drug names and groups.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="The files' encoding, if not UTF-8.")] = None,
    date_format: Annotated[str | None, typer.Option(help="Such as %d/%m/%Y, for ambiguous dates.")] = None,
    code_system: Annotated[
        Literal["icd9", "icd10"] | None, typer.Option(help="For codes that name no system.")
    ] = None,
) -> None:
    """Read records into a workspace, and report what was kept and dropped."""
    from ehrcohort.importing import ImportOptions

    options = ImportOptions(
        drug_level=drug_level,
        splits=splits,
        drug_table=drug_table,
        encoding=encoding,
        date_format=date_format,
        code_system=code_system,
    )
    with progress_bars() as report:
        imported = Workspace.import_records(source, workspace, options, report=report)
    _print_report(imported.report)
    say(f"\nNext: wardlens train {quote(workspace)}")


def show(
    workspace: WorkspacePath,
    patient: Annotated[str | None, typer.Argument(help="A patient id; without one, the cohort.")] = None,
    as_json: AsJson = False,
) -> None:
    """Describe the cohort, or print one patient's record."""
    opened = Workspace(workspace)
    if as_json:
        from wardlens.as_json import cohort_json, patient_json

        synthetic = {"synthetic": opened.report["synthetic"]}
        print_json(
            cohort_json(opened) if patient is None else patient_json(opened.patient(patient)) | synthetic
        )
    elif patient is None:
        _print_report(opened.report)
        say(f"\nTrained models: {', '.join(opened.model_names()) or 'none'}")
        say(f"Some test patients: {', '.join(opened.cohort.ids('test')[:8]) or 'none'}")
    else:
        _print_patient(opened.patient(patient), cohort_title(opened.report))


def simulate(
    folder: Annotated[Path, typer.Argument(help="Where to write the plain tables, as CSV.")],
    patients: Annotated[int, typer.Option(help="How many patients.")] = 3000,
    seed: Seed = 0,
) -> None:
    """Write a synthetic cohort."""
    from ehrcohort import simulator

    with progress_bars() as report:
        simulator.simulate(folder, patients=patients, seed=seed, report=report)
    say(f"Wrote {patients:,} synthetic patients. Next: wardlens import {quote(str(folder))} WORKSPACE")


def rules(
    workspace: WorkspacePath,
    file: Annotated[
        Path | None, typer.Argument(help="Interaction rules to use, in our form or DDInter's.")
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the built-in rules.")] = False,
) -> None:
    """Name the interaction rules in use, or load a site's own."""
    if file and reset:
        raise WardlensError("Give a file of rules or --reset, not both.")
    opened = Workspace(workspace)
    if file or reset:
        opened.use_rules(file)
    say(f"{opened.rules.name}: {len(opened.rules):,} interaction rules.")
    if unknown := opened.rules.unknown_drugs:
        say(
            f"Rules for {len(unknown):,} drugs that the drug table lacks are left out: {', '.join(unknown[:10])}"
        )


def _print_report(report: dict[str, Any]) -> None:
    say(cohort_title(report), "bold")
    for sentence in import_summary(report):
        say(sentence)
    rows = (
        (
            t["table"],
            f"{t['read']:,}",
            f"{t['kept']:,}",
            "\n".join(f"{n:,} {why}" for why, n in t["dropped"].items()),
        )
        for t in report["tables"]
    )
    print_table("Rows", ["Table", "Read", "Kept", "Dropped"], rows)
    for kind in ("drugs", "codes"):
        commonest = ((item["name"], f"{item['count']:,}") for item in report[f"unmapped_{kind}"][:10])
        print_table(f"Commonest unmapped {kind}", ["Name", "Rows"], commonest)
    say("\nWhat the models can do", "bold")
    for sentence in model_outlook(report):
        say(sentence)


def _print_patient(patient: Patient, cohort: str) -> None:
    from ehrcohort.terminology.codes import dotted
    from ehrcohort.terminology.drugs import label_name

    say(f"Patient {patient.patient_id} · {cohort} · {patient.split} set", "bold")
    if patient.deceased:
        say(death(patient))
    if not patient.order_known:
        say("The source does not say in which order these visits took place.")
    for position, visit in enumerate(patient.visits):
        # Plain lines, because tables take seconds to lay out for a long record.
        codes = (f"{code.kind.capitalize():<11}{code.name} ({dotted(code)})" for code in visit.codes)
        drugs = [f"{o.name} ({label_name(o.atc3) if o.atc3 else 'unmapped'})" for o in visit.orders]
        say(f"\n{visit_title(patient, position)} · {visit.visit_id}", "bold")
        say(
            "\n".join(
                [*codes, *(f"{'Drug':<11}{drug}" for drug in dict.fromkeys(drugs or ["no medication data"]))]
            )
        )
        if visit.notes:
            say(f"\n{visit.note}")
