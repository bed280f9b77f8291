"""A first start shows the samples working, with no click."""

from datetime import date, timedelta

import pytest

from support.sales import assert_invariant


@pytest.mark.first
def test_the_sample_days_turn_green_unaided(stack, windows_on):
    first_start = date.fromisoformat(stack.sql("SELECT min(applied_at)::date AS day FROM stack_migrations")[0]["day"])
    days = [first_start - timedelta(days=back) for back in (3, 2, 1)]
    for dag_id, expected in {
        "sales": days,
        "customers": days,
        "revenue_7d": days[-1:],
        "traffic": days[-1:],
        "customer_segments": days[-1:],
    }.items():
        stack.wait_for_dag(dag_id)
        for day in expected:
            stack.wait_for_day(dag_id, day, timeout=400)
    loaded = stack.sql("SELECT DISTINCT sale_date FROM sales WHERE invoice_no LIKE 'SAMPLE-%' ORDER BY 1")
    assert [row["sale_date"] for row in loaded][:3] == [str(day) for day in days]
    assert stack.sql("SELECT 1 FROM customers LIMIT 1")
    assert_invariant(stack, {})
