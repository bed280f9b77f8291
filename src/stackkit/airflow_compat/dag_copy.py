"""Copying a DAG, and changing the arguments of tasks that exist already."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from types import MemberDescriptorType, MethodType
from typing import Any, TypeVar

from airflow.sdk import DAG, BaseOperator, Param, TaskGroup
from airflow.sdk.definitions._internal.expandinput import EXPAND_INPUT_EMPTY
from airflow.sdk.definitions._internal.mixins import ResolveMixin
from airflow.sdk.definitions.mappedoperator import MappedOperator
from airflow.sdk.definitions.param import ParamsDict

T = TypeVar("T")

Operator = BaseOperator | MappedOperator
GRAPH_TYPES = (DAG, TaskGroup, BaseOperator, MappedOperator, ResolveMixin, ParamsDict, Param)
HOOK_ATTRIBUTES = {"pre_execute": "_pre_execute_hook", "post_execute": "_post_execute_hook"}
MAPPED_FIELDS = {"start_date", "end_date", "start_from_trigger"}  # Not among its partial_kwargs.


def get_argument(task: Any, name: str) -> Any:
    """What the task was given for this argument of its constructor, whether it is mapped or not."""
    if isinstance(task, MappedOperator):
        return task.partial_kwargs.get(name)
    return getattr(task, HOOK_ATTRIBUTES.get(name, name))


def set_argument(task: Any, name: str, value: Any) -> None:
    if not isinstance(task, MappedOperator):
        setattr(task, HOOK_ATTRIBUTES.get(name, name), value)
        return
    if name in MAPPED_FIELDS:
        setattr(task, name, value)
    if name not in MAPPED_FIELDS or name in task.partial_kwargs:
        task.partial_kwargs[name] = value


def copy_graph(root: T) -> T:
    """Copy a DAG or an operator with its tasks, groups, XComArgs and containers, and share all else.

    `deepcopy` leaves op_kwargs pointing at the original's tasks, duplicates sentinels that are compared
    by identity, and fails on a user's argument that cannot be copied.
    """
    copies: dict[int, Any] = {id(EXPAND_INPUT_EMPTY): EXPAND_INPUT_EMPTY}
    unfilled = []  # In place of recursion, which a long chain of tasks would exhaust.

    def copy(value: Any) -> Any:
        kind = type(value)
        if id(value) in copies:
            return copies[id(value)]
        if kind in weakref.ProxyTypes:
            target = value.__repr__.__self__  # A bound method is the only way from a proxy to its object.
            return weakref.proxy(copy(target)) if isinstance(target, TaskGroup) else value
        if kind is MethodType and isinstance(value.__self__, GRAPH_TYPES):
            return MethodType(value.__func__, copy(value.__self__))
        result: Any
        if kind is dict:
            result = copies[id(value)] = {}
            result.update((key, copy(item)) for key, item in value.items())
        elif kind is list:
            result = copies[id(value)] = []
            result.extend(map(copy, value))
        elif kind is set:
            result = copies[id(value)] = set(value)
        elif kind is tuple:
            result = tuple(map(copy, value))
        elif isinstance(value, GRAPH_TYPES) and (value is root or not isinstance(value, DAG)):
            result = copies[id(value)] = object.__new__(kind)
            unfilled.append((value, result))
        else:
            result = value
        return result

    root_copy = copy(root)
    while unfilled:
        original, empty = unfilled.pop()
        _fill(empty, original, copy)
    return root_copy


def _fill(empty: Any, original: Any, copy: Callable[[Any], Any]) -> None:
    for base in type(original).__mro__:
        for slot in vars(base).values():
            if isinstance(slot, MemberDescriptorType):
                with suppress(AttributeError):  # The slot was never set.
                    slot.__set__(empty, copy(slot.__get__(original)))
    for name, value in getattr(original, "__dict__", {}).items():
        # What was cached, a hook above all, was made for the original.
        is_cache = isinstance(getattr(type(original), name, None), cached_property)
        if not is_cache and not name.startswith("__wire|"):
            vars(empty)[name] = copy(value)
