"""Executes one notebook in this process, with `spark`, `dbutils` and `display`."""

import linecache
import os
import re
import sys
import traceback
import types
from pathlib import Path
from typing import Any, NoReturn

import pyspark.sql.connect.functions
import pyspark.sql.connect.session  # noqa: F401 (loaded before the fork, to be loaded only once)
from pysail.spark import SparkConnectServer
from pyspark.sql import DataFrame, SparkSession

MAX_CHARACTERS = 5 * 1024 * 1024
# In a source file these lines are comments, so ignoring them would look like success.
MAGIC = re.compile(
    r"(?:\A|^# (?:COMMAND -+|Databricks notebook source)$)\s*(?:# DBTITLE.*\s*)?(?:# MAGIC\s+)+"
    r"(%(?!md\b)\w+|!)",
    re.MULTILINE,
)


class NotebookExit(BaseException):
    pass


class Partial:
    """A part of dbutils that says so when asked for more."""

    label = "dbutils"

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"The local stand-in does not support {self.label}.{name}.")


class Widgets(Partial):
    label = "dbutils.widgets"

    def __init__(self, values: dict[str, str]) -> None:
        self._values = dict(values)

    def text(self, name: str, defaultValue: str, *_: object, **__: object) -> None:
        self._values.setdefault(name, defaultValue)

    dropdown = combobox = multiselect = text

    def get(self, name: str) -> str:
        if name not in self._values:
            raise ValueError(f"No input widget named {name} is defined. Pass it as a parameter.")
        return self._values[name]

    def getAll(self) -> dict[str, str]:
        return dict(self._values)


class Notebook(Partial):
    label = "dbutils.notebook"

    def exit(self, value: object) -> NoReturn:
        raise NotebookExit(str(value))


class DBUtils(Partial):
    def __init__(self, parameters: dict[str, str]) -> None:
        self.widgets = Widgets(parameters)
        self.notebook = Notebook()


def display(value: object) -> None:
    if isinstance(value, DataFrame):
        value.show()
    else:
        sys.stdout.write(f"{value}\n")


def execute(path: str, file: str, parameters: dict[str, str], cluster: dict[str, Any]) -> dict[str, Any]:
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    names = vars(module)
    names.update(dbutils=DBUtils(parameters), display=display)
    try:
        source = Path(file).read_text(encoding="utf-8-sig")
        if magic := MAGIC.search(source):
            return {"error": f"The local stand-in does not support {magic[1]} cells. Use Python."}
        # Tracebacks quote the notebook's lines from here.
        linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
        code = compile(source, path, "exec")
        os.environ.update(cluster.get("spark_env_vars", {}))
        if "spark" in source:  # Other notebooks are spared its start.
            names["spark"] = _start_spark(cluster.get("spark_conf", {}))
        exec(code, names)
    except NotebookExit as done:
        result = str(done)
        return {"result": result[:MAX_CHARACTERS], "truncated": len(result) > MAX_CHARACTERS}
    except BaseException as error:  # sys.exit() fails a notebook too.
        frames = error.__traceback__.tb_next if error.__traceback__ else None
        trace = "".join(traceback.format_exception(type(error), error, frames))
        message = f"{type(error).__name__}: {error}"
        return {"error": message[:10_000], "error_trace": trace[-100_000:]}
    return {}


_servers: list[SparkConnectServer] = []  # Sail stops when its server is collected.


def _start_spark(conf: dict[str, str]) -> SparkSession:
    server = SparkConnectServer(ip="127.0.0.1", port=0)
    server.start(background=True)
    _servers.append(server)
    _, port = server.listening_address
    spark = SparkSession.builder.remote(f"sc://127.0.0.1:{port}").getOrCreate()
    for name, value in conf.items():
        if name.startswith("spark.sql."):
            spark.conf.set(name, value)
    return spark
