"""What the stack adds to single services. Every task loads this file, so the others must not pay for it."""

import gc
import os
from typing import Any

from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin

SERVICE = os.environ.get("STACK_SERVICE")


class TuneTheDagProcessor:
    @hookimpl
    def on_starting(self, component: Any) -> None:
        from stackkit.airflow_compat.sensors import serialize_execution_delta
        from stackops.airflow_compat.idling import rest_the_dag_processor
        from stackops.preload import preload_for_parsing

        rest_the_dag_processor()
        serialize_execution_delta()
        preload_for_parsing()


class FreezeImports:
    @hookimpl
    def on_starting(self, component: Any) -> None:
        # The collector would walk all of Airflow again and again, and so copy it into the triggerer's child.
        gc.freeze()


class RestTheTriggerer:
    @hookimpl
    def on_starting(self, component: Any) -> None:
        from stackops.airflow_compat.idling import rest_the_triggerer

        rest_the_triggerer()


class StackopsPlugin(AirflowPlugin):
    name = "stackops"

    if SERVICE == "apiserver":
        from stackops.web import sign_on
        from stackops.web.app import app
        from stackops.web.base_path import AddBasePath
        from stackops.web.sign_on.tokens import NoTokensFromTheUI

        fastapi_root_middlewares = [{"name": "base path", "middleware": AddBasePath}]
        if os.environ.get("OIDC_ISSUER"):
            sign_on.switch_on()
            fastapi_root_middlewares.append({"name": "sign-on", "middleware": NoTokensFromTheUI})
        fastapi_apps = [{"name": "stackkit", "app": app, "url_prefix": "/stackkit"}]
        external_views = [
            {
                "name": "Pipelines",
                "url_route": "pipelines",
                "destination": "nav",
                "nav_top_level": True,
                "href": "stackkit/pipelines/",  # Relative, so it holds under a base_url with a path.
                "icon": "stackkit/pipelines/icon.svg",
            }
        ]
    elif SERVICE == "dag-processor":
        listeners = [TuneTheDagProcessor()]
    elif SERVICE == "triggerer":
        listeners = [FreezeImports(), RestTheTriggerer()]
    elif SERVICE == "scheduler":
        listeners = [FreezeImports()]
