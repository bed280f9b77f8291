# For `promtool test rules`, which tests/servers/test_alert_rules.py runs. A value stands for one minute.
rule_files: [etc/alerts.yml]
tests:
  - name: a process that never started is missed
    alert_rule_test:
      - {eval_time: 2m, alertname: NoScheduler}
      - eval_time: 4m
        alertname: NoScheduler
        exp_alerts:
          - &no-scheduler
            exp_labels: {severity: critical}
            exp_annotations:
              summary: No scheduler is alive, so no task starts. See the log of airflow-scheduler.

  - name: one of two schedulers is enough
    input_series:
      - {series: 'airflow_scheduler_heartbeat_total{instance="a"}', values: 0+12x5}
      - {series: 'airflow_scheduler_heartbeat_total{instance="b"}', values: 0+12x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: NoScheduler}
      - {eval_time: 26m, alertname: NoScheduler, exp_alerts: [*no-scheduler]}

  - name: a restart is no alarm, but a process that hangs or ends is
    input_series:
      - {series: 'airflow_triggerer_heartbeat_total{instance="a"}', values: 0+12x5}
      - {series: 'airflow_triggerer_heartbeat_total{instance="b"}', values: _x6 0+12x9 108x10}
      - {series: airflow_dag_processor_heartbeat_total, values: 0+12x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: NoTriggerer}
      - {eval_time: 15m, alertname: NoDagProcessor}
      - eval_time: 22m
        alertname: NoTriggerer
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No triggerer is alive, so no waiting task resumes. See the log of airflow-triggerer.
      - eval_time: 22m
        alertname: NoDagProcessor
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No DAG processor is alive, so edits are not seen. See the log of airflow-dag-processor.

  - name: import errors count between the rounds of parsing, until they are mended
    input_series:
      - {series: airflow_dag_processing_import_errors, values: 2 _x7 2 _x7 0}
    alert_rule_test:
      - eval_time: 15m
        alertname: DagImportErrors
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 2 DAG file(s) cannot be imported. Run scripts/stack check.}
      - {eval_time: 17m, alertname: DagImportErrors}

  - name: a busy queue is fine, one where nothing runs is not
    input_series:
      - {series: 'airflow_ti_queued{queue="default", dag_id="a"}', values: 40x20}
      - {series: 'airflow_ti_running{queue="default", dag_id="b"}', values: 16x20}
      - {series: 'airflow_ti_queued{queue="remote", dag_id="a"}', values: 1x20}
      - {series: 'airflow_ti_running{queue="remote", dag_id="a"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: QueueNotServed}
      - eval_time: 16m
        alertname: QueueNotServed
        exp_alerts:
          - exp_labels: {severity: warning, queue: remote}
            exp_annotations:
              summary: Tasks wait in the queue remote and none runs. Start a worker for it, or add slots.

  - name: a full pool matters only if tasks wait for it
    input_series:
      - {series: 'airflow_pool_open_slots{pool_name="wanted"}', values: 0x40}
      - {series: 'airflow_pool_scheduled_slots{pool_name="wanted"}', values: 3x40}
      - {series: 'airflow_pool_open_slots{pool_name="just_full"}', values: 0x40}
      - {series: 'airflow_pool_scheduled_slots{pool_name="just_full"}', values: 0x40}
    alert_rule_test:
      - eval_time: 31m
        alertname: PoolFull
        exp_alerts:
          - exp_labels: {severity: warning, pool_name: wanted}
            exp_annotations:
              summary: Tasks have waited 30 minutes for the pool wanted. Give it more slots.
