"""Single sign-on with an OpenID Connect provider, beside Airflow's own login form."""

import os
from pathlib import Path

from airflow.configuration import conf

OWN_CONFIG = "STACK_OWN_WEBSERVER_CONFIG"


def switch_on() -> None:
    """Call it before the API server builds its login pages."""
    os.environ.setdefault(OWN_CONFIG, conf.get_mandatory_value("fab", "config_file"))
    os.environ["AIRFLOW__FAB__CONFIG_FILE"] = str(Path(__file__).with_name("webserver_config.py"))
    # Airflow's own login lasts for as long as it is used, so nobody's groups would be read again.
    os.environ.setdefault("AIRFLOW__FAB__SESSION_MAX_LIFETIME_MINUTES", "60")
