"""A real worker parses the DAG's file and then renders templates in one process, unlike `dag.test()`."""


def test_h5_a_template_gives_a_twin_the_test_connection_on_a_real_worker(stack):
    databases = {"templated_connection": "warehouse", "templated_connection_test": "warehouse_test"}
    runs = {dag_id: stack.trigger(dag_id) for dag_id in databases}

    for dag_id, run_id in runs.items():
        assert stack.finish(dag_id, run_id) == "success"
        assert f"The template gave <{databases[dag_id]}>." in stack.log(dag_id, run_id, "name_the_database")
