"""Reads the file, which has the Astro CLI's format. No message shows a value, since it may be a secret."""

import json
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from stackkit import settings
from stackkit.settings.env_file import REFERENCE
from stackops.declared.uris import connection_from_uri
from stackops.errors import Problem

NAME = "config/airflow_settings.yaml"
PATH = Path("/opt/airflow", NAME)
NOTE = f"Declared in {NAME}. Change it there: each start writes it again."
# By kind, the keys of an entry. The first is its name.
KEYS = {
    "connection": (
        *("conn_id", "conn_type", "conn_host", "conn_port", "conn_schema"),
        *("conn_login", "conn_password", "conn_extra", "conn_uri"),
    ),
    "variable": ("variable_name", "variable_value"),
    "pool": ("pool_name", "pool_slot", "pool_description", "pool_include_deferred"),
}
# The stack writes these connections itself, from the setting that is named.
FROM_SETTINGS = {
    **dict.fromkeys(["warehouse", "warehouse_test"], "WAREHOUSE_URL"),
    **dict.fromkeys(["sftp_default", "sftp_default_test"], "SFTP_HOST"),
    **dict.fromkeys(["databricks_default", "databricks_default_test"], "DATABRICKS_HOST"),
}
LONGEST_NAME, LONGEST_FIELD = 250, 500  # In Airflow's tables.

Item = tuple[str, str]  # Its kind and its name.
Fields = dict[str, Any]
Fill = Callable[[Any], Any]


def names(path: Path = PATH) -> dict[str, set[str]]:
    """By kind. This needs no secret."""
    entries = _entries(path)
    return {kind: {name for each, name in entries if each == kind} for kind in KEYS}


def read(variables: Mapping[str, str], path: Path = PATH) -> dict[Item, Fields]:
    """What Airflow's database should hold, with each ${NAME} filled in."""
    readers = {"connection": _connection, "variable": _variable, "pool": _pool}
    items, mistakes = {}, []
    for (kind, name), entry in _entries(path).items():
        try:
            items[kind, name] = readers[kind](entry, lambda value: _filled(value, variables))
        except Problem as problem:
            mistakes.append(f"{NAME}, {kind} {name}: {problem}")
    if mistakes:
        raise Problem("\n".join(mistakes))
    return items


# ---- The file's shape ----


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:  # YAML would keep the last, in silence.
                raise Problem(f"{NAME}, line {key.start_mark.line + 1}: this key is there already.")
            seen.add(str(key.value))
        mapping = super().construct_mapping(node, deep)
        for key, value in node.value:
            ours = any(key.value in keys for keys in KEYS.values())
            if ours and isinstance(value, yaml.ScalarNode):  # The password 0123 is no octal number.
                mapping[key.value] = None if value.tag.endswith(":null") else value.value
        return mapping


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _load(path: Path) -> Any:
    try:
        return yaml.load(path.read_text("utf-8-sig"), _Loader) if path.exists() else None
    except (OSError, UnicodeDecodeError):
        raise Problem(f"{NAME} must be a readable file in UTF-8.") from None
    except (yaml.YAMLError, ValueError) as error:  # Its own message would quote the line.
        where = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise Problem(f"{NAME}{where}: this is not YAML. Check the indentation, and put values in quotes.") from None


def _entries(path: Path) -> dict[Item, Fields]:
    top = _mapping(_load(path), ("airflow",), NAME)
    lists = _mapping(top.get("airflow"), tuple(f"{kind}s" for kind in KEYS), f"{NAME}, airflow")
    entries: dict[Item, Fields] = {}
    for kind, keys in KEYS.items():
        if not isinstance(listed := lists.get(f"{kind}s", []), list):
            raise Problem(f"{NAME}: {kind}s must be a list, whose entries begin with `- {keys[0]}:`.")
        for number, given in enumerate(listed, 1):
            where = f"{NAME}, entry {number} of {kind}s"
            entry = _mapping(given, keys, where)
            if set(entry) <= {"conn_extra"}:  # The blank entries that `astro dev init` writes.
                continue
            name = _name(kind, entry.get(keys[0]), where)
            if (kind, name) in entries:
                raise Problem(f"{NAME} declares the {kind} {name} twice.")
            entries[kind, name] = entry
    return entries


def _mapping(given: Any, keys: tuple[str, ...], where: str) -> Fields:
    """Without its blank keys."""
    if not isinstance(given, dict | None):
        raise Problem(f"{where} must hold keys, such as `{keys[0]}:`.")
    for key in (key for key in given or {} if key not in keys):
        nearest = get_close_matches(str(key), keys, n=1)
        advice = f"Did you mean {nearest[0]}?" if nearest else f"The keys are {', '.join(keys)}."
        shown = f"the key {key}" if re.fullmatch(r"[a-z_]+", str(key)) else "a key"  # Not `conn_password:secret`.
        raise Problem(f"{where}: {shown} is unknown. {advice}")
    return {key: value for key, value in (given or {}).items() if value is not None}


