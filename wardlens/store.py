"""A folder of parts that is always in a good state.

A part (the records, a model, a map) is written as a draft and becomes real only when `manifest.json` is replaced,
in one step. The manifest holds each file's SHA-256, the digests of the parts that a part was made from, and a
checksum of its own.
"""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from ehrcohort.errors import WardlensError
from wardlens.files import sha256_of
from wardlens.version import VERSION

Loaded = TypeVar("Loaded")

FORMAT = 1
MANIFEST = "manifest.json"
PARTS = "parts"
# Drafts, locks and checkpoints. Safe to delete when nothing is running.
SCRATCH = "scratch"
_PART_FOLDERS = "*-" + "[0-9a-f]" * 12


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Part:
    """A `disposable` part is deleted as soon as something that it was made from changes."""

    folder: str
    files: dict[str, str]
    made_from: dict[str, str]
    disposable: bool
    facts: dict[str, Any]

    def __post_init__(self) -> None:
        are_tables = all(isinstance(table, dict) for table in (self.files, self.made_from, self.facts))
        if not are_tables or Path(self.folder).name != self.folder:
            raise ValueError("not a part")

    @cached_property
    def digest(self) -> str:
        return digest_of(self.files)

    def is_current(self, parts: Mapping[str, "Part"]) -> bool:
        return all(
            key in parts and parts[key].digest == digest and parts[key].is_current(parts)
            for key, digest in self.made_from.items()
        )


class Store:
    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path, self.read_only = path, read_only

    def parts(self) -> dict[str, Part]:
        try:
            return dict(_parsed(self.path, (self.path / MANIFEST).read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise WardlensError(
                f"{self.path / MANIFEST} is damaged. Restore it from a backup, or import into a new folder."
            ) from error

    def read(self, key: str, part: Part, load: Callable[[Path], Loaded], *, remedy: str) -> Loaded:
        """Checks the part's files, then loads its folder. `remedy` says how to make the part again."""
        folder = self.path / PARTS / part.folder
        try:
            damaged = next(
                (name for name, sha in part.files.items() if sha256_of(folder / name) != sha), None
            )
            if not damaged:
                return load(folder)
        except FileNotFoundError as error:
            if self.parts().get(key) != part:
                raise WardlensError("The workspace changed while it was being read. Try again.") from error
            damaged = Path(error.filename or "").name
        raise WardlensError(f"{folder / damaged} is missing, cut short or altered. {remedy}")

    @contextmanager
    def write(
        self,
        key: str,
        *,
        made_from: Mapping[str, Part] | None = None,
        disposable: bool = False,
        facts: Mapping[str, Any] | None = None,
    ) -> Iterator[Path]:
        """Yields an empty folder, whose files become the part if the block ends without an error."""
        scratch = self.scratch(key)
        draft = scratch / "draft"
        try:
            lock = FileLock(scratch / "lock", mode=0o600).acquire(timeout=0)
        except Timeout as error:
            raise WardlensError(
                f"Another process is already writing {key} in {self.path}. Wait for it, or stop it."
            ) from error
        with lock:
            try:
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir(0o700)
                yield draft
                part = Part(
                    folder=f"{key.partition('/')[0]}-{uuid.uuid4().hex[:12]}",
                    files={file.name: sha256_of(_sealed(file)) for file in sorted(draft.iterdir())},
                    made_from={name: source.digest for name, source in (made_from or {}).items()},
                    disposable=disposable,
                    facts={**(facts or {}), "version": VERSION},
                )
                self._commit(key, part, draft)
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def scratch(self, key: str) -> Path:
        """A private folder that belongs to whoever writes `key`, and outlives an interrupted write."""
        if self.read_only:
            raise WardlensError(
                "The built-in demo is read-only. Make one of your own with "
                "`wardlens simulate FOLDER` and `wardlens import FOLDER WORKSPACE`."
            )
        self.path.parent.mkdir(parents=True, exist_ok=True)
        folder = self.path / SCRATCH / digest_of(key)[:12]
        for level in (self.path, self.path / PARTS, folder.parent, folder):
            level.mkdir(0o700, exist_ok=True)
        return folder

    def _commit(self, key: str, part: Part, draft: Path) -> None:
        with FileLock(self.path / SCRATCH / "manifest.lock", mode=0o600):
            parts = self.parts() | {key: part}
            if not part.is_current(parts):
                sources = " or ".join(part.made_from)
                raise WardlensError(
                    f"{key} was not saved, because {sources} changed meanwhile. Run it again."
                )
            parts = {name: p for name, p in parts.items() if not p.disposable or p.is_current(parts)}
            manifest = {"format": FORMAT, "parts": {name: asdict(parts[name]) for name in sorted(parts)}}
            manifest["checksum"] = digest_of(manifest)
            next_manifest = self.path / SCRATCH / MANIFEST
            next_manifest.write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
            draft.rename(self.path / PARTS / part.folder)
            _sealed(next_manifest).replace(self.path / MANIFEST)
            in_use = {kept.folder for kept in parts.values()}
            for folder in (self.path / PARTS).glob(_PART_FOLDERS):
                if folder.name not in in_use:
                    shutil.rmtree(folder, ignore_errors=True)


@lru_cache(maxsize=8)
def _parsed(path: Path, content: bytes) -> dict[str, Part]:
    """Every question reads the manifest again, but it rarely changes."""
    manifest = json.loads(content)
    if manifest["format"] > FORMAT:
        raise WardlensError(
            f"{path} was written by a newer Wardlens (workspace format {manifest['format']}; "
            f"this version reads up to {FORMAT}). Upgrade Wardlens to open it."
        )
    # Optional in format 1, so that a manifest can be mended by hand.
    if manifest.pop("checksum", None) not in (None, digest_of(manifest)):
        raise ValueError("altered")
    return {key: Part(**part) for key, part in manifest["parts"].items()}


def _sealed(path: Path) -> Path:
    """Makes a file its owner's alone, and sure to survive a power cut."""
    path.chmod(0o600)
    with path.open("r+b") as file:
        os.fsync(file.fileno())
    return path
