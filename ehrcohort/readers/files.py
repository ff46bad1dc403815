"""Finds the files of a source, in folders and archives."""

import gzip
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import IO, cast

from ehrcohort.errors import WardlensError
from ehrcohort.readers import limits

TEXT_TABLES = (".csv", ".tsv", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OPENING_BYTES = 4096


@dataclass(frozen=True)
class File:
    """A file on disk, or a member of an archive, which is unpacked only if it is read."""

    name: str
    origin: Path | tuple[zipfile.ZipFile, zipfile.ZipInfo]
    scratch: Path

    @property
    def gzipped(self) -> bool:
        return self.name.lower().endswith(".gz")

    @property
    def suffix(self) -> str:
        return self._plain_name.suffix

    @property
    def stem(self) -> str:
        return plain_word(self._plain_name.stem)

    @property
    def _plain_name(self) -> PurePosixPath:
        return PurePosixPath(self.name.lower().removesuffix(".gz"))

    @cached_property
    def path(self) -> Path:
        with self.reading():
            path = self.origin if isinstance(self.origin, Path) else self._unpack(*self.origin)
            if self.gzipped:
                _check_gzip(self.name, path)
        return path

    def open(self) -> IO[bytes]:
        return cast(IO[bytes], gzip.open(self.path)) if self.gzipped else self.path.open("rb")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns the errors of a damaged or forbidden file into a message that names it."""
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise WardlensError(f"{self.name} is damaged or cut short. Copy or download it again.") from error
        except (PermissionError, FileNotFoundError) as error:
            raise WardlensError(f"{self.name} cannot be opened: {error.strerror}.") from error

    def _unpack(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Path:
        # The member's own name never becomes a path, so it cannot point outside the scratch folder.
        path = scratch_file(self.scratch)
        try:
            with archive.open(member) as packed, path.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        except (RuntimeError, NotImplementedError) as error:
            raise WardlensError(
                f"{self.name} is encrypted or packed in an unusual way. Unzip it and import the folder."
            ) from error
        return path


def plain_word(text: str) -> str:
    """'Patient ID' and 'patient_id' are the same name."""
    return re.sub(r"[\W_]+", "", text.lower())


def scratch_file(scratch: Path) -> Path:
    return Path(mkdtemp(dir=scratch)) / "file"


def files_at(path: Path, scratch: Path) -> list[File]:
    if not path.exists():
        raise WardlensError(f"{path} does not exist.")
    if not path.is_dir():
        return [File(path.name, path, scratch)]
    found = [file for file in path.rglob("*") if file.is_file()]
    # A workspace kept beside the records has tables of the same names.
    imported = {
        file.parent
        for file in found
        if file.name == "report.json" and file.with_name("orders.parquet").exists()
    }
    names = (file.relative_to(path).as_posix() for file in found if file.parent not in imported)
    return [File(name, path / name, scratch) for name in sorted(names) if not _is_litter(name)]


def members(archive: File) -> list[File]:
    with archive.reading():
        opened = zipfile.ZipFile(archive.path)
    entries = sorted(opened.infolist(), key=lambda entry: entry.filename)
    check_unpacked_size(archive.name, sum(entry.file_size for entry in entries), archive.path.stat().st_size)
    return [
        File(f"{archive.name}/{entry.filename}", (opened, entry), archive.scratch)
        for entry in entries
        if not entry.is_dir() and not _is_litter(entry.filename)
    ]


def check_unpacked_size(name: str, unpacked: int, packed: int) -> None:
    allowed = min(limits.UNPACKED_BYTES, max(limits.PACKING_RATIO_FROM_BYTES, limits.PACKING_RATIO * packed))
    if unpacked > allowed:
        raise WardlensError(
            f"{name} unpacks to {unpacked / 1e6:,.0f} MB, past the limit of {limits.UNPACKED_BYTES // 10**9} GB "
            f"or {limits.PACKING_RATIO} times its own size. If it is genuine, unpack it and import the folder."
        )


def _check_gzip(name: str, path: Path) -> None:
    """Unpacking twice would slow every import, so a file is measured only if its opening or its end is suspect."""
    size = path.stat().st_size
    with path.open("rb") as file:
        opening = zlib.decompressobj(wbits=31).decompress(file.read(_OPENING_BYTES))
        # The unpacked size of the last member, modulo 2³². In a file cut short these bytes are arbitrary.
        file.seek(max(size - 4, 0))
        declared = int.from_bytes(file.read(), "little")
    if max(len(opening) / _OPENING_BYTES, declared / max(size, 1)) > limits.PACKING_RATIO:
        with gzip.open(path) as file:
            unpacked = 0
            while chunk := file.read(1 << 20):
                unpacked += len(chunk)
                check_unpacked_size(name, unpacked, size)


def _is_litter(name: str) -> bool:
    """Hidden files, macOS's resource forks and Office's lock files."""
    parts = [part for part in PurePosixPath(name).parts if part != ".."]
    return any(part.startswith((".", "~$")) or part == "__MACOSX" for part in parts)
