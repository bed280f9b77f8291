# What Airflow cannot report about itself. Failed and late runs have their own alerts: docs/alerts.md.
groups:
  - name: airflow
    rules:
      # A process that is gone sends nothing at all, hence `or vector(0)`.
      - alert: NoScheduler
        expr: (sum(increase(airflow_scheduler_heartbeat_total[2m])) or vector(0)) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No scheduler is alive, so no task starts. See the log of airflow-scheduler.

      - alert: NoTriggerer
        expr: (sum(increase(airflow_triggerer_heartbeat_total[2m])) or vector(0)) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No triggerer is alive, so no waiting task resumes. See the log of airflow-triggerer.

      - alert: NoDagProcessor
        expr: (sum(increase(airflow_dag_processor_heartbeat_total[2m])) or vector(0)) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No DAG processor is alive, so edits are not seen. See the log of airflow-dag-processor.

      # This number is sent only after a round of parsing, which can be five minutes apart.
      - alert: DagImportErrors
        expr: max(last_over_time(airflow_dag_processing_import_errors[15m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} DAG file(s) cannot be imported. Run scripts/stack check."

      - alert: QueueNotServed
        expr: max by (queue) (airflow_ti_queued) > 0 unless max by (queue) (airflow_ti_running) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tasks wait in the queue {{ $labels.queue }} and none runs. Start a worker for it, or add slots.

      - alert: PoolFull
        expr: >-
          max by (pool_name) (airflow_pool_open_slots) <= 0
          and max by (pool_name) (airflow_pool_scheduled_slots) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Tasks have waited 30 minutes for the pool {{ $labels.pool_name }}. Give it more slots.
