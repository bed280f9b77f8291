"""Carries a twin's redirection into the triggerer, where its deferred tasks wait."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from typing import Any

from airflow.sdk.module_loading import import_string
from airflow.sdk.serde import deserialize
from airflow.triggers.base import BaseTrigger, TriggerEvent

from stackkit.twins.scope import Scope, trigger_scope
from stackkit.twins.variables import refuse_writes_by_twins


def wrap_trigger(classpath: str, serialized_arguments: Any, scope: Scope) -> tuple[str, dict[str, Any]]:
    # A trigger may look its connection up in a bare thread, which does not know whom it works for.
    arguments = {
        name: scope.connection_for(value) if name.endswith("conn_id") and isinstance(value, str) else value
        for name, value in serialized_arguments.items()
    }
    return TwinTrigger(classpath, json.dumps(arguments), scope.to_json()).serialize()


class TwinTrigger(BaseTrigger):
    """Builds and runs another trigger, with the twin's connections."""

    def __init__(self, classpath: str, arguments: str, scope: str) -> None:
        super().__init__()
        self.classpath, self.arguments, self.scope = classpath, arguments, scope
        self.trigger: Any = None

    def serialize(self) -> tuple[str, dict[str, Any]]:
        fields = {"classpath": self.classpath, "arguments": self.arguments, "scope": self.scope}
        return f"{__name__}.{type(self).__name__}", fields

    def __repr__(self) -> str:
        return f"<TwinTrigger {self.classpath}>"  # As text, the arguments would escape the secrets masker.

    async def run(self) -> AsyncIterator[TriggerEvent]:
        # Never reset: it ends with this trigger's asyncio task, which also calls cleanup and on_kill.
        trigger_scope.set(Scope.from_json(self.scope))
        refuse_writes_by_twins()
        arguments: Any = deserialize(json.loads(self.arguments))
        self.trigger = import_string(self.classpath)(**arguments)
        for name in ("task_instance", "trigger_id", "triggerer_job_id", "timeout_after"):
            setattr(self.trigger, name, getattr(self, name, None))
        async for event in self.trigger.run():
            yield event

    async def cleanup(self) -> None:
        if self.trigger:
            await self.trigger.cleanup()

    async def on_kill(self) -> None:
        if self.trigger:
            await self.trigger.on_kill()
