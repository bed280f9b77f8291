"""One file, read as checked batches of rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from stackkit.intake.reading import numbers, packing
from stackkit.intake.reading.csv_file import CsvFile
from stackkit.intake.reading.errors import RefusedFile
from stackkit.intake.reading.layout import Layout
from stackkit.intake.reading.sifting import Sifter
from stackkit.intake.reading.values import Batch, Destination, Table, Values


@dataclass(frozen=True)
class Reader:
    path: Path
    layout: Layout
    start: datetime
    end: datetime
    name: str

    def __post_init__(self) -> None:
        if self.start.tzinfo is None or self.end.tzinfo is None:
            raise ValueError("The period's start and end need a time zone.")

    def batches(self, destination: Destination, left_out: list[int] | None = None) -> Iterator[Batch]:
        try:
            table = self._open()
            left_out = [] if left_out is None else left_out
            left_out += table.titles
            values = Values(table, self.layout, self.start, self.end, destination)
            yield from Sifter(table, self.layout, values, left_out).batches()
        except RefusedFile as refusal:
            refusal.file = self.name
            raise

    def typed_batches(self, left_out: list[int] | None = None) -> Iterator[pa.RecordBatch]:
        types = {
            "integer": pa.int64(),
            "decimal": pa.decimal128(numbers.WHOLE_DIGITS + numbers.DECIMAL_PLACES, numbers.DECIMAL_PLACES),
            "timestamp": pa.timestamp("us", getattr(self.start.tzinfo, "key", None) or "UTC"),
            "date": pa.date32(),
        }
        schema = pa.schema((c.name, types.get(c.kind, pa.string())) for c in self.layout.columns)
        counts = pa.schema(f.with_type(pa.int64()) if pa.types.is_timestamp(f.type) else f for f in schema)
        empty = True
        # As text, pyarrow would not take the offsets of long ago, such as Paris's +00:09:21.
        for batch in self.batches(Destination(instants=frozenset(self.layout.names), microseconds=True), left_out):
            empty = False
            yield pa.RecordBatch.from_arrays(batch.values, self.layout.names).cast(counts).cast(schema)
        if empty:
            yield pa.RecordBatch.from_pylist([], schema)

    def _open(self) -> Table:
        with packing.unpacked(self.path) as stream:
            if not packing.is_workbook(stream):
                return CsvFile(self.path, self.layout)
        from stackkit.intake.reading.workbook import Workbook  # openpyxl is slow to import.

        return Workbook(self.path, self.layout)
