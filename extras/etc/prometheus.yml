# Nothing is scraped: Airflow sends its metrics here, through vmagent.
global:
  evaluation_interval: 30s

rule_files: [alerts.yml]

storage:
  tsdb:
    out_of_order_time_window: 10m  # A delivery that is tried again may arrive after a later one.

# To have the alerts delivered, name your Alertmanager:
# alerting:
#   alertmanagers:
#     - static_configs: [{targets: ["alertmanager.example.com:9093"]}]
