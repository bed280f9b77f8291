"""Tasks that name a pool which does not exist. Airflow leaves such a task waiting, and says nothing."""

from collections.abc import Collection, Iterator

from stackops.check.findings import Finding
from stackops.check.parsing import Folder
from stackops.pipelines.outline import nearest


def missing_pools(folder: Folder, pools: Collection[str]) -> Iterator[Finding]:
    for dag_id, parsed in folder.dags.items():
        first_users = {task.pool: task.task_id for task in reversed(parsed.dag.tasks)}
        for pool, task_id in first_users.items() if not parsed.outline.twin else ():
            if pool not in pools:
                problem = f"There is no pool {pool!r}, so its tasks would never start.{nearest(pool, pools)}"
                fix = "Correct the name, or create the pool in the UI under Admin, Pools."
                yield Finding("pool", parsed.file, dag_id, task_id, problem, fix)
