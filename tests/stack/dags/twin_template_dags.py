"""A DAG with a connection in a template, and its twin."""

from airflow.sdk import DAG, task

import stackkit


@task
def name_the_database(rendered):
    print(f"The template gave <{rendered}>.")


with DAG("templated_connection") as dag:
    name_the_database("{{ conn.warehouse.schema }}")

stackkit.create_test_dag(dag)
