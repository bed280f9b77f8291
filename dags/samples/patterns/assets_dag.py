"""One DAG runs whenever another has updated some data."""

from airflow.sdk import DAG, Asset, get_current_context, task

from samples.patterns.arguments import pattern

PRICES = Asset("pattern_prices")


@task(outlets=[PRICES])
def update_prices() -> None:
    get_current_context()["outlet_events"][PRICES].extra = {"rows": 3}


@task
def count_updated_rows() -> int:
    # Several updates can lead to one run.
    events = get_current_context()["triggering_asset_events"].get(PRICES, [])
    return sum(event.extra.get("rows", 0) for event in events)


with DAG("pattern_asset_producer", **pattern(__file__)) as producer:
    update_prices()

with DAG("pattern_asset_consumer", **pattern(__file__, schedule=[PRICES])) as consumer:
    count_updated_rows()
