"""Tasks that name a pool which does not exist. Airflow leaves such a task waiting, and says nothing."""

from collections.abc import Iterator

from stackops.check.findings import Finding, Unchecked
from stackops.check.known import Known
from stackops.check.parsing import Folder
from stackops.pipelines.outline import nearest


def missing_pools(folder: Folder, known: Known) -> Iterator[Finding | Unchecked]:
    pools = {"default_pool", *known.declared.get("pool", ()), *(known.database.pools if known.database else ())}
    unknown = {key: use for key, use in folder.first_uses(lambda task: [task.pool]).items() if key[1] not in pools}
    if unknown and not known.database:
        yield Unchecked("pool", None, f"Whether these pools exist: {', '.join(sorted({key[1] for key in unknown}))}.")
        return
    for (_, pool), (parsed, task) in unknown.items():
        problem = f"There is no pool {pool!r}, so its tasks would never start.{nearest(pool, pools)}"
        fix = "Correct the name, declare the pool in config/airflow_settings.yaml, or create it under Admin, Pools."
        yield parsed.finding("pool", task, problem, fix)
