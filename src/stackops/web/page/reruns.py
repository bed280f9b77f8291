"""What it takes to run some days of a DAG again, with everything downstream, once."""

import hashlib
from collections import defaultdict
from datetime import date
from enum import StrEnum

from sqlalchemy import text

from stackkit.links.link import Link
from stackkit.periods import Period
from stackops.pipelines import plan, private
from stackops.pipelines.looking import View
from stackops.pipelines.rerun import run_again

MOST_RUNS = 1_000  # They are cleared in one transaction, which the scheduler has to wait for.

LATEST = text("""
    SELECT s.id FROM dag_version v JOIN serialized_dag s ON s.dag_version_id = v.id
    WHERE v.dag_id = :dag_id ORDER BY v.version_number DESC LIMIT 1
""")


class Action(StrEnum):
    CLEAR = "clear"
    CREATE = "create"
    UNDER_WAY = "under way"
    FOLLOWS = "follows"  # Its upstream is under way. The keeper runs it afterwards; now would make it twice.
    LEFT = "left"  # Its plain sensor would pass at once, on an upstream that has yet to follow.


NOW = (Action.CLEAR, Action.CREATE)
Steps = dict[str, dict[Period, Action]]


def prepare(view: View, dag_id: str, first: date, last: date) -> Steps:
    chosen = plan.make(view, dag_id, first, last, upstream=False, downstream=False)[dag_id]
    view.history.load(dag_id, view.cadence(dag_id), chosen)
    steps = {dag_id: {period: _action(view, dag_id, period) for period in sorted(chosen)}}
    for name, links in plan.in_order(view).items():
        if name != dag_id and not view.entry(name).shape.twin:
            reached = [link for link in links if steps.get(link.upstream)]
            if found := _downstream(view, name, reached, steps):
                steps[name] = found
    if sum(map(len, steps.values())) > MOST_RUNS:
        raise plan.Refused(f"That is more than {MOST_RUNS:,} runs. Take fewer days, or use `stack backfill`.")
    return steps


def digest(steps: Steps) -> str:
    """Differs if other runs would be started, so that nothing runs that the preview did not show."""
    started = [(name, period.start.isoformat()) for name, period in _started(steps)]
    return hashlib.sha256(repr(sorted(started)).encode()).hexdigest()


def carry_out(view: View, steps: Steps, reason: str, who: str) -> int:
    """The caller commits them together, so no sensor can pass on an upstream that is about to be cleared."""
    return sum(run_again(view, name, period, reason, who) for name, period in _started(steps))


def _started(steps: Steps) -> list[tuple[str, Period]]:
    return [(name, period) for name, each in steps.items() for period in each if each[period] in NOW]


def _action(view: View, dag_id: str, period: Period) -> Action:
    run = view.run(dag_id, period)
    if run and not run.finished:
        return Action.UNDER_WAY
    return Action.CLEAR if run and run.live else Action.CREATE


def _downstream(view: View, dag_id: str, links: list[Link], steps: Steps) -> dict[Period, Action]:
    if not all(link.follow for link in links):
        plain = plain_links(view, dag_id)
        links = [link for link in links if link.follow or link in plain]
    held: dict[Period, set[Action]] = defaultdict(set)
    for link in links:
        upstream = steps[link.upstream]
        for period in plan.waiting_for(view, dag_id, link, set(upstream)):
            above = {upstream.get(each) for each in view.upstream_periods(dag_id, period, link)}
            reasons = held[period]
            if Action.LEFT in above or (Action.FOLLOWS in above and not link.follow):
                reasons.add(Action.LEFT)
            elif link.follow and above & {Action.UNDER_WAY, Action.FOLLOWS}:
                reasons.add(Action.FOLLOWS)
    view.history.load(dag_id, view.cadence(dag_id), held)
    found = {}
    for period in sorted(held):
        if view.run(dag_id, period):  # A day that never ran has read nothing.
            action = _action(view, dag_id, period)
            later = [each for each in (Action.LEFT, Action.FOLLOWS) if each in held[period]]
            found[period] = later[0] if later and action in NOW else action
    return found


def plain_links(view: View, dag_id: str) -> set[Link]:
    """Those of plain ExternalTaskSensors. In a Shape they look like `wait_for(follow=False)`."""
    dag = private.serialized_dag(view.session, view.session.scalar(LATEST, {"dag_id": dag_id}))
    plain = [task for task in dag.tasks if "link_options" not in task.template_fields]
    return {link for task in plain if (link := Link.of_task(task))}
