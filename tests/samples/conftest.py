import pytest


@pytest.fixture
def in_step(stack):
    """Removes the days that earlier tests loaded into the shared `sales` without ever running `customers`."""
    stack.sql("DELETE FROM sales WHERE sale_date NOT IN (SELECT sale_date FROM customer_invoices)")
