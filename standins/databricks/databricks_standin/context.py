"""What request handlers find in the application."""

from aiohttp import web

from databricks_standin.config import Config
from databricks_standin.engine import Engine
from databricks_standin.store import Store

CONFIG = web.AppKey("config", Config)
STORE = web.AppKey("store", Store)
ENGINE = web.AppKey("engine", Engine)
