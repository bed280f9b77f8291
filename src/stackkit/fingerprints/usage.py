"""Finds the files that a DAG uses by reading its code. Where a name is made at run time, all that could fit count."""

import ast
import posixpath
import re

from stackkit.fingerprints.deployment import DOCUMENTS, FOLDERS, Deployment
from stackkit.fingerprints.digests import NOTEBOOK
from stackkit.fingerprints.paths import HOME, Paths
from stackkit.fingerprints.program import Program
from stackkit.fingerprints.python import called_name

# These may name further files, as `{% include "a.sql" %}` does.
NAMING = (".sql", ".hql", ".j2", ".jinja", ".jinja2", ".yml", ".yaml", ".json", ".sh", ".bash")
CODE = (*NAMING, ".py", ".ipynb", ".scala", ".r", ".toml", ".ini", ".cfg", ".conf", ".tmpl")
DATA = (".json", ".csv", ".tsv", ".txt", ".xml", ".html")  # More often what a task reads or writes than its rules.
SUFFIXES = (*CODE, *DATA)
DATED_JSON = re.compile(r"(19|20)\d\d[-_/]?[01]\d.*\.json$")
PLACEHOLDER = re.compile(r"\{\{.*?\}\}|\$?\{[^{}\s]*\}|%(?:\(\w+\))?[sd]|\$\w+|\*\*/|\?|\[\S+?\]")
SEPARATORS = re.compile(r"""[\s'"=;,:()<>|&]+""")
COMMENT = re.compile(r"(?m)(?:^|\s)(?:#|--\s).*|(?s:\{#.*?#\}|/\*\s.*?\*/)")
# Without a name after it, `*/dags/` is more likely an address in Airflow's UI.
ANCHOR = re.compile(rf"(?:{HOME}|/usr/local/airflow|\*(?=/\w+/.*[^*/]))/((?:{'|'.join(FOLDERS)})(?:/.*)?)")


def files_used(deployment: Deployment, dag_file: str) -> set[str]:
    try:
        return _follow(Program(deployment), dag_file)
    except RecursionError:  # An expression is too deep to follow.
        return {dag_file, *deployment.files_under(posixpath.dirname(dag_file))}


def _follow(program: Program, dag_file: str) -> set[str]:
    program.add(dag_file)
    scripts: set[str] = set()
    while True:  # A script that it runs, or a folder that it puts on the import path, brings more code.
        program.follow_imports()
        roots = list(program.import_roots)
        files = _Search(program, dag_file, scripts).run()
        new = {name for name in files if name.endswith(".py")} - program.modules.keys()
        if not new and roots == program.import_roots:
            return files | program.modules.keys()
        scripts |= new
        for name in sorted(new):
            program.add(name)


