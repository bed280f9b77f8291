"""Takes made-up events out of the Parquet archives. `scripts/stack samples remove` runs it on a worker."""

import os
from pathlib import Path

ARCHIVES = ("archive/web_events", "twins/archive/web_events")


def remove_samples(data: Path) -> int:
    """Delete files that hold nothing else, rewrite those that also hold real rows, and count both."""
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    is_sample = pc.starts_with(pc.field("event_id"), "SAMPLE-") | pc.starts_with(pc.field("visitor_id"), "SAMPLE-")
    cleaned = 0
    for path in [path for archive in ARCHIVES for path in (data / archive).rglob("*.parquet")]:
        with pq.ParquetFile(path) as file:
            events = file.read()
        real = events.filter(~is_sample)
        if len(real) == len(events):
            continue
        if len(real):
            draft = path.with_name(f".{path.name}.new")
            pq.write_table(real, draft)
            draft.replace(path)
        else:
            path.unlink()
        cleaned += 1
    return cleaned


if __name__ == "__main__":
    files = remove_samples(Path(os.environ.get("STACK_DATA_DIR") or "/opt/airflow/data"))
    print(f"Removed the made-up events of {files} Parquet archives.")
