"""Long work in a process of its own, which outlives the browser tab and the server that started it.

A job is a folder. Its process holds a lock there for as long as it lives, and stops itself when it finds a file
that asks it to. No process id is kept, so no other process can ever be mistaken for the job.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock, Timeout

from ehrcohort.errors import WardlensError
from ehrcohort.progress import Progress
from wardlens.files import make_private_folder, write_whole
from wardlens.locations import APP
from wardlens.store import SCRATCH, digest_of

State = Literal["running", "done", "failed", "cancelled", "died"]

REQUEST, NEWS, CANCEL, ALIVE, LOG = "request.json", "news.json", "cancel", "alive.lock", "error.log"
_DIED = (
    "The work stopped without a word: the machine restarted, or ran out of memory or disk. Start it again."
)


@dataclass(frozen=True, kw_only=True)
class Status:
    """`curves` holds each stage's values by epoch. `message` says why a job failed or died."""

    state: State
    arguments: dict[str, Any]
    started: float
    progress: Progress | None = None
    curves: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    message: str = ""
    result: Any = None


@dataclass(frozen=True)
class Job:
    folder: Path

    @classmethod
    def named(cls, name: str, *, under: Path) -> Self:
        """The job of this name in a workspace, or in the folder of workspaces. Nothing is written yet."""
        return cls(under / SCRATCH / f"job-{digest_of(name)[:12]}")

    def start(self, function: str, arguments: Mapping[str, Any] | None = None) -> None:
        """Calls `function`, written "module:name", with JSON `arguments` and `report=`, and does not wait.

        The function's result must be JSON too.
        """
        request = json.dumps({"function": function, "arguments": arguments or {}, "started": time.time()})
        # A checkout that was never installed is on no path but the server's own.
        search_path = os.pathsep.join(filter(None, [str(APP), os.environ.get("PYTHONPATH")]))
        make_private_folder(self.folder)
        with self._gate():
            if self._is_alive():
                raise WardlensError("That is already running. Wait for it, or cancel it.")
            self._clear()
            write_whole(self.folder / REQUEST, request)
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "wardlens.job_worker", str(self.folder)],
                env=os.environ | {"PYTHONPATH": search_path},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                # Warnings and tracebacks can quote records.
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            assert process.stdout
            with process.stdout:
                process.stdout.read(1)  # Sent once the process holds its lock.
        threading.Thread(target=process.wait, daemon=True).start()

    def status(self) -> Status | None:
        """None if the job was never started, or has been forgotten."""
        if not self.folder.exists():
            return None
        with self._gate():
            is_alive = self._is_alive()
            request, news = _read(self.folder / REQUEST), _read(self.folder / NEWS)
            is_cancelled = (self.folder / CANCEL).exists()
        if not request:
            return None
        if is_alive:
            news["state"] = "running"
        elif "state" not in news:
            news |= {"state": "cancelled"} if is_cancelled else {"state": "died", "message": _DIED}
        if "progress" in news:
            news["progress"] = Progress(**news["progress"])
        return Status(arguments=request["arguments"], started=request["started"], **news)

    def is_running(self) -> bool:
        status = self.status()
        return status is not None and status.state == "running"

    def cancel(self) -> None:
        """Asks the job to stop, which it does within a few seconds."""
        if self.is_running():
            (self.folder / CANCEL).touch(0o600)

    def forget(self) -> None:
        """Clears the outcome of a job that has ended."""
        if self.folder.exists():
            with self._gate():
                if not self._is_alive():
                    self._clear()

    def _gate(self) -> FileLock:
        """Held while starting or looking, since a look takes the job's lock for a moment."""
        return FileLock(self.folder / "gate.lock", mode=0o600)

    def _is_alive(self) -> bool:
        try:
            with FileLock(self.folder / ALIVE, mode=0o600, timeout=0):
                return False
        except Timeout:
            return True

    def _clear(self) -> None:
        for name in (REQUEST, NEWS, CANCEL, LOG):
            (self.folder / name).unlink(missing_ok=True)


def _read(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):  # A power cut can leave an empty file.
        return {}
