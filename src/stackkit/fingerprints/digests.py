"""A file's digest, from what the file means. One that cannot be read as its kind counts byte for byte."""

import hashlib
import json
import re
from pathlib import PurePosixPath
from typing import Any

import yaml

from stackkit.fingerprints import python, sql
from stackkit.fingerprints.deployment import Deployment, parse

LENGTH = 16
NOTEBOOK = re.compile(r"(#|--|//) Databricks notebook source")
TEMPLATE_SUFFIXES = (".j2", ".jinja", ".jinja2")


def digest(name: str, deployment: Deployment) -> str | None:
    """None for a file with no code in it, such as most `__init__.py`."""
    try:
        meaning = _meaning(name, deployment)
    except (yaml.YAMLError, ValueError, LookupError, TypeError, RecursionError):
        meaning = None
    if meaning == []:
        return None
    content = deployment.read(name).replace(b"\r\n", b"\n") if meaning is None else json.dumps(meaning).encode()
    return hashlib.sha256(content).hexdigest()[:LENGTH]


def _meaning(name: str, deployment: Deployment) -> Any:
    path = PurePosixPath(name.lower())
    if path.suffix in TEMPLATE_SUFFIXES and path.stem.endswith(".sql"):
        path = path.with_suffix("")
    match path.suffix:
        case ".py" | ".sql" | ".scala" | ".r" if header := NOTEBOOK.match(deployment.text(name)):
            return _notebook(deployment.text(name), header[1], path.suffix)
        case ".py":
            tree = deployment.tree(name)
            return tree and python.outline(tree.body)
        case ".sql" | ".hql":
            return sql.tokens(deployment.text(name))
        case ".yml" | ".yaml":
            documents = yaml.compose_all(deployment.read(name), Loader=yaml.CSafeLoader)
            left_out = {"description"} if deployment.in_dbt_project(name) else set()
            return [_yaml(document, left_out) for document in documents]
        case ".json":
            return [json.loads(deployment.read(name), parse_float=lambda digits: {"": digits})]
        case ".ipynb":
            cells = json.loads(deployment.read(name))["cells"]
            return _cells(["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"], ".py")
    return None


def _notebook(text: str, comment: str, suffix: str) -> list[Any]:
    """Databricks keeps a cell in another language as comments that begin with MAGIC."""
    cells = []
    for cell in re.split(rf"(?m)^{comment} COMMAND -+$", text.partition("\n")[2]):
        magic = rf"(?m)^{comment} MAGIC ?(.*)$"
        cells += ["\n".join(re.findall(magic, cell)), re.sub(magic, "", cell)]
    return _cells(cells, suffix)


def _cells(cells: list[str], suffix: str) -> list[Any]:
    found: list[Any] = []
    for cell in cells:
        magic = re.match(r"\s*%+(md|sql|python)\b\S*", cell)
        language = magic[1] if magic else "" if cell.lstrip().startswith("%") else suffix[1:]
        code = cell[magic.end() :] if magic else cell
        if language == "sql":
            found += [statement] if (statement := sql.tokens(code)) else []
        elif language in ("py", "python") and (tree := parse(code)):
            found += python.outline(tree.body)
        elif language != "md" and code.strip():
            found.append(code.strip())
    return found


def _yaml(node: yaml.Node, left_out: set[str]) -> Any:
    if isinstance(node, yaml.MappingNode):
        pairs = [
            (key, value)
            for key, value in node.value
            if not (isinstance(value, yaml.ScalarNode) and str(key.value) in left_out)
        ]
        # A variable is a value for the models, whatever it is called.
        return [node.tag, [[_yaml(k, set()), _yaml(v, set() if k.value == "vars" else left_out)] for k, v in pairs]]
    if isinstance(node, yaml.SequenceNode):
        return [node.tag, [_yaml(item, left_out) for item in node.value]]
    return [node.tag, sql.tokens(node.value) if sql.is_statement(node.value) else node.value]
