"""Moves sales to the volume and segments back, as Parquet: a workspace cannot reach the warehouse."""

import json
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import stackkit
from stackkit.databricks import Volume

SQL = Path(__file__).with_name("sql")
BATCH_ROWS = 50_000
KEEP_FILES = timedelta(days=7)  # Until then a single notebook can be cleared and finds its input.


def _sql(name: str) -> str:
    return (SQL / f"{name}.sql").read_text(encoding="utf-8")


def export_sales(connection: Any, day: date, volume: Volume) -> str:
    """Upload the customers' invoices up to `day` into an empty folder of this run's own, and return the folder."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema(
        {
            "sale_date": pa.date32(),
            "invoice_no": pa.string(),
            "customer_id": pa.string(),
            "amount": pa.decimal128(38, 18),
        }
    )
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "sales.parquet")
        with connection.cursor(name="sales") as rows, pq.ParquetWriter(file, schema) as writer:
            rows.execute(_sql("export_sales"), {"day": day})
            while batch := rows.fetchmany(BATCH_ROWS):
                writer.write_table(pa.table(list(map(list, zip(*batch, strict=True))), schema=schema))
        connection.commit()
        volume.remove(volume.run_folder)
        volume.upload(file, f"{volume.run_folder}/sales.parquet")
    volume.remove_old_runs(KEEP_FILES)
    return volume.run_folder


def load_segments(connection: Any, day: date, volume: Volume, folder: str, counts: str) -> None:
    """Replace the snapshot of `day`, in one transaction. `counts` is the last notebook's result."""
    import pyarrow.parquet as pq

    expected = sum(json.loads(counts).values())
    parts = [path for path in volume.files(f"{folder}/segments") if path.endswith(".parquet")]
    loaded = 0
    with TemporaryDirectory() as scratch, connection.transaction():
        file = Path(scratch, "part.parquet")
        connection.execute(_sql("lock_day"), {"day": day})
        connection.execute(_sql("delete_day"), {"day": day})
        with connection.cursor() as cursor, cursor.copy(_sql("copy_segments")) as copy:
            for part in parts:
                volume.download(part, file)
                for batch in pq.ParquetFile(file).iter_batches():
                    for row in batch.to_pylist():
                        copy.write_row((day, row["customer_id"], row["segment"]))
                    loaded += batch.num_rows
        if loaded != expected:
            raise ValueError(
                f"{folder}/segments holds {loaded} customers, not the {expected} that were computed, so the "
                f"snapshot of {day} stays as it is. Clear the whole DAG run to compute it again."
            )
    stackkit.record(customers=loaded, **json.loads(counts))