class _Search:
    def __init__(self, program: Program, dag_file: str, scripts: set[str]) -> None:
        self.program, self.deployment, self.dag_file = program, program.deployment, dag_file
        self.paths = Paths(program, {dag_file, *scripts})
        self.template_folders = [posixpath.dirname(dag_file)]
        self.found: set[str] = set()

    def run(self) -> set[str]:
        texts = set()
        for node in self.paths.reached:
            if not self._is_search_path(node) and not self.paths.is_followed(node):
                texts |= {(text, self.program.file[node]) for text in self.paths.texts(node)}
        for text, file in texts:
            self._take(text, file)
        return self.found

    def _is_search_path(self, node: ast.expr) -> bool:
        """Note a folder in which modules or templates are looked up. What is in it counts only if it is named."""
        parent = self.program.parent[node]
        if isinstance(parent, ast.List | ast.Tuple):
            parent = self.program.parent[parent]
        if isinstance(parent, ast.keyword) and parent.arg == "template_searchpath":
            folders = self.template_folders
        elif isinstance(parent, ast.Call) and _is_import_path(parent.func):
            folders = self.program.import_roots
        else:
            if isinstance(node, ast.Call) and node.args and called_name(node) in ("import_module", "__import__"):
                self._take_modules(node.args[0])
            return False
        for text in sorted(self.paths.texts(node)):
            folder = _anchored(text) or text
            if "*" not in folder and folder not in folders:
                folders.append(folder)
        return True

    def _take_modules(self, name: ast.expr) -> None:
        for text in self.paths.texts(name):
            roots = [posixpath.dirname(self.program.file[name])] if text[:1] in ".*" else self.program.import_roots
            for root in roots:
                stem = posixpath.join(root, text.lstrip(".").replace(".", "/"))
                self.found.update(self._matching(f"{stem}.py"), self._matching(f"{stem}/__init__.py"))

    def _take(self, text: str, named_in: str) -> None:
        if "." not in text and "/" not in text:
            return
        text = PLACEHOLDER.sub("*", text)
        for word in {text, *SEPARATORS.split(text)} if "\n" not in text else set(SEPARATORS.split(text)):
            for name in set(self._named(word, named_in)) - self.found:
                self.found.add(name)
                if name.endswith(NAMING):
                    self._take_from(name)

    def _take_from(self, file: str) -> None:
        text = PLACEHOLDER.sub(lambda match: match[0] if "'" in match[0] or '"' in match[0] else "*", self._code(file))
        for word in set(SEPARATORS.split(text)):
            if word.lower().endswith(SUFFIXES) and not posixpath.basename(word).startswith("*"):
                self._take(word, file)

    def _code(self, file: str) -> str:
        return COMMENT.sub("", self.deployment.text(file))

    def _named(self, word: str, named_in: str) -> list[str]:
        if word.endswith(DOCUMENTS):
            return []
        if anchored := _anchored(word):
            return self._matching(anchored)
        is_file = word.lower().endswith(SUFFIXES) and not posixpath.basename(word).startswith(".")
        tail = word.removeprefix("*/")
        if word.startswith("/") or not (is_file or ("/" in word and "*" not in tail and tail.strip("./"))):
            return []
        near = [posixpath.dirname(named_in), *self.template_folders]
        if "*" not in tail:
            paths = [posixpath.normpath(posixpath.join(folder, tail)) for folder in (*near, "dags", "")]
            if found := [name for path in paths if path not in FOLDERS for name in self._matching(path)]:
                return found
        if not is_file or tail.lower().endswith(DATA):
            return []
        # We do not know its folder: it is near by, or else, if we know its name, anywhere.
        anywhere = [] if posixpath.basename(tail).startswith("*") else [""]
        for folders in (near, anywhere):
            patterns = [posixpath.join(folder, each) for folder in folders for each in (tail, f"*/{tail}")]
            if found := [name for pattern in patterns for name in self._matching(pattern)]:
                return found
        return []

    def _matching(self, pattern: str) -> list[str]:
        """A file of any kind, or the code that is in a folder or fits a pattern."""
        if self.deployment.is_file(pattern):
            return [pattern]
        folder = posixpath.dirname(pattern.partition("*")[0]) if "*" in pattern else pattern
        if not (names := self.deployment.files_under(folder)):
            return []
        fits = re.compile(".*".join(map(re.escape, re.split(r"\*+", pattern))) + "(/.*)?").fullmatch
        # The modules around the DAG are other DAGs, twins and helpers, which count only if it imports them.
        modules_too = pattern.endswith(".py") or not self.dag_file.startswith(f"{folder}/")
        return [
            name for name in filter(fits, names) if self._is_code(name) and (modules_too or not self._is_module(name))
        ]

    def _is_code(self, name: str) -> bool:
        """A folder that gets a file of data each day must not outdate the days before."""
        if name.lower().endswith(CODE):
            return not DATED_JSON.search(name.lower())
        return name.endswith(".csv") and self.deployment.in_dbt_project(name)

    def _is_module(self, name: str) -> bool:
        if not name.endswith(".py") or NOTEBOOK.match(self.deployment.text(name)):
            return False
        return not ("/models/" in name and self.deployment.in_dbt_project(name))


def _anchored(path: str) -> str | None:
    """`dags/a.sql` for `/opt/airflow/dags/a.sql` and for `$AIRFLOW_HOME/dags/a.sql`."""
    match = ANCHOR.fullmatch(posixpath.normpath(path))
    return match[1] if match else None


def _is_import_path(function: ast.expr) -> bool:
    match function:
        case ast.Attribute(value=ast.Attribute(value=ast.Name(id="sys"), attr="path")):
            return True
    return False
