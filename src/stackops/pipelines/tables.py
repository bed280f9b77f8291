"""Our tables that hold rows for each period of a DAG."""

# With each, the columns of its key besides dag_id and period_start.
PERIOD_TABLES: dict[str, list[str]] = {"finished_runs": [], "link_reads": ["task_id"], "file_reruns": ["task_id"]}
