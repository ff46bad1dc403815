"""What the Data screen does in the background, and the folder where it keeps workspaces and uploads."""

import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Protocol

from filelock import FileLock, Timeout

from ehrcohort.errors import WardlensError
from ehrcohort.progress import Reporter
from wardlens.files import make_private_folder
from wardlens.jobs import Job
from wardlens.store import MANIFEST, SCRATCH
from wardlens.workspace import Workspace, checked_name

Sample = Literal["mimic", "synthetic"]

SYNTHETIC_PATIENTS = 1000


class Upload(Protocol):
    name: str

    def getvalue(self) -> bytes: ...


def workspace_names(home: Path) -> list[str]:
    return sorted((manifest.parent.name for manifest in home.glob(f"*/{MANIFEST}")), key=str.casefold)


def import_job(home: Path) -> Job:
    return Job.named("import", under=home)


def start_import(
    home: Path,
    name: str,
    source: Path | Sequence[Upload] | Sample,
    *,
    options: Mapping[str, str | None],
    option_files: Mapping[str, Upload | None],
    replace: bool,
) -> None:
    """Imports into `home / name`. Together, `options` and `option_files` are the fields of `ImportOptions`."""
    if checked_name(name).lower() in ("demo", SCRATCH):
        raise WardlensError(f"Wardlens keeps the name {name} for itself. Choose another.")
    if (home / name / MANIFEST).exists() and not replace:
        raise WardlensError(f"Workspace {name} exists. Choose another name, or tick the box to replace it.")
    job, copies = import_job(home), _copies(home)
    make_private_folder(copies.parent)
    with _copies_lock(home):
        if job.is_running():
            raise WardlensError("Another import is running. Wait for it, or cancel it.")
        shutil.rmtree(copies, ignore_errors=True)
        try:
            files = {key: str(save([file], copies / key)) for key, file in option_files.items() if file}
            if not isinstance(source, Path | str):
                source = save(source, copies / "records" / name)
            arguments = {
                "source": source if isinstance(source, str) else str(source.absolute()),
                "target": str(home.absolute() / name),
                "options": {key: value for key, value in options.items() if value},
                "option_files": files,
            }
            job.start(f"{__name__}:run_import", arguments)
        except BaseException:
            shutil.rmtree(copies, ignore_errors=True)
            raise


def run_import(
    source: str, target: str, options: dict[str, Any], option_files: dict[str, str], report: Reporter
) -> None:
    """`source` is an absolute path, or a sample's name."""
    from ehrcohort.importing import ImportOptions
    from ehrcohort.simulator import simulate
    from wardlens.download import download_demo

    copies = _copies(Path(target).parent)
    try:
        if source == "mimic":
            download_demo(copies / source, report=report)
        elif source == "synthetic":
            simulate(copies / source, patients=SYNTHETIC_PATIENTS, seed=0, report=report)
        given: dict[str, Any] = options | {key: Path(path) for key, path in option_files.items()}
        Workspace.import_records(copies / source, target, ImportOptions(**given), report=report)
    finally:
        shutil.rmtree(copies, ignore_errors=True)


def remove_leftovers(home: Path) -> None:
    """An import removes its own copies of uploads, unless it is killed."""
    if _copies(home).exists():
        with suppress(Timeout), _copies_lock(home).acquire(timeout=0):
            if not import_job(home).is_running():
                shutil.rmtree(_copies(home), ignore_errors=True)


def run_training(workspace: str, **options: Any) -> Mapping[Any, str]:
    return Workspace(workspace).train(**options)


def save(uploads: Sequence[Upload], folder: Path) -> Path:
    """Copies uploads into a new folder, and returns it, or the file if there is only one.

    A browser chooses the names, so only their last part is used.
    """
    if not uploads:
        raise WardlensError("Choose the files to upload first.")
    make_private_folder(folder)
    for upload in uploads:
        name = re.split(r"[/\\:]", upload.name)[-1]
        if not name.strip(". ") or re.search(r"[\x00-\x1f]", name):
            raise WardlensError(f"{upload.name!r} cannot be the name of a file. Rename it.")
        path = folder / name
        try:
            path.touch(0o600, exist_ok=False)
        except FileExistsError as error:
            raise WardlensError(
                f"Two files are named {name}. Remove one, or upload their folder as a zip."
            ) from error
        path.write_bytes(upload.getvalue())
    return path if len(uploads) == 1 else folder


def _copies(home: Path) -> Path:
    return home.absolute() / SCRATCH / "uploads"


def _copies_lock(home: Path) -> FileLock:
    """Held from the first copy until the import has started."""
    return FileLock(_copies(home).with_suffix(".lock"), mode=0o600)
