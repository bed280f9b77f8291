"""The texts and paths that an expression may give, with `*` for any part that is known only when it runs."""

import ast
import posixpath
from collections import defaultdict
from collections.abc import Callable
from itertools import product
from math import prod

from stackkit.fingerprints.program import Function, ItemOf, Meaning, Module, Parameter, Program
from stackkit.fingerprints.python import called_name

HOME = "/opt/airflow"  # Where a deployment is taken to be, so that a path written in full means the same everywhere.
ANY = frozenset("*")
MOST = 500  # Combinations for one expression.

Texts = frozenset[str]
Recipe = tuple[Callable[..., str], list[ast.expr]]


def _parent(path: str) -> str:
    return path if path.endswith("*") else posixpath.dirname(path.rstrip("/"))


def _join(*parts: str) -> str:
    return posixpath.join(*parts)


def _glue(*parts: str) -> str:
    return "".join(parts)


ATTRIBUTES: dict[str, Callable[..., str]] = {
    "parent": _parent,
    "name": posixpath.basename,
    "stem": lambda path: posixpath.splitext(posixpath.basename(path))[0],
}
# By name and number of arguments.
METHODS: dict[tuple[str, int], Callable[..., str]] = {
    **{(name, 0): str for name in ("resolve", "absolute", "expanduser", "as_posix")},
    **{("joinpath", count): _join for count in range(1, 6)},
    ("with_name", 1): lambda path, name: _join(_parent(path), name),
    ("with_suffix", 1): lambda path, suffix: posixpath.splitext(path)[0] + suffix,
    ("glob", 1): _join,
    ("rglob", 1): lambda path, pattern: _join(path, f"*{pattern}"),
}
FUNCTIONS: dict[tuple[str, int], Callable[..., str]] = {
    **{(name, 1): str for name in ("str", "fspath", "abspath", "realpath", "normpath")},
    **{(name, count): _join for name in ("Path", "PurePath", "join") for count in range(1, 9)},
    ("dirname", 1): _parent,
    ("basename", 1): posixpath.basename,
}


class Paths:
    """Follows values through names, loops over constants, and calls of the deployment's own functions."""

    def __init__(self, program: Program, entries: set[str]) -> None:
        """`entries` are the files that others run: any function in them may be called."""
        self.program = program
        self.reached: list[ast.expr] = []
        self._calls: dict[Function, list[ast.Call | None]] = defaultdict(list)  # None: it is handed to other code.
        self._known: dict[Meaning, Texts] = {}
        self._reach(entries)

    def texts(self, meaning: Meaning) -> Texts:
        if meaning not in self._known:
            self._known[meaning] = ANY  # For a value that is made from itself.
            self._known[meaning] = self._work_out(meaning)
        return self._known[meaning]

    def is_followed(self, node: ast.expr) -> bool:
        """Whether the value only goes into another that we work out, as `SQL` does in `SQL / "a.sql"`."""
        parent = self.program.parent[node]
        if isinstance(parent, ast.Assign | ast.AnnAssign):
            targets = parent.targets if isinstance(parent, ast.Assign) else [parent.target]
            in_class = isinstance(self.program.parent[parent], ast.ClassDef)
            return not in_class and all(isinstance(target, ast.Name) for target in targets)
        if isinstance(parent, ast.keyword):
            parent = self.program.parent[parent]
        if isinstance(parent, ast.Call) and node is not parent.func:
            callees = self.program.meanings(parent.func)
            if all(isinstance(each, Function) and node in _given(each, parent).values() for each in callees):
                return True
        # The operand of a method, or of `parents[1]`, is two levels down.
        around = (parent, self.program.parent.get(parent))
        return any(node in recipe[1] for each in around if (recipe := _recipe(each)))

    def _reach(self, entries: set[str]) -> None:
        """A helper's function that this DAG never names reads nothing for it."""
        program = self.program
        waiting: list[ast.AST] = [
            *program.modules.values(),
            *(f for file in sorted(entries) for f in self._functions(file)),
        ]
        seen = set()
        while waiting:
            if (owner := waiting.pop()) in seen:
                continue
            seen.add(owner)
            self.reached += program.expressions[owner]
            for node in program.expressions[owner]:
                if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                    waiting += self._note_use(node)

    def _note_use(self, node: ast.Name | ast.Attribute) -> list[Function]:
        parent = self.program.parent[node]
        uses: list[tuple[Function, ast.Call | None]] = []
        meanings = self.program.meanings(node)
        if isinstance(node, ast.Name) and node.id in ("globals", "eval", "exec"):
            meanings = [Module(self.program.file[node])]
        for meaning in meanings:
            if isinstance(meaning, Function):
                uses.append((meaning, parent if isinstance(parent, ast.Call) and parent.func is node else None))
            elif isinstance(meaning, Module) and not isinstance(parent, ast.Attribute):
                uses += [(function, None) for function in self._functions(meaning.file)]
        for function, call in uses:
            self._calls[function].append(call)
        return [function for function, _ in uses]

    def _functions(self, file: str) -> list[Function]:
        return [node for node in self.program.modules[file].body if isinstance(node, Function)]

    def _work_out(self, meaning: Meaning) -> Texts:
        match meaning:
            case ast.Constant(value=str(text)):
                return frozenset([text])
            case ast.Name(id="__file__"):
                return frozenset([f"{HOME}/{self.program.file[meaning]}"])
            case ast.Subscript(slice=ast.Constant("AIRFLOW_HOME")) | ast.Call(args=[ast.Constant("AIRFLOW_HOME"), *_]):
                return frozenset([HOME])
            case ast.Call(args=[ast.Constant("core"), ast.Constant("dags_folder" | "DAGS_FOLDER")]):
                return frozenset([f"{HOME}/dags"])
            case ast.IfExp():
                return self._either([meaning.body, meaning.orelse])
            case Parameter():
                return self._either(self._arguments(meaning))
            case ItemOf():
                return self._either(self._items(meaning.iterable))
            case ast.AST() if recipe := _recipe(meaning):
                choices = [self.texts(operand) for operand in recipe[1]]
                while prod(map(len, choices)) > MOST:
                    choices[choices.index(max(choices, key=len))] = ANY
                return frozenset(recipe[0](*choice) for choice in product(*choices))
            case ast.Name() | ast.Attribute():
                return self._either(self.program.meanings(meaning))
        return ANY

    def _either(self, meanings: list[Meaning]) -> Texts:
        return frozenset().union(*map(self.texts, meanings))

    def _items(self, iterable: ast.expr) -> list[Meaning]:
        found: list[Meaning] = []
        named = isinstance(iterable, ast.Name | ast.Attribute)
        for each in self.program.meanings(iterable) if named else [iterable]:
            # A list that has a name may be added to.
            is_fixed = isinstance(each, ast.Tuple) or (not named and isinstance(each, ast.List | ast.Set))
            found += each.elts if is_fixed else [None]  # type: ignore[union-attr]
        return found

    def _arguments(self, parameter: Parameter) -> list[Meaning]:
        calls = self._calls[parameter.function] or [None]
        return [_given(parameter.function, call).get(parameter.name) if call else None for call in calls]


