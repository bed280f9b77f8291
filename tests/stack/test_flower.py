"""Flower, under its profile."""

import httpx
import pytest

from support.deployment import free_port
from support.waiting import wait_until

pytestmark = [pytest.mark.long, pytest.mark.disruptive]


def test_it_lists_the_worker_only_to_the_admin_and_goes_when_switched_off(stack):
    with stack.changed_settings(COMPOSE_PROFILES="flower", FLOWER_PORT=str(free_port())):
        url, login = stack.url_of("flower", 5555), ("admin", stack.secret("admin_password"))
        worker = stack.control.container("airflow-worker").id

        def ask(auth):
            return httpx.get(f"{url}/api/workers?refresh=1", auth=auth, trust_env=False, timeout=60)

        assert ask(None).status_code == 401
        assert ask(("admin", "wrong")).status_code == 401
        wait_until(lambda: any(worker in name for name in ask(login).raise_for_status().json()), "Flower's worker")
    assert "flower" not in {each.service for each in stack.control.containers()}
