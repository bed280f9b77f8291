"""DAGs for the tests of metrics and of the remote worker."""

import time

from airflow.sdk import DAG, Variable, task


@task(queue="remote")
def use_the_stack():
    from airflow.providers.postgres.hooks.postgres import PostgresHook
    from airflow.providers.sftp.hooks.sftp import SFTPHook

    print("The warehouse says", PostgresHook("warehouse").get_first("SELECT 6 * 7")[0])
    print("The drop has sales:", "sales" in SFTPHook("sftp_default").list_directory("/"))
    hold.function("remote_may_end")
    print("The last line")


@task
def hold(variable):
    while not Variable.get(variable, None):
        time.sleep(1)


with DAG("on_remote_worker") as on_remote_worker:
    use_the_stack()

with DAG("running_and_queued") as running_and_queued:
    hold("measured")
    hold.override(task_id="never_taken", queue="nobody")("measured")
