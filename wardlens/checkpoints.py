"""The saved epochs of a training run, kept with their hashes so that it never goes on from a damaged one."""

import shutil
from pathlib import Path

from ehrcohort.progress import Progress, Reporter
from wardlens.files import sha256_of, write_whole


def sound(scratch: Path, signature: str) -> Path:
    """The folder for a run's checkpoints, cleared of those that have another signature or fail their hash."""
    folder = scratch / f"epochs-{signature[:12]}"
    for other in set(scratch.glob("epochs-*")) - {folder}:
        shutil.rmtree(other)
    folder.mkdir(0o700, exist_ok=True)
    for checkpoint in folder.glob("*.safetensors"):
        noted = checkpoint.with_suffix(".sha256")
        if not noted.exists() or noted.read_bytes() != sha256_of(checkpoint).encode():
            checkpoint.unlink()
    return folder


def noting_hashes(folder: Path, report: Reporter) -> Reporter:
    """Training reports an epoch's values just after saving it under the stage's name."""

    def note(progress: Progress) -> None:
        if progress.values and (checkpoint := folder / f"{progress.stage}.safetensors").exists():
            write_whole(checkpoint.with_suffix(".sha256"), sha256_of(checkpoint))
        report(progress)

    return note
