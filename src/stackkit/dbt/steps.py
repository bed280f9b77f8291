"""From a manifest to tasks: one for each model with its tests, and one for tests that belong to no single model."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from hashlib import sha256

from stackkit.dbt.command import DbtError
from stackkit.dbt.manifest import VIEWS, Manifest

REPLACE_DAY = "replace_day"
BUILT_IN_STRATEGIES = (None, "default", "append", "delete+insert", "merge", "microbatch")
NOT_BUILT = ("source", "ephemeral", "test", "unit_test", "operation", "analysis")
CHANGES_NO_ROW = ("docs", "meta", "tags", "group", "access", "persist_docs", "grants", "indexes")
LONGEST_NAME = 120


@dataclass
class Step:
    """Relations are named as in SQL, without the database."""

    name: str
    kind: str  # That of the node which it builds, or "test".
    selectors: dict[str, str] = field(default_factory=dict)  # By the id of each node that it must run.
    after: list[str] = field(default_factory=list)
    schemas: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    views: dict[str, str] = field(default_factory=dict)  # The selectors of those among `reads`.
    joint_tests: list[str] = field(default_factory=list)  # Those that compare several models.
    model_by_day: str = ""  # The id of its model, if that replaces the day.
    day_column: str = ""
    ignores_the_day: bool = False  # An incremental model that decides by itself which rows are new.
    files: list[tuple[str, str]] = field(default_factory=list)  # Package ("" for the project itself) and path.
    settings: str = ""


def plan(manifest: Manifest, selected: set[str]) -> list[Step]:
    keys = sorted(selected & manifest.nodes.keys())
    steps = {key: _building(manifest, key) for key in keys if manifest.kind(key) not in NOT_BUILT}
    built = set(steps)
    if mistakes := [mistake for key in steps if (mistake := _mistake(manifest, key))]:
        raise DbtError("\n".join(mistakes))
    for key in built:
        steps[key].after = [steps[each].name for each in _nearest(manifest, manifest.parents(key), built)]

    tests: dict[frozenset[str], list[str]] = defaultdict(list)
    for key in (key for key in keys if manifest.kind(key) in ("test", "unit_test")):
        tests[frozenset(manifest.parents(key))].append(key)
    for tested, group in tests.items():
        models = {key for key in tested if manifest.kind(key) != "source"}
        last = next((key for key in tested & built if models - {key} <= manifest.ancestors[key]), None)
        if last is None:
            last = group[0]
            steps[last] = step = Step(_test_name(manifest, tested), "test")
            step.after = [steps[each].name for each in _nearest(manifest, set(tested), built)]
            # As in `dbt build`, they hold up whatever is built on all that they test.
            held = {key for key in built if tested and tested <= manifest.ancestors[key]}
            for key in (key for key in held if not held & manifest.ancestors[key]):
                steps[key].after.append(step.name)
        for key in group:
            _add(manifest, steps[last], key)
        steps[last].joint_tests += group if len(tested) > 1 else []
    return list(steps.values())


def _building(manifest: Manifest, key: str) -> Step:
    node, kind = manifest.nodes[key], manifest.kind(key)
    step = Step(_task_id(manifest.name(key)), kind, writes=[_relation(manifest, key)])
    _add(manifest, step, key)
    if kind == "incremental" and node["config"].get("incremental_strategy") == REPLACE_DAY:
        step.model_by_day, step.day_column = key, node["config"].get("unique_key")
    step.ignores_the_day = (
        kind == "incremental" and node["config"].get("full_refresh") is None and not manifest.uses_the_day(key)
    )

    nodes = manifest.compiled_into(key)
    # Without what is not set, so that a newer dbt's further settings change nothing.
    configs = [
        {name: value for name, value in each["config"].items() if value and name not in CHANGES_NO_ROW}
        for each in nodes
    ]
    inputs = sorted(_relation(manifest, each) for each in manifest.reached(manifest.parents(key), ["ephemeral"]))
    step.settings = json.dumps([step.writes, inputs, configs], sort_keys=True)
    strategy = f"get_incremental_{node['config'].get('incremental_strategy')}_sql()"
    macros = manifest.macros_called("\n".join([*(each["raw_code"] for each in nodes), step.settings, strategy]))
    places = {(each["package_name"], each["original_file_path"]) for each in (*nodes, *macros)}
    step.files = sorted(("" if package == manifest.package else package, path) for package, path in places)
    return step


def _add(manifest: Manifest, step: Step, key: str) -> None:
    node = manifest.nodes[key]
    step.selectors[key] = manifest.selector(key)
    if node.get("relation_name") or manifest.kind(key) == "function":  # A test has one if it stores its failures.
        step.schemas = sorted({*step.schemas, node["schema"]})
    for each in sorted(manifest.reached(manifest.parents(key), [*VIEWS, "ephemeral"])):
        relation = _relation(manifest, each)
        if manifest.kind(each) not in NOT_BUILT and relation not in (*step.writes, *step.reads):
            step.reads.append(relation)
            if manifest.kind(each) in VIEWS:
                step.views[relation] = manifest.selector(each)


def _mistake(manifest: Manifest, key: str) -> str | None:
    """What would give wrong rows in silence once days run again, or out of order."""
    kind, config = manifest.kind(key), manifest.nodes[key]["config"]
    model = f"The model {manifest.name(key)}"
    advice = f"materialized='incremental', incremental_strategy='{REPLACE_DAY}', unique_key='<its column for the day>'"
    if kind in (*VIEWS, "table") and manifest.uses_the_day(key):
        return (
            f"{model} is a {kind} that depends on the business day, so the run for one day would overwrite it for all "
            f"others. Make it materialized='ephemeral', or keep each day's rows with {advice}."
        )
    if kind == "snapshot" and manifest.uses_the_day(key):
        return (
            f"The snapshot {manifest.name(key)} depends on the business day, so the run for a past day would become "
            f"the newest version in its history. Take the day out, or make it a model with {advice}."
        )
    if kind != "incremental":
        return None
    strategy = config.get("incremental_strategy")
    if strategy == REPLACE_DAY and not (manifest.uses_the_day(key) and isinstance(config.get("unique_key"), str)):
        return f"{model} must select the rows of var('business_day'), and name its column for the day in unique_key."
    if strategy in BUILT_IN_STRATEGIES and manifest.uses_the_day(key) and not manifest.deletes_the_day_first(key):
        return f"{model} would keep rows that a correction removes from a day. Give it {advice}."
    return None


def _nearest(manifest: Manifest, keys: set[str], built: set[str]) -> list[str]:
    """Those of the nodes that have a task, and for each other, its nearest ancestors that have one."""
    found, level = set(), keys
    while level:
        found |= level & built
        level = {parent for key in level - built for parent in manifest.parents(key)}
    return sorted(found)


def _relation(manifest: Manifest, key: str) -> str:
    node = manifest.nodes[key]
    names = (node["schema"], node.get("alias") or node.get("identifier") or node["name"])
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def _test_name(manifest: Manifest, tested: frozenset[str]) -> str:
    return _task_id("test." + ("-".join(sorted(map(manifest.name, tested))) or "project"))


def _task_id(name: str) -> str:
    usable = re.sub(r"[^\w.-]|(?<=\.)\.", "_", name)[:LONGEST_NAME]
    return usable if usable == name else f"{usable}-{sha256(name.encode()).hexdigest()[:8]}"
