"""One task for each item of a list that is known only at run time."""

from collections.abc import Sequence

from airflow.sdk import DAG, Param, get_current_context, task

from samples.patterns.arguments import pattern


@task
def list_quantities() -> list[int]:
    return get_current_context()["params"]["quantities"]


@task(max_active_tis_per_dagrun=2)
def price(quantity: int, unit_price: int) -> int:
    return quantity * unit_price


@task
def total(prices: Sequence[int]) -> int:
    return sum(prices)


with DAG(
    "pattern_mapping",
    **pattern(__file__),
    params={"quantities": Param([1, 2, 3], type="array", items={"type": "integer"})},
) as dag:
    total(price.partial(unit_price=5).expand(quantity=list_quantities()))  # type: ignore
