# Added to the test stack: somewhere for alerts to go, and a way in to the Databricks stand-in.
services:
  alert-sink:
    image: ${IMAGE_PREFIX}-airflow
    pull_policy: never
    command: python /opt/tests/alert_sink.py
    stop_signal: SIGKILL
    volumes: ["./alert_sink.py:/opt/tests/alert_sink.py:ro"]
    depends_on: [secrets]
  databricks:
    ports: ["127.0.0.1::8000"]
