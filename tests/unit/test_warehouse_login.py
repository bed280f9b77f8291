"""What `stack warehouse-login` refuses before it changes anything."""

import json

import pytest

from stackctl.errors import Problem
from stackctl.main import parser
from stackctl.stack import Stack


@pytest.mark.parametrize(
    ("arguments", "settings", "expected"),
    [
        (["a; DROP"], {}, "cannot name a login"),
        (["pgbouncer"], {}, "cannot name a login"),
        (["--bind=everywhere"], {}, "IPv4"),
        (["--port=0"], {}, "not a port"),
        (["bi"], {"WAREHOUSE_URL": "postgresql://outside/db"}, "CREATE ROLE bi"),
        ([], {}, "On a target"),
        (["--port=5544"], {"COMPOSE_PROFILES": "readers"}, "On a target"),
    ],
)
def test_a_refusal(tmp_path, arguments, settings, expected):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/.deployed").write_text(json.dumps({"target": "production", "commit": "a", "subject": "b"}))
    args = parser().parse_args(["warehouse-login", *arguments])
    with pytest.raises(Problem, match=expected):
        args.run(args, Stack(tmp_path, settings))
    assert not (tmp_path / ".env").exists()
