"""Python as plain lists, the same under every version of Python, and without what only people read."""

import ast
from itertools import groupby
from typing import Any

from stackkit.fingerprints import sql

NOT_CODE = {"ctx", "kind", "type_comment", "type_ignores", "str"}
DOCUMENTATION = {"doc_md", "doc_rst"}
LABELS = {"description", "tags", "dag_display_name"}
TAKE_LABELS = {"DAG", "dag", "daily", "hourly", "weekly", "monthly"}


def outline(node: Any) -> Any:
    match node:
        case list():
            return _sequence(node)
        case ast.Constant(value=str(text)):
            return ["SQL", sql.tokens(text)] if sql.is_statement(text) else ["text", text]
        case ast.Constant(value=value):
            return ascii(value)
        case ast.JoinedStr(values=parts):
            text = "".join(
                str(part.value).replace("{", "{{").replace("}", "}}")
                if isinstance(part, ast.Constant)
                else f"{{{sum(isinstance(each, ast.FormattedValue) for each in parts[:position])}}}"
                for position, part in enumerate(parts)
            )
            fields = [outline(part) for part in parts if not isinstance(part, ast.Constant)]
            if not fields:
                text = text.format()
            return outline(ast.Constant(text)) + fields
        case ast.Delete(targets=[ast.Tuple(elts=targets)]):
            return outline(ast.Delete(targets))
        case ast.Call():
            keywords = [each for each in node.keywords if not is_documentation(each, node)]
            return ["Call", outline(node.func), outline(node.args), outline(keywords)]
        case ast.AST():
            # A new version of Python adds fields, which are empty in code that the old one could run.
            values = ((name, getattr(node, name, None)) for name in sorted(set(node._fields) - NOT_CODE))
            outlined = {name: outline(value) for name, value in values}
            return [type(node).__name__, {name: value for name, value in outlined.items() if value not in (None, [])}]
    return node


def is_documentation(keyword: ast.keyword, call: ast.Call) -> bool:
    return keyword.arg in DOCUMENTATION or (keyword.arg in LABELS and called_name(call) in TAKE_LABELS)


def called_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def does_nothing(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _sequence(nodes: list[Any]) -> list[Any]:
    found: list[Any] = []
    for sortable, run in groupby((node for node in nodes if not does_nothing(node)), _is_sortable_import):
        members = list(run)
        found += _imports(members) if sortable else [outline(node) for node in members]
    return found


def _is_sortable_import(node: Any) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom) and node.names[0].name != "*"


def _imports(statements: list[Any]) -> list[list[str]]:
    """In the order of the names that they bind. Of two that bind one name, the later stays the later."""
    names = [
        [alias.asname or alias.name, "." * getattr(each, "level", 0) + (getattr(each, "module", "") or ""), alias.name]
        for each in statements
        for alias in each.names
    ]
    return sorted(names, key=lambda name: name[0])