def _given(function: Function, call: ast.Call) -> dict[str, ast.expr | None]:
    """What each named parameter gets in this call. Nothing, if `*` or `**` in the call hides that."""
    if any(isinstance(each, ast.Starred) for each in call.args) or any(not each.arg for each in call.keywords):
        return {}
    signature = function.args
    positional = [each.arg for each in signature.posonlyargs + signature.args]
    given: dict[str, ast.expr | None] = dict.fromkeys(positional)
    given |= zip(positional[::-1], signature.defaults[::-1], strict=False)
    given |= zip((each.arg for each in signature.kwonlyargs), signature.kw_defaults, strict=True)
    given |= zip(positional, call.args, strict=False)
    return given | {each.arg: each.value for each in call.keywords if each.arg in given}


def _recipe(node: ast.AST | None) -> Recipe | None:
    """How a text or a path is made, and from what."""
    match node:
        case ast.BinOp(op=ast.Div()):
            return _join, [node.left, node.right]
        case ast.BinOp(op=ast.Add()):
            return _glue, [node.left, node.right]
        case ast.BinOp(op=ast.Mod(), left=template) | ast.Call(func=ast.Attribute(value=template, attr="format")):
            return str, [template]  # Its placeholders stay in it.
        case ast.JoinedStr():
            return _glue, node.values
        case ast.FormattedValue(conversion=-1, format_spec=None):
            return str, [node.value]
        case ast.Attribute() if node.attr in ATTRIBUTES:
            return ATTRIBUTES[node.attr], [node.value]
        case ast.Subscript(value=ast.Attribute(value=path, attr="parents"), slice=ast.Constant(value=int(level))):
            return lambda text: text if "*" in text else text.rsplit("/", level + 1)[0], [path]
        case ast.Call(func=ast.Attribute(value=owner, attr=name)) if (name, len(node.args)) in METHODS:
            return METHODS[name, len(node.args)], [owner, *node.args]
        case ast.Call(func=ast.Attribute(attr="join"), args=[_]):  # That of a text.
            return None
        case ast.Call() if (called_name(node), len(node.args)) in FUNCTIONS:
            return FUNCTIONS[called_name(node), len(node.args)], node.args
    return None
