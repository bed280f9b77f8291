"""Reading a setting. The command line imports this package too, so it needs only the standard library."""

import os
from collections.abc import Mapping
from typing import Any

from stackkit.settings.kinds import Setting
from stackkit.settings.table import SECTIONS

ALL: dict[str, Setting] = {setting.name: setting for section in SECTIONS.values() for setting in section}


class SettingError(ValueError):
    pass


def get(name: str, values: Mapping[str, str] = os.environ) -> Any:
    """The setting as its type. Empty means the default, and a setting that has none is then None."""
    setting = ALL[name]
    text = values.get(name) or setting.default
    if not text:
        return None
    try:
        return setting.kind.parse(text)
    except (ValueError, KeyError, OSError):
        shown = "malformed" if setting.secret else repr(text)
        raise SettingError(f"{name} is {shown}. Set it to {setting.kind.description}.") from None


def mistakes(values: Mapping[str, str]) -> list[tuple[str, str]]:
    """What is wrong with these settings, each with its fix. No value is shown, since it may be a secret."""
    found = []
    for setting in (setting for setting in ALL.values() if values.get(setting.name)):
        try:
            get(setting.name, values)
        except SettingError:
            found.append((f"{setting.name} is malformed.", f"Set it to {setting.kind.description}."))
        if missing := [need for need in setting.needs if not any(map(values.get, need.split(" or ")))]:
            found.append((f"{setting.name} is not enough by itself.", f"Set {' and '.join(missing)} too."))
    return found
