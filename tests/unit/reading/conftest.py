from datetime import UTC, datetime, timedelta

import pytest

from stackkit.intake.reading import RefusedFile, read_batches

DAY = datetime(2010, 12, 1, tzinfo=UTC)


@pytest.fixture
def left_out():
    """The lines that the last `read` left out."""
    return []


@pytest.fixture
def read(tmp_path, left_out):
    """The rows, as tuples, of a file for 1 December 2010 unless `start` says otherwise."""

    def read(content, layout, start=DAY, length=timedelta(days=1), end=None):
        path = tmp_path / "download"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        left_out.clear()
        batches = read_batches(path, layout, start, end or start + length, name="sent.csv", left_out=left_out)
        return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]

    return read


@pytest.fixture
def refusal(read):
    def refusal(*arguments, **options):
        with pytest.raises(RefusedFile) as raised:
            read(*arguments, **options)
        assert str(raised.value).startswith("sent.csv")
        return raised.value

    return refusal
