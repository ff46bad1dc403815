"""`download`."""

from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from ehrcohort.errors import WardlensError
from wardlens.cli.terminal import progress_bars, say


def download(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    accepted: Annotated[
        bool, typer.Option("--accept-licence", "--yes", help="Accept the licence without being asked.")
    ] = False,
) -> None:
    """Download the open MIMIC-IV demo from PhysioNet, after showing its licence."""
    from wardlens.download import LICENCE, base_address, check_destination, download_demo

    check_destination(folder)
    say("\n\n".join(LICENCE) + "\n")
    if not (accepted or _agrees(f"Accept the licence and download it from {base_address()}?")):
        raise WardlensError("Nothing was downloaded. To accept the licence unasked, pass --accept-licence.")
    with progress_bars() as report:
        download_demo(folder, report=report)
    say(f"Every file matches its published checksum. Next: wardlens import {quote(str(folder))} WORKSPACE")


def _agrees(question: str) -> bool:
    try:
        return typer.confirm(question)
    except typer.Abort:  # No one is there to answer.
        return False
