"""The loops that rest while they have nothing to do still find work."""

from unittest.mock import Mock

import pytest
from airflow.dag_processing.manager import DagFileProcessorManager
from airflow.jobs.job import Job
from airflow.jobs.triggerer_job_runner import TriggerRunnerSupervisor
from airflow.models.trigger import Trigger
from airflow.sdk import DAG

from stackops.airflow_compat import activity, idling


@pytest.fixture(autouse=True)
def restore(monkeypatch):
    for owner, name in [
        (DagFileProcessorManager, "_service_processor_sockets"),
        (TriggerRunnerSupervisor, "load_triggers"),
        (TriggerRunnerSupervisor, "clean_unused"),
    ]:
        monkeypatch.setattr(owner, name, getattr(owner, name))


def test_the_dag_processor_rests_only_with_no_file_in_hand(metadata):
    idling.rest_the_dag_processor()
    manager = DagFileProcessorManager(max_runs=1)
    manager.selector = Mock(select=Mock(return_value=[]))

    manager._run_parsing_loop()
    manager._add_files_to_queue([Mock()], mode="back")
    manager._service_processor_sockets(timeout=0)

    assert [call.kwargs["timeout"] for call in manager.selector.select.mock_calls] == [idling.PARSER_REST, 0]


def test_the_triggerer_looks_after_triggers_while_there_is_one_or_it_runs_one(metadata):
    def one_round():
        supervisor.update_triggers.reset_mock()
        TriggerRunnerSupervisor.run_once(supervisor)
        return supervisor.update_triggers.called

    idling.rest_the_triggerer()
    metadata.session.add(job := Job())
    metadata.session.commit()
    supervisor = Mock(job=job, capacity=10, health_check_threshold=30, queues=None, team_name=None)
    supervisor.load_triggers = lambda: TriggerRunnerSupervisor.load_triggers(supervisor)
    supervisor.clean_unused = lambda: TriggerRunnerSupervisor.clean_unused(supervisor)
    supervisor.running_triggers = set()
    assert not one_round()

    metadata.session.add(Trigger("any.Trigger", {}))
    metadata.session.commit()
    assert one_round()
    assert not one_round()  # No task used it, so it was cleaned up.

    supervisor.running_triggers = {1}
    assert one_round()


def test_a_new_run_its_end_and_a_persons_action_are_signs_of_activity(metadata):
    metadata.add_dag(DAG("etl"))
    signs = [activity.latest(metadata.session), activity.latest(metadata.session)]
    run = metadata.add_run("etl", None, "running", run_type="manual")
    signs.append(activity.latest(metadata.session))
    metadata.set_run(run, "success")
    signs.append(activity.latest(metadata.session))
    metadata.sql("INSERT INTO log (dttm, event) VALUES (now(), 'patch_dag')")
    signs.append(activity.latest(metadata.session))

    assert signs[0] == signs[1]
    assert len(set(signs)) == 4
