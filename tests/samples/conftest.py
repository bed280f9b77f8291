import pytest


@pytest.fixture
def in_step(stack):
    """Removes the days that earlier tests loaded into the shared `sales` without ever running `customers`."""
    stack.sql("DELETE FROM sales WHERE sale_date NOT IN (SELECT sale_date FROM customer_invoices)")


@pytest.fixture(autouse=True)
def _windows_off(request):
    """These two follow days of `sales` that other tests load. A test that wants them asks for `windows_on`."""
    if "stack" in request.fixturenames:
        stack = request.getfixturevalue("stack")
        for dag_id in ("customer_segments", "revenue_7d"):
            stack.wait_for_dag(dag_id)
            stack.pause(dag_id, paused="windows_on" not in request.fixturenames)


@pytest.fixture
def windows_on():
    """Keeps `customer_segments` and `revenue_7d` switched on."""
