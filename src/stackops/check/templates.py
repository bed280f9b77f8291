"""Templates that cannot be rendered. Airflow loads their DAG without a word, and fails each run."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jinja2 import Environment, TemplateNotFound, TemplateSyntaxError, nodes

from stackops.airflow_compat.dag_files import arguments_of, renders_as_usual
from stackops.check.findings import Finding, Unchecked
from stackops.check.parsing import Folder, Parsed
from stackops.pipelines.outline import nearest


def broken_templates(folder: Folder) -> Iterator[Finding | Unchecked]:
    for parsed in folder.without_twins():
        environment = parsed.dag.get_template_env()
        for task in filter(renders_as_usual, parsed.dag.tasks):
            fields = [(name, value) for name, value in arguments_of(task) if name in task.template_fields]
            for name, text in dict.fromkeys((name, text) for name, value in fields for text in _texts(value)):
                try:
                    # Where a file was found, Airflow may have put its content in the name's place already.
                    is_file = text.endswith(tuple(task.template_ext))
                    _parse(environment, _source(environment, text) if is_file else text, set())
                except TemplateNotFound as error:
                    yield _not_found(folder, parsed, task, name, str(error.name))
                except TemplateSyntaxError as error:
                    problem = f"The template in {name} is not valid Jinja, in its line {error.lineno}: {error.message}"
                    fix = "Correct it. Put text that only looks like a template between {% raw %} and {% endraw %}."
                    yield parsed.finding("template", task, problem, fix)
                except UnicodeDecodeError:
                    yield parsed.finding("template", task, f"The file in {name} is not UTF-8.", "Save it as that.")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | set | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _source(environment: Environment, name: str) -> str:
    assert environment.loader
    return environment.loader.get_source(environment, name)[0]


def _parse(environment: Environment, text: str, seen: set[str]) -> None:
    """With the files that it includes by name."""
    for node in environment.parse(text).find_all((nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)):
        named = node.template  # type: ignore[attr-defined]
        optional = isinstance(node, nodes.Include) and node.ignore_missing
        if isinstance(named, nodes.Const) and isinstance(named.value, str) and not optional and named.value not in seen:
            seen.add(named.value)
            _parse(environment, _source(environment, named.value), seen)


def _not_found(folder: Folder, parsed: Parsed, task: Any, field: str, name: str) -> Finding | Unchecked:
    places = [Path(each).resolve() for each in (parsed.dag.folder, *(parsed.dag.template_searchpath or ()))]
    if len(name.split()) > 1 or "{" in name or name.startswith("/"):
        ending = name.strip().rpartition("\n")[2][-60:]
        problem = (
            f"Its {field}, or the file there, ends with {ending!r}. Airflow takes all of it for a template's name."
        )
        fix = "Name a file by its path from the DAG's folder. If this is a command or a statement, end it with a space."
    elif any(_tasks_write_to(place, folder) for place in places):
        why = "A task may write it to the DAG's template_searchpath."
        return Unchecked("template", parsed.file, f"Whether the template {name} exists.", why)
    else:
        files = (str(file.relative_to(place)) for place in places for file in place.rglob(f"*{Path(name).suffix}"))
        searched = " or ".join(dict.fromkeys(map(folder.shown, places)))
        problem = f"Its {field} needs the template {name!r}, which is not in {searched}.{nearest(name, list(files))}"
        fix = "Correct the path, which cannot go up with '..', or add the file's folder to template_searchpath."
    return parsed.finding("template", task, problem, fix)


def _tasks_write_to(place: Path, folder: Folder) -> bool:
    data = os.environ.get("STACK_DATA_DIR")
    is_temporary = place.is_relative_to(tempfile.gettempdir()) and not place.is_relative_to(folder.path.parent)
    return is_temporary or bool(data and place.is_relative_to(data))
