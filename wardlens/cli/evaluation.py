"""`evaluate`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated

import typer

from wardlens.cli.options import AsJson, Model, Name, WorkspacePath
from wardlens.cli.terminal import print_json, print_table, progress_bars, say
from wardlens.evaluation.plan import Protocol
from wardlens.models import TITLES, Preset
from wardlens.workspace import DEFAULT_NAME, Workspace

if TYPE_CHECKING:
    from wardlens.evaluation.result import Estimate, Evaluation, Variant

_MARKS = {"better": "better", "worse": "worse", "level": "unclear", "too small": "too few"}


def evaluate(
    workspace: WorkspacePath,
    model: Model = None,
    name: Name = DEFAULT_NAME,
    folds: Annotated[
        int | None, typer.Option(help="Retrain in this many folds, and test every patient.")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(help="Retrain with this many seeds, and average the scores.")
    ] = None,
    protocol: Annotated[Protocol, typer.Option(help="Our cohort and splits, or each paper's.")] = "default",
    preset: Annotated[
        Preset | None, typer.Option(help="Retrain with a preset, not the stored settings.")
    ] = None,
    min_visits: Annotated[
        int, typer.Option(help="Retrain and test on patients with this many usable visits.")
    ] = 1,
    ablations: Annotated[
        bool, typer.Option("--ablations", help="Also retrain without each part, and on fewer patients.")
    ] = False,
    compare: Annotated[
        str | None, typer.Option(help="Another trained model's name, for paired differences.")
    ] = None,
    rules: Annotated[Path | None, typer.Option(help="Interaction rules to use for the DDI rate.")] = None,
    predictions: Annotated[
        Path | None, typer.Option(help="Write every prediction to this Parquet file.")
    ] = None,
    device: Annotated[str, typer.Option(help="Where to retrain, as for `train`.")] = "auto",
    as_json: AsJson = False,
) -> None:
    """Score the models against simple alternatives, on patients that none of them has seen."""
    opened = Workspace(workspace)
    with progress_bars() as report:
        results = opened.evaluate(
            model,
            name=name,
            folds=folds,
            seeds=seeds,
            protocol=protocol,
            preset=preset,
            min_visits=min_visits,
            ablations=ablations,
            compare=compare,
            rules=rules,
            predictions=predictions,
            device=device,
            report=report,
        )
    if as_json:
        print_json(results.as_json())
        return
    for found in results.evaluations.values():
        _print(found)
    for kind, reason in results.skipped.items():
        say(f"Skipped {TITLES[kind]}: {reason}")
    say(f"More, with charts, on the Validation screen: wardlens serve {quote(workspace)}")


def _print(found: "Evaluation") -> None:
    from wardlens.evaluation.terms import CALIBRATED, METRICS
    from wardlens.evaluation.verdict import NO_EVIDENCE, verdict

    kind, overall, lead = found.model, found.overall, found.headlines[0]
    say(f"{TITLES[kind]} on {found.cohort}. {found.design}.", "bold")
    for sentence in (verdict(found), *([NO_EVIDENCE] if found.synthetic else []), *found.remarks):
        say(sentence)
    scores = (
        (metric, *(f"{own[metric].value:.3f}" for own in overall.scores.values())) for metric in overall.leads
    )
    print_table("Scores", ["Measure", *overall.scores], scores)
    leads = (
        (
            metric,
            _interval(overall.scores[kind][metric]),
            overall.best[metric],
            _interval(value, "+"),
        )
        for metric, value in overall.leads.items()
    )
    print_table(
        "Against the best baseline, with 95% intervals", ["Measure", kind, "Best", "Difference"], leads
    )
    if found.interactions:
        rate, rule_set = found.interactions.prescribed_ddi_rate, found.interactions.rule_set
        say(f"\nDDI rate of the real prescriptions: {rate:.3f}. Rules: {rule_set}.")
    if len(values := found.by_seed[lead]) > 1:
        say(f"\n{METRICS[lead][0]} by seed: {', '.join(f'{value:.3f}' for value in values)}")
    _print_variants(f"Compared with {found.provenance.name}", found.compared, found.headlines)
    rates = (
        (
            CALIBRATED[name],
            f"{own.rates.predicted.value:.3f}",
            _interval(own.rates.observed),
            "too few to tell" if found.overall.small else "yes" if own.agrees else "no",
            f"{own.brier_skill.value:+.3f}",
        )
        for name, own in found.calibration.items()
    )
    print_table("Calibration", ["Labels", "Predicted", "Observed", "Agree", "Brier skill"], rates)
    groups = (
        (
            row,
            group.patients,
            f"{group.scores[kind][lead].value:.3f}",
            f"{group.leads[lead].value:+.3f}",
            _MARKS[group.outcome([lead])],
        )
        for rows in found.breakdowns.values()
        for row, group in rows.items()
    )
    title = "By group, and with records cut short: the lead over the best baseline"
    print_table(title, ["", "Patients", METRICS[lead][0], "Lead", ""], groups)
    _print_variants("Ablations", found.ablations, found.headlines)
    made = found.provenance
    say(
        f"\nRecords {made.data_hash[:12]}, settings {made.settings_hash[:12]}, "
        f"seed {', '.join(map(str, made.seeds))}, Wardlens {made.version}.\n"
    )


def _print_variants(title: str, variants: Mapping[str, "Variant"], metrics: Iterable[str]) -> None:
    rows = (
        (name, metric, f"{variant.scores[metric].value:.3f}", _interval(variant.changes[metric], "+"))
        for name, variant in variants.items()
        for metric in metrics
    )
    print_table(title, ["", "Measure", "Score", "Change (95% interval)"], rows)


def _interval(estimate: "Estimate", sign: str = "") -> str:
    return f"{estimate.value:{sign}.3f} [{estimate.low:{sign}.3f}, {estimate.high:{sign}.3f}]"
