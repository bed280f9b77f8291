"""docs/api.md: each public name of stackkit, with its signature and its docstring."""

import ast
import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path
from typing import Any

HEADING = """# API reference

Written by `scripts/generate` from the code. The [manual](../README.md#the-manual) has the examples.
"""
PACKAGES = ("stackkit", "stackkit.alerts", "stackkit.databricks", "stackkit.dbt")


def page(root: Path) -> str:
    parts = [HEADING]
    for package in map(import_module, PACKAGES):
        parts.append(f"## {package.__name__}\n")
        for name in sorted(vars(package).get("__all__") or package._MODULES, key=str.lower):
            parts += [f"### {name}\n", *_describe(name, getattr(package, name))]
    return "\n".join(parts)


def _describe(name: str, thing: Any) -> list[str]:
    if not (inspect.isfunction(thing) or inspect.isclass(thing)):
        return [f"```python\n{name} = {thing!r}\n```\n"]
    # From the source, since the text of an annotation differs between versions of Python.
    node = ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]
    if isinstance(node, ast.FunctionDef):
        return _entry(name, node, _arguments(node), node.returns)
    assert isinstance(node, ast.ClassDef)
    methods = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
    fields = [ast.unparse(each) for each in node.body if isinstance(each, ast.AnnAssign) and node.decorator_list]
    arguments = _arguments(methods["__init__"]) if "__init__" in methods else fields or ["..."]
    documented = [each for each in methods.values() if ast.get_docstring(each) and not each.name.startswith("_")]
    return _entry(name, node, arguments) + [
        part for each in documented for part in _entry(f"{name}.{each.name}", each, _arguments(each), each.returns)
    ]


def _arguments(function: ast.FunctionDef) -> list[str]:
    return [text for text in re.split(r", (?=\*|\w+: )", ast.unparse(function.args)) if text not in ("", "self")]


def _entry(name: str, node: ast.FunctionDef | ast.ClassDef, arguments: list[str], returns: Any = None) -> list[str]:
    listed = ", ".join(arguments)
    if len(name) + len(listed) > 90:
        listed = "\n" + "".join(f"    {each},\n" for each in arguments)
    signature = f"```python\n{name}({listed}){f' -> {ast.unparse(returns)}' if returns else ''}\n```\n"
    return [signature, *([f"{text}\n"] if (text := ast.get_docstring(node)) else [])]
