"""Printing. Record text is never read as markup or as a terminal command."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars
from rich.table import Table
from rich.text import Text

from ehrcohort.progress import Progress, Reporter


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def say(text: str, style: str = "") -> None:
    Console().print(Text(printable(text), style), soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        table.add_column(Text(column), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable("" if cell is None else str(cell))) for cell in row))
    if table.rows:
        say(f"\n{title}", "bold")
        Console().print(table)


@contextmanager
def progress_bars() -> Iterator[Reporter]:
    """A bar for each stage, on standard error. In a log, where nothing can move, a line for each epoch."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(20), TimeElapsedColumn()
    bars = Bars(*columns, TextColumn("{task.fields[note]}"), console=console, disable=not console.is_terminal)
    tasks: dict[str, TaskID] = {}

    def finish() -> None:
        """A stage that stopped early has still finished."""
        for task in bars.tasks:
            bars.update(task.id, total=1, completed=1)

    def report(progress: Progress) -> None:
        values = (f"{_SHOWN[name]} {value:.4g}" for name, value in progress.values.items() if name in _SHOWN)
        note = ", ".join([f"epoch {progress.done:g}", *values]) if progress.values else ""
        is_new = progress.stage not in tasks
        if is_new:
            finish()
            tasks[progress.stage] = bars.add_task(progress.stage, note="")
        bars.update(tasks[progress.stage], completed=progress.done, total=progress.total)
        if note:
            bars.update(tasks[progress.stage], note=note)
        if not console.is_terminal and (is_new or note):
            console.print(Text(f"{progress.stage}: {note}" if note else progress.stage), soft_wrap=True)

    with bars:
        yield report
        finish()


_SHOWN = {"loss": "loss", "validation": "validation score (higher is better)"}
