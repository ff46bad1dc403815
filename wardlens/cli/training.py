"""`train`."""

from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from wardlens.cli.options import Model, Name, Seed, WorkspacePath
from wardlens.cli.terminal import progress_bars, say
from wardlens.models import TITLES, Preset, kinds, read_config
from wardlens.workspace import DEFAULT_NAME, Workspace


def train(
    workspace: WorkspacePath,
    model: Model = None,
    preset: Annotated[Preset, typer.Option(help="Our best settings, or the published ones.")] = "default",
    seed: Seed = 0,
    device: Annotated[
        str, typer.Option(help="cpu, cuda, cuda:1, mps; auto takes a CUDA GPU if any.")
    ] = "auto",
    name: Name = DEFAULT_NAME,
    config: Annotated[Path | None, typer.Option(help="A TOML or JSON file of settings to change.")] = None,
) -> None:
    """Train the models. If interrupted, the same command goes on from the last epoch."""
    opened, changes = Workspace(workspace), read_config(config) if config else None
    with progress_bars() as report:
        skipped = opened.train(
            model, preset=preset, config=changes, name=name, seed=seed, device=device, report=report
        )
    for kind in kinds(model):
        say(f"Skipped: {skipped[kind]}" if kind in skipped else f"{TITLES[kind]} is trained.")
    say(f"Next: wardlens serve {quote(workspace)}")
