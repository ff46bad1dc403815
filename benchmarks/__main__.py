"""Runs every speed benchmark, each in a process of its own: `python -m benchmarks [DATA_FOLDER]`."""

import argparse
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.scale import SIZES, workspace_of


def runs(data: Path | None, sizes: Sequence[int], kept: Path) -> Iterator[Sequence[object]]:
    """Each benchmark's name and arguments."""
    yield from (["adaptation"], ["gromov"])
    if data:
        mimic = data / "mimic-iv-demo-2.2"
        yield from (["importing", "--demo", mimic], ["alerts", mimic], ["training_race", data])
    yield from (["screens"], ["embeddings"])
    yield ["scale", "--keep", kept, "--patients", *sizes]
    yield from (["screens", workspace_of(kept, size), "--only", "switching"] for size in sizes)
    yield ["scale", "--full"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="holds the open samples that docs/speed.md names")
    parser.add_argument("--patients", type=int, nargs="+", default=SIZES, help="the sizes of cohort")
    arguments = parser.parse_args()
    if not arguments.data:
        print("No data folder was given, so importing, alerts and the training race are skipped.")
    failed = []
    with TemporaryDirectory() as kept:
        for run in runs(arguments.data, arguments.patients, Path(kept)):
            name, *words = map(str, run)
            print("\n##", name, *words, flush=True)
            if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *words]).returncode:
                failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
