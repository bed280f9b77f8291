# Each Airflow process has a random id. It becomes `instance`, which keeps two schedulers apart.
- {source_labels: [service_instance_id], target_label: instance}
- {action: labeldrop, regex: "service_.*|telemetry_.*|scope_.*"}
# Durations keep their sum and count. Their buckets come in a form that Prometheus cannot use.
- {action: drop, source_labels: [vmrange], regex: ".+"}
