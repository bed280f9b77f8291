"""Whether Airflow's services could start with this configuration and these plugins. Run it as a module."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial

from airflow import plugins_manager
from airflow.configuration import conf
from airflow.executors.executor_loader import ExecutorLoader
from airflow.providers_manager import ProvidersManager

from stackops import errors
from stackops.airflow_compat.versions import refuse_untested

READERS: dict[str, Callable[[str, str], object]] = {
    "integer": conf.getfloat,
    "float": conf.getfloat,
    "boolean": conf.getboolean,
}


def mistakes() -> Iterator[str]:
    ProvidersManager().initialize_providers_configuration()
    checks: dict[str, Callable[[], object]] = {
        "[core] executor": ExecutorLoader.import_default_executor_cls,
        "[core] auth_manager": lambda: conf.getimport("core", "auth_manager"),
    }
    for section, description in (conf.configuration_description or {}).items():
        for key, option in description["options"].items():
            if (read := READERS.get(option.get("type"))) and os.environ.get(f"AIRFLOW__{section}__{key}".upper()):
                checks[f"[{section}] {key}"] = partial(read, section, key)
    for name, check in checks.items():
        try:
            check()
        except Exception as error:
            yield f"{name} in config/airflow.env cannot be used: {error}"
    for plugin, reason in plugins_manager.get_import_errors().items():
        yield f"The plugin {plugin} does not load: {reason}"


if __name__ == "__main__":
    errors.run(refuse_untested)
    sys.exit("\n".join(mistakes()) or None)
