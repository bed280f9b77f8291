"""One period of a DAG in this process, as a twin: `stack run`, and the fixture `run_dag`. See docs/developing.md."""
