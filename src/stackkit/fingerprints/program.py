"""The Python that a DAG's file can reach: its modules, and what each name in them may stand for."""

import ast
import posixpath
from collections import defaultdict
from dataclasses import dataclass

from stackkit.fingerprints.deployment import Deployment
from stackkit.fingerprints.python import does_nothing, is_documentation

Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Imported:
    module: str  # As a path, without the `.py`.
    relative: bool
    name: str | None = None


@dataclass(frozen=True)
class Module:
    file: str


@dataclass(frozen=True)
class Parameter:
    function: Function
    name: str


@dataclass(frozen=True)
class ItemOf:
    iterable: ast.expr


# None stands for a value that we cannot know.
Meaning = ast.AST | Module | Parameter | ItemOf | None


class Program:
    """A name stands for all that is assigned to it in any scope around it, in whatever order: too much, if anything."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.import_roots = ["dags", "plugins", "config", "include", ""]
        self.modules: dict[str, ast.Module] = {}
        self.parent: dict[ast.AST, ast.AST] = {}
        self.file: dict[ast.AST, str] = {}
        self.expressions: dict[ast.AST, list[ast.expr]] = defaultdict(list)  # By module or top-level function.
        self.imports: list[Imported] = []
        self._scopes: dict[ast.AST, tuple[ast.AST, ...]] = {}
        self._bound: dict[tuple[ast.AST, str], list[Meaning | Imported]] = defaultdict(list)
        self._located: dict[tuple[str, bool, int], str | None] = {}

    def add(self, file: str) -> None:
        if file not in self.modules:
            self.modules[file] = tree = self.deployment.tree(file) or ast.Module([], [])
            self._index(tree, file, (tree,), tree)

    def follow_imports(self) -> None:
        """Importing `a.b.c` also runs the `__init__.py` of `a` and of `b`."""
        for each in self.imports:  # The list grows meanwhile.
            path = f"{each.module}/{each.name}" if each.name else each.module
            while path:
                if file := self._locate(path, each.relative):
                    self.add(file)
                path = posixpath.dirname(path)

    def meanings(self, node: ast.AST) -> list[Meaning]:
        """What a name, or `module.name`, may stand for."""
        names: list[str] = []
        base = node
        while isinstance(base, ast.Attribute):
            names.insert(0, base.attr)
            base = base.value
        if not isinstance(base, ast.Name):
            return [None]
        found = [each for scope in self._scopes[base] for each in self._lookup(scope, base.id)]
        return [meaning for each in found for meaning in self._resolve(each, names, 0)] or [None]

    def _lookup(self, scope: ast.AST, name: str) -> list[Meaning | Imported]:
        stars = [each for each in self._bound.get((scope, "*"), []) if isinstance(each, Imported)]
        return self._bound.get((scope, name)) or [Imported(each.module, each.relative, name) for each in stars]

    def _resolve(self, bound: Meaning | Imported, names: list[str], depth: int) -> list[Meaning]:
        if not isinstance(bound, Imported):
            return [None if names else bound]
        path, names = bound.module, [bound.name, *names] if bound.name else names
        while depth < 10:  # Modules may import from each other.
            file = self._locate(path, bound.relative)
            if not names:
                return [Module(file) if file in self.modules else None]
            inner = self._lookup(self.modules[file], names[0]) if file in self.modules else []
            if inner and not self._locate(f"{path}/{names[0]}", bound.relative):
                return [meaning for each in inner for meaning in self._resolve(each, names[1:], depth + 1)]
            path, names = f"{path}/{names[0]}", names[1:]
        return [None]

    def _locate(self, path: str, relative: bool) -> str | None:
        key = (path, relative, len(self.import_roots))
        if key not in self._located:
            stems = [posixpath.join(root, path) for root in ([""] if relative else self.import_roots)]
            files = (stem + ending for stem in stems for ending in ("/__init__.py", ".py"))
            self._located[key] = next(filter(self.deployment.is_file, files), None)
        return self._located[key]

    def _index(self, node: ast.AST, file: str, scopes: tuple[ast.AST, ...], owner: ast.AST) -> None:
        self.file[node], self._scopes[node] = file, scopes
        self._bind(node, file, scopes)
        if isinstance(node, ast.expr):
            self.expressions[owner].append(node)
        if isinstance(node, Function | ast.Lambda):
            scopes = (node, *scopes)
            if isinstance(node, Function) and self.parent[node] is owner is scopes[-1] and not node.decorator_list:
                owner = node
        for child in ast.iter_child_nodes(node):
            for_people = isinstance(child, ast.keyword) and isinstance(node, ast.Call) and is_documentation(child, node)
            if not (for_people or does_nothing(child) or isinstance(child, ast.expr_context)):
                self.parent[child] = node
                self._index(child, file, scopes, owner)

    def _bind(self, node: ast.AST, file: str, scopes: tuple[ast.AST, ...]) -> None:
        scope = scopes[0]
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Store):
                self._bound[scope, node.id].append(self._assigned(node))
        elif isinstance(node, ast.arg):
            self._bound[scope, node.arg].append(Parameter(scope, node.arg) if isinstance(scope, Function) else None)
        elif isinstance(node, Function):
            is_method = isinstance(self.parent[node], ast.ClassDef)
            self._bound[self.parent[node] if is_method else scope, node.name].append(node)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            for name in node.names:
                for outer in scopes:
                    self._bound[outer, name].append(None)
        elif isinstance(node, ast.Import):
            for alias in node.names:
                path = alias.name.replace(".", "/")
                self.imports.append(Imported(path, False))
                top = path.partition("/")[0]
                self._bound[scope, alias.asname or top].append(Imported(path if alias.asname else top, False))
        elif isinstance(node, ast.ImportFrom):
            package = file.split("/")[: -node.level] if node.level else []
            path = "/".join(package + (node.module.split(".") if node.module else []))
            for alias in node.names:
                self.imports.append(imported := Imported(path, bool(node.level), alias.name))
                self._bound[scope, alias.asname or alias.name].append(imported)

    def _assigned(self, target: ast.Name) -> Meaning:
        parent = self.parent[target]
        if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            return parent.value
        return ItemOf(parent.iter) if isinstance(parent, ast.For | ast.comprehension) else None
