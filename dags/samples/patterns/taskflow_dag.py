"""Pass values between functions and classic operators."""

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task

from samples.patterns.arguments import pattern


@task(multiple_outputs=True)
def summarise(listing: str) -> dict[str, int]:
    amounts = [int(amount) for amount in listing.split()]
    return {"orders": len(amounts), "revenue": sum(amounts)}


@task
def average(revenue: int, orders: int) -> str:
    return f"{revenue / orders:.2f}"


with DAG("pattern_taskflow", **pattern(__file__)) as dag:
    amounts = BashOperator(task_id="list_amounts", bash_command="echo 10 20 60")
    summary = summarise(amounts.output)  # type: ignore[arg-type]
    BashOperator(
        task_id="report",
        # Through the environment: a value templated into the command would be run as shell code.
        env={"AVERAGE": average(summary["revenue"], summary["orders"])},  # type: ignore
        bash_command='echo "The average order is $AVERAGE"',
    )
