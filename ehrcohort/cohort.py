"""Reads a folder of stored records.

The folder holds `report.json` and six Parquet tables. Rows are tied by order and counts, not by joins:

| Table    | Row order          | Columns |
|----------|--------------------|---------|
| patients | any                | patient_id, split, deceased, death_date, order_known, allergies, |
|          |                    | visit_count |
| visits   | patient, then time | visit_id, date, age, sex, site, visit_type, died, order_count, note_count, |
|          |                    | codes and drugs (lists of distinct rows of those tables, never null), |
|          |                    | stopped (those drugs that ended a day or more before the stay did) |
| codes    | any                | kind, system, code, name, group, group_name |
| drugs    | any                | name, ingredients, atc3, label, route |
| orders   | visit, then start  | drug (a row of drugs), dose, start, stop |
| notes    | visit, then time   | text, category |

Orders and notes stay on disk and are read a row group at a time, so a cohort of any size opens quickly.
"""

import json
import threading
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import csr_array

from ehrcohort.errors import WardlensError
from ehrcohort.records import Code, Note, Order, Patient, Split, Visit
from ehrcohort.tasks import multi_hot

_PATIENTS_PER_READ = 2000


class Cohort:
    """Stored records, read-only and safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        self.report: dict[str, Any] = json.loads((folder / "report.json").read_text(encoding="utf-8"))
        self.patient_table = pq.ParquetFile(folder / "patients.parquet").read().combine_chunks()
        self.visit_table = pq.ParquetFile(folder / "visits.parquet").read().combine_chunks()
        self.codes = [Code(**row) for row in pq.ParquetFile(folder / "codes.parquet").read().to_pylist()]
        self.drugs = [
            Order(**row | {"ingredients": tuple(row["ingredients"])})
            for row in pq.ParquetFile(folder / "drugs.parquet").read().to_pylist()
        ]
        self.patient_ids: list[str] = self.patient_table["patient_id"].to_pylist()
        self.visit_starts = _starts(self.patient_table["visit_count"])
        self._rows = {patient_id: row for row, patient_id in enumerate(self.patient_ids)}
        self._orders = _RowsOnDisk(folder / "orders.parquet", self.visit_table["order_count"])
        self._notes = _RowsOnDisk(folder / "notes.parquet", self.visit_table["note_count"])

    def __len__(self) -> int:
        return len(self.patient_ids)

    def __contains__(self, patient_id: str) -> bool:
        return patient_id in self._rows

    def row(self, patient_id: str) -> int:
        if patient_id not in self:
            raise WardlensError(f"Patient {patient_id} was not found in this cohort.")
        return self._rows[patient_id]

    def ids(self, split: Split | None = None) -> list[str]:
        splits = self.patient_table["split"].to_pylist()
        return [id_ for id_, own in zip(self.patient_ids, splits, strict=True) if split in (None, own)]

    def patient(self, patient_id: str) -> Patient:
        """One patient's whole record."""
        return next(self._read([self.row(patient_id)], timed_orders=True, notes=True))

    def patients(
        self, ids: Iterable[str] | None = None, *, timed_orders: bool = False, notes: bool = True
    ) -> Iterator[Patient]:
        """Many records, quickly. Without `timed_orders` each drug appears once a visit, undated."""
        rows = iter(range(len(self)) if ids is None else map(self.row, ids))
        while chunk := list(islice(rows, _PATIENTS_PER_READ)):
            yield from self._read(chunk, timed_orders=timed_orders, notes=notes)

    @cached_property
    def group_names(self) -> dict[str, str]:
        return {code.group: code.group_name for code in self.codes}

    @cached_property
    def visit_codes(self) -> csr_array:
        """Visits × `codes`, true where recorded."""
        return _incidence(self.visit_table["codes"], len(self.codes))

    @cached_property
    def visit_drugs(self) -> csr_array:
        """Visits × `drugs`, true where ordered."""
        return _incidence(self.visit_table["drugs"], len(self.drugs))

    @cached_property
    def label_rates(self) -> dict[str, float]:
        """The share of visits with each drug label. For display: it counts every split."""
        labels = sorted({drug.label for drug in self.drugs if drug.label})
        of_drug = csr_array(multi_hot([[drug.label or ""] for drug in self.drugs], labels))
        return dict(zip(labels, (self.visit_drugs @ of_drug).sum(0) / self.visit_table.num_rows, strict=True))

    @cached_property
    def patient_visits(self) -> csr_array:
        """Patients × visits: multiply by it to go from visits to patients."""
        count = self.visit_table.num_rows
        return csr_array((np.ones(count, bool), np.arange(count), self.visit_starts), (len(self), count))

    def _read(self, rows: Sequence[int], *, timed_orders: bool, notes: bool) -> Iterator[Patient]:
        visit_rows = _spans(self.visit_starts, np.asarray(rows))
        orders = self._orders.of_visits(visit_rows) if timed_orders else None
        texts = self._notes.of_visits(visit_rows) if notes else None
        visits = (self._visit(row, orders, texts) for row in self.visit_table.take(visit_rows).to_pylist())
        for row in self.patient_table.take(rows).to_pylist():
            own = tuple(islice(visits, row.pop("visit_count")))
            yield Patient(visits=own, **row | {"allergies": tuple(row["allergies"])})

    def _visit(self, row: dict[str, Any], orders: Iterator[Any] | None, notes: Iterator[Any] | None) -> Visit:
        codes = [self.codes[index] for index in row.pop("codes")]
        drugs, order_count, note_count = row.pop("drugs"), row.pop("order_count"), row.pop("note_count")
        if orders is None:
            ordered = [self.drugs[index] for index in drugs]
        else:
            ordered = [self._order(*order) for order in islice(orders, order_count)]
        stopped = self._stopped_labels(drugs, row.pop("stopped"))
        return Visit(
            diagnoses=tuple(code for code in codes if code.kind == "diagnosis"),
            procedures=tuple(code for code in codes if code.kind == "procedure"),
            orders=tuple(ordered),
            notes=tuple(Note(*note) for note in islice(notes or (), note_count)),
            stopped=stopped,
            **row,
        )

    def _stopped_labels(self, drugs: list[int], stopped: list[int]) -> tuple[str, ...]:
        if not stopped:
            return ()
        running = {self.drugs[index].label for index in set(drugs).difference(stopped)}
        return tuple(sorted(filter(None, {self.drugs[index].label for index in stopped} - running)))

    def _order(self, drug: int, dose: str | None, start: datetime | None, stop: datetime | None) -> Order:
        # A long record has ten thousand of these, and `dataclasses.replace` is slow.
        own = self.drugs[drug]
        return Order(own.name, own.ingredients, own.atc3, own.label, own.route, dose, start, stop)