def _name(kind: str, name: Any, where: str) -> str:
    pattern = r"[\w#!().:/\\-]+" if kind == "connection" else r"[^\0\n]+"
    if not (isinstance(name, str) and re.fullmatch(pattern, name) and "${" not in name and len(name) <= LONGEST_NAME):
        raise Problem(f"{where} needs a {KEYS[kind][0]}: a plain name of up to {LONGEST_NAME} characters.")
    if kind == "connection" and name in FROM_SETTINGS:
        raise Problem(f"{where}: the stack writes {name} itself. Set {FROM_SETTINGS[name]} in .env, or use another id.")
    return name


# ---- One entry ----


def _filled(value: Any, variables: Mapping[str, str]) -> Any:
    """After the YAML is parsed, so that a secret can hold any character."""

    def replace(match: re.Match[str]) -> str:
        if match[0] == "$${":
            return "${"
        if (name := match["name"]) is None:
            raise Problem("a ${ must begin ${NAME} or ${NAME:-default}. For the text ${ itself, write $${.")
        if name in settings.ALL:
            raise Problem(f"{name} is one of the stack's own settings. Give your value another name in .env.")
        if not variables.get(name) and match["default"] is None:
            raise Problem(f"it needs {name}, which .env does not set.")
        return variables.get(name) or match["default"]

    if isinstance(value, dict):
        return {str(key): _filled(each, variables) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, variables) for each in value]
    if isinstance(value, str):
        return re.sub(rf"\$\$\{{|{REFERENCE}|\$\{{", replace, value)
    if not isinstance(value, int | float | None):
        raise Problem("it holds a value that JSON cannot.")
    return value


def _text(entry: Fields, key: str, fill: Fill) -> str:
    if not isinstance(text := fill(entry.get(key, "")), str) or "\0" in text:
        raise Problem(f"{key} must be text. Put it in quotes.")
    return text


def _json(value: Any, fill: Fill) -> Any:
    """JSON text is parsed before it is filled in, so that a quote in a secret does not end a string."""
    if not isinstance(value, str):
        return fill(value)
    try:
        return fill(json.loads(value))
    except ValueError:
        return json.loads(fill(value))


def _connection(entry: Fields, fill: Fill) -> Fields:
    if uri := _text(entry, "conn_uri", fill):
        if any(value for key, value in entry.items() if key not in ("conn_id", "conn_uri")):
            raise Problem("give either conn_uri or the other keys.")
        fields = connection_from_uri(uri)
    else:
        fields = {key: _text(entry, f"conn_{key}", fill) for key in ("host", "port", "schema", "login", "password")}
        fields["conn_type"] = _text(entry, "conn_type", fill)
        try:
            fields["extra"] = _json(entry.get("conn_extra") or {}, fill)
        except ValueError:
            fields["extra"] = None
    if not fields["conn_type"]:
        raise Problem("it needs a conn_type, such as postgres or generic.")
    if not isinstance(fields["extra"], dict):
        raise Problem("conn_extra must be keys with values, or a JSON object.")
    if not re.fullmatch(r"\d{1,5}", port := str(fields["port"] or 0)) or int(port) > 65535:
        raise Problem("conn_port must be a port from 1 to 65535.")
    if any(len(fields[key] or "") > LONGEST_FIELD for key in ("conn_type", "host", "schema")):
        raise Problem(f"its type, host and schema can each have {LONGEST_FIELD} characters.")
    return {key: value or None for key, value in (fields | {"port": int(port), "description": NOTE}).items()}


def _variable(entry: Fields, fill: Fill) -> Fields:
    if "variable_value" not in entry:
        raise Problem('it needs a variable_value. For an empty one, write "".')
    given = entry["variable_value"]
    value = fill(given)
    if isinstance(given, str) and value != given and given.lstrip().startswith(("{", "[")):
        try:
            value = _json(given, fill)
        except ValueError:
            value = fill(given)  # It only looks like JSON.
    return {"val": value if isinstance(value, str) else json.dumps(value), "description": NOTE}


def _pool(entry: Fields, fill: Fill) -> Fields:
    if not re.fullmatch(r"-1|\d{1,9}", slots := _text(entry, "pool_slot", fill)):
        raise Problem("pool_slot must be a whole number, or -1 for no limit.")
    if (deferred := _text(entry, "pool_include_deferred", fill).lower()) not in ("", "true", "false"):
        raise Problem("pool_include_deferred must be true or false.")
    description = _text(entry, "pool_description", fill) or NOTE
    return {"slots": int(slots), "include_deferred": deferred == "true", "description": description}
