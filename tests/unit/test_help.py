"""Every command's --help shows how to use it."""

import re

import pytest

from stackctl.main import parser

COMMANDS = next(action.choices for action in parser()._actions if isinstance(action.choices, dict))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_an_example(name):
    assert re.search(rf"(?s)examples?:.*stack {name}\b", COMMANDS[name].format_help())
