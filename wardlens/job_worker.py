"""The process behind a `wardlens.jobs.Job`."""

import _thread
import json
import os
import signal
import sys
import threading
import time
import traceback
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from filelock import FileLock

from ehrcohort.errors import plain_message
from ehrcohort.progress import Progress
from wardlens.files import write_whole
from wardlens.jobs import ALIVE, CANCEL, LOG, NEWS, REQUEST

_PULSE_SECONDS = 0.2
# How long cancelled work may take to tidy up.
_GRACE_SECONDS = 3


class _News:
    """What the job tells its watchers."""

    def __init__(self, path: Path) -> None:
        self.path, self.written = path, 0.0
        self.news: dict[str, Any] = {"curves": {}}

    def report(self, progress: Progress) -> None:
        if progress.values:
            self.news["curves"].setdefault(progress.stage, []).append(progress.values)
        is_new = progress.stage != self.news.get("progress", {}).get("stage")
        self.news["progress"] = asdict(progress)
        if is_new or progress.values or time.monotonic() - self.written > _PULSE_SECONDS:
            self.tell()

    def tell(self, **outcome: Any) -> None:
        write_whole(self.path, json.dumps(self.news | outcome))
        self.written = time.monotonic()


def main(folder: Path) -> None:
    os.umask(0o077)
    # A server started in the background hands on an order to ignore interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with FileLock(folder / ALIVE, mode=0o600):
        os.write(sys.stdout.fileno(), b"\n")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        threading.Thread(target=_stop_when_asked, args=[folder], daemon=True).start()
        request, news = json.loads((folder / REQUEST).read_bytes()), _News(folder / NEWS)
        try:
            result = resolve_name(request["function"])(**request["arguments"], report=news.report)
            news.tell(state="done", result=result)
        except Exception as error:
            # Some libraries turn an interrupt into an error of their own.
            if not (folder / CANCEL).exists():
                news.tell(state="failed", message=_explained(error, folder / LOG))


def _stop_when_asked(folder: Path) -> None:
    while folder.exists() and not (folder / CANCEL).exists():
        time.sleep(_PULSE_SECONDS)
    _thread.interrupt_main()
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def _explained(error: Exception, log: Path) -> str:
    if message := plain_message(error):
        return message
    # Where it went wrong, without the error's own text, which can quote records.
    kind = type(error).__name__
    write_whole(log, "".join(traceback.format_tb(error.__traceback__)) + kind + "\n")
    return f"Wardlens met an error of its own ({kind}). Please report it with {log}, which holds no records."


if __name__ == "__main__":
    main(Path(sys.argv[1]))