class _RowsOnDisk:
    """A table in visit order. Its file stays open, so a new import cannot pull it from under a reader."""

    def __init__(self, path: Path, rows_per_visit: pa.ChunkedArray) -> None:
        self._path, self._file = path, pq.ParquetFile(path, page_checksum_verification=True)
        self._lock = threading.Lock()
        self._visit_starts = _starts(rows_per_visit)
        metadata = self._file.metadata
        self._group_starts = _starts([metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)])

    def of_visits(self, visits: np.ndarray) -> Iterator[tuple[Any, ...]]:
        rows = _spans(self._visit_starts, visits)
        groups = np.searchsorted(self._group_starts, rows, side="right") - 1
        for run in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(groups)) + 1) if len(rows) else ():
            group = int(groups[run[0]])
            columns = self._row_group(group).take(rows[run] - self._group_starts[group]).columns
            # NumPy makes datetimes many times faster than Arrow does.
            yield from zip(*(column.to_numpy().tolist() for column in columns), strict=True)

    def _row_group(self, group: int) -> pa.Table:
        try:
            with self._lock:
                return self._file.read_row_group(group, use_threads=False)
        except (OSError, pa.ArrowException) as error:
            raise WardlensError(
                f"{self._path} was cut short or altered while it was open. Import the records again."
            ) from error


def _starts(counts: pa.ChunkedArray | list[int]) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(np.asarray(counts), dtype=np.int64)])


def _spans(starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The ranges `starts[row]` to `starts[row + 1]` of each row, end to end."""
    lengths = starts[rows + 1] - starts[rows]
    return np.repeat(starts[rows] - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def _incidence(lists: pa.ChunkedArray, width: int) -> csr_array:
    array = lists.combine_chunks()
    columns = array.values.to_numpy().copy()
    return csr_array((np.ones(len(columns), bool), columns, array.offsets.to_numpy()), (len(array), width))
