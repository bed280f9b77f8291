"""What dbt's manifest says of a project's models, seeds, snapshots, sources and tests."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from graphlib import TopologicalSorter
from pathlib import PurePath
from typing import Any

from stackkit.dbt.command import DAY_VARIABLES

DAY_VARIABLE = re.compile(rf"""\bvar\s*\(\s*["']({"|".join(DAY_VARIABLES)})["']""")
DELETE = re.compile(r"(?i)\bdelete\s+from\b")
CALL = re.compile(r"(\w+)\s*\(")
JINJA_COMMENT = re.compile(r"(?s)\{#.*?#\}")
VIEWS = ("view", "materialized_view")

Node = dict[str, Any]


class Manifest:
    def __init__(self, content: dict[str, Any]) -> None:
        self.package = content["metadata"]["project_name"]
        sections = ("nodes", "sources", "unit_tests", "functions")
        self.nodes: dict[str, Node] = {key: node for name in sections for key, node in content.get(name, {}).items()}
        self._macros: dict[str, list[Node]] = defaultdict(list)
        for macro in content["macros"].values():
            if macro["package_name"] not in ("dbt", "dbt_postgres"):
                for name in {macro["name"], re.sub("^(default|postgres)__", "", macro["name"])}:
                    self._macros[name].append(macro)
        self.ancestors: dict[str, set[str]] = {}
        for key in TopologicalSorter({key: self.parents(key) for key in self.nodes}).static_order():
            self.ancestors[key] = self.parents(key).union(*(self.ancestors[each] for each in self.parents(key)))

    def parents(self, key: str) -> set[str]:
        return {each for each in self.nodes[key].get("depends_on", {}).get("nodes", ()) if each in self.nodes}

    def kind(self, key: str) -> str:
        """For a model, how it is materialised. Else "seed", "snapshot", "source", "test" and so on."""
        node = self.nodes[key]
        return node["config"]["materialized"] if node["resource_type"] == "model" else node["resource_type"]

    def name(self, key: str) -> str:
        """Unique among all but tests."""
        resource_type, package, name = key.split(".", 2)
        parts = [resource_type] if resource_type in ("source", "function") else []
        return ".".join([*parts, *([package] if package != self.package else []), name])

    def selector(self, key: str) -> str:
        """For `--select`. A name alone would also select a folder of that name."""
        node = self.nodes[key]
        criteria = {
            "resource_type": node["resource_type"],
            "file": PurePath(node["original_file_path"]).name,
            "fqn": ".".join(node["fqn"]),
        }
        return ",".join(method + ":" + re.sub(r"[^\w.-]", "?", value) for method, value in criteria.items())

    def reached(self, keys: Iterable[str], through: Iterable[str]) -> set[str]:
        """These nodes, and the parents of each that is of one of those kinds, and so on."""
        found, todo = set(), list(keys)
        while todo:
            if (key := todo.pop()) not in found:
                found.add(key)
                todo += self.parents(key) if self.kind(key) in through else ()
        return found

    def compiled_into(self, key: str) -> list[Node]:
        """The node, and the ephemeral models that become part of its SQL."""
        inlined = (each for each in self.reached(self.parents(key), ["ephemeral"]) if self.kind(each) == "ephemeral")
        return [self.nodes[each] for each in (key, *sorted(inlined))]

    def macros_called(self, text: str) -> list[Node]:
        """By the text: dbt's own list lacks those behind `if is_incremental()`, which is false while it parses."""
        found: dict[str, Node] = {}
        todo = [text]
        while todo:
            for macro in (macro for name in _calls(todo.pop()) for macro in self._macros.get(name, ())):
                if macro["unique_id"] not in found:
                    found[macro["unique_id"]] = macro
                    todo.append(macro["macro_sql"])
        return list(found.values())

    def uses_the_day(self, key: str) -> bool:
        return bool(DAY_VARIABLE.search(self._with_macros(*(node["raw_code"] for node in self.compiled_into(key)))))

    def deletes_the_day_first(self, key: str) -> bool:
        hooks = (self._with_macros(hook["sql"]) for hook in self.nodes[key]["config"].get("pre-hook", ()))
        return any(DELETE.search(text) and DAY_VARIABLE.search(text) for text in hooks)

    def _with_macros(self, *texts: str) -> str:
        code = "\n".join(texts)
        return JINJA_COMMENT.sub("", "\n".join([code, *(macro["macro_sql"] for macro in self.macros_called(code))]))


@cache
def _calls(text: str) -> frozenset[str]:
    return frozenset(CALL.findall(JINJA_COMMENT.sub("", text)))
