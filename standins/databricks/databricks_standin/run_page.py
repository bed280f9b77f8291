"""The page that run_page_url opens. The key in its address opens this run and nothing else."""

import hmac
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from html import escape

from aiohttp import web

from databricks_standin.context import STORE
from databricks_standin.model import Attempt, Progress, Run
from databricks_standin.protocol import ApiError, Json, integer

routes = web.RouteTableDef()
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
STYLE = """
:root { color-scheme: light dark; font-family: system-ui, sans-serif }
body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
th, td { text-align: left; padding: .25rem 1.5rem .25rem 0 }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #8882; padding: .75rem }
"""


@routes.get("/runs/{run_id}")
async def show(request: web.Request) -> web.Response:
    store = request.app[STORE]
    try:
        run = store.run(integer(dict(request.match_info), "run_id"))
    except ApiError:
        run = None
    key = request.query.get("key", "")
    if not (run and key.isascii() and hmac.compare_digest(key, run.page_key)):
        message = "No run matches this link. Open it from the task in Airflow."
        return web.Response(status=404, text=message, headers=HEADERS)
    sections = [_section(attempt, store.output(attempt.id)) for attempt in run.attempts]
    body = (_summary(run) + "".join(sections)).encode(errors="backslashreplace")
    headers = HEADERS if run.current.ended else HEADERS | {"Refresh": "3"}
    return web.Response(body=body, content_type="text/html", charset="utf-8", headers=headers)


def _summary(run: Run) -> str:
    tasks = [
        (a.key, a.number + 1, _state(a), a.cluster_id, _time(a.executed_at), _time(a.end_time)) for a in run.attempts
    ]
    clusters = [
        (c.id, c.job_cluster_key, c.spec.get("num_workers"), _time(c.start_time), _time(c.stop_time))
        for c in run.clusters
    ]
    return (
        f"<!doctype html><html lang=en><title>{escape(run.name)}</title><style>{STYLE}</style>"
        f"<p>Local Databricks stand-in</p><h1>{escape(run.name)}</h1>"
        f"<p>Run {run.id}: <b>{_state(run.current)}</b> {escape(run.current.message)}</p>"
        + _table(("Task", "Attempt", "State", "Cluster", "Started", "Ended"), tasks)
        + _table(("Cluster", "Key", "Workers", "Started", "Stopped"), clusters)
    )


def _section(attempt: Attempt, output: Json) -> str:
    parameters = json.dumps(attempt.parameters, indent=2, ensure_ascii=False)
    blocks = {
        "Parameters": attempt.parameters and parameters,
        "Output": output.get("logs"),
        "Result": output.get("result"),
        "Error": output.get("error_trace") or output.get("error"),
    }
    path = attempt.task["notebook_task"]["notebook_path"]
    return (
        f'<h2 id="task-{attempt.id}">{escape(attempt.key)}, attempt {attempt.number + 1}</h2>'
        f"<p><code>{escape(path)}</code>: <b>{_state(attempt)}</b> {escape(attempt.message)}</p>"
    ) + "".join(f"<h3>{name}</h3><pre>{escape(text)}</pre>" for name, text in blocks.items() if text)


def _table(headings: tuple[str, ...], rows: Sequence[tuple[object, ...]]) -> str:
    if not rows:
        return ""
    lines = ["".join(f"<th>{heading}</th>" for heading in headings)]
    for row in rows:
        lines.append("".join(f"<td>{escape('' if c is None else str(c))}</td>" for c in row))
    return "<p><table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _state(part: Progress) -> str:
    return part.result or part.state


def _time(milliseconds: int) -> str:
    if not milliseconds:
        return ""
    return f"{datetime.fromtimestamp(milliseconds / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
