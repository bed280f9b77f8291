"""The instances of a mapped task, on Airflow's real schema."""

from airflow.providers.standard.operators.bash import BashOperator

from stackops.airflow_compat.instances import most_telling_map_index
from support.pipelines import quiet_dag, work


def test_the_log_of_a_mapped_task_is_that_of_the_instance_that_failed(metadata):
    with quiet_dag("mapped") as dag:
        BashOperator.partial(task_id="each").expand(bash_command=["true"] * 3) >> work()
    metadata.add_dag(dag)
    run = metadata.add_run("mapped", "2020-03-02", "running")
    metadata.set_task(run, "each", "success", map_index=0)
    assert most_telling_map_index(metadata.session, "mapped", run.run_id, "each") == 1
    metadata.set_task(run, "each", "failed", map_index=2)
    assert most_telling_map_index(metadata.session, "mapped", run.run_id, "each") == 2
    assert most_telling_map_index(metadata.session, "mapped", run.run_id, "work") is None
