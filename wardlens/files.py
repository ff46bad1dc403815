"""Files that hold patient data: written whole, for their owner alone, and checked by hash."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ehrcohort.errors import WardlensError


@contextmanager
def written_whole(path: Path) -> Iterator[BinaryIO]:
    """A file that appears complete or not at all, readable by its owner alone."""
    if not path.parent.is_dir() or path.is_dir():
        raise WardlensError(f"{path} cannot be written: name a file in a folder that exists.")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        draft.touch(0o600)
        with draft.open("wb") as file:
            yield file
        draft.replace(path)


def write_whole(path: Path, text: str) -> None:
    with written_whole(path) as file:
        file.write(text.encode())


def make_private_folder(folder: Path) -> Path:
    """Unlike `mkdir(parents=True)`, this makes the missing parents owner-only too."""
    for level in reversed([folder, *folder.parents]):
        if not level.exists():
            level.mkdir(0o700, exist_ok=True)
    return folder


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
