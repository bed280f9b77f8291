"""What the generator writes is what the sample sources accept."""

from datetime import UTC, date, datetime

from sample_data import periods
from samples.sales.source import SALES
from samples.web_events.source import WEB_EVENTS
from stackkit.intake import ledger
from stackkit.intake.load import load
from stackkit.periods import Cadence
from support.intake import query


def test_every_line_is_loaded(sftp_server, warehouse):
    query(warehouse, f"ALTER DATABASE {warehouse.rpartition('/')[2]} SET stack.bundled = 'on'")
    start, end = (periods.midnight(date(2012, 1, day), UTC) for day in (2, 3))
    for source, cron, file in [
        (SALES, "0 0 * * *", next(periods.sales(start, end, UTC))),
        (WEB_EVENTS, "0 * * * *", next(periods.web_events(start, end))),
    ]:
        folder, name = file.name.split("/")
        sftp_server.put(name, file.content, folder, age=(datetime.now(UTC) - file.period_end).total_seconds())
        period = Cadence(cron, "UTC").period_at(file.period_end - periods.HOUR)
        with ledger.connect("warehouse") as db:
            assert load(db, source, period, (folder, "run")) == file.content.count(b"\n") - 1
