"""Waits in the triggerer. All waiting links share one request a second."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

import httpx
from airflow.triggers.base import BaseTrigger, TriggerEvent

from stackkit.links import client
from stackkit.links.link import Verdict

INTERVAL = 1.0


class _SharedLook:
    def __init__(self) -> None:
        self.asked: list[tuple[client.Question, asyncio.Future[client.Answer]]] = []
        self.rounds: asyncio.Task[None] | None = None

    async def next_answer(self, question: client.Question) -> client.Answer:
        answer: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.asked.append((question, answer))
        while not answer.done():
            if self.rounds is None or self.rounds.done():
                self.rounds = asyncio.create_task(self._ask_while_wanted())
            rounds = self.rounds
            await asyncio.wait([answer, rounds], return_when=asyncio.FIRST_COMPLETED)
            if rounds.done():
                rounds.result()  # Raises if an error ended them.
        return answer.result()

    async def _ask_while_wanted(self) -> None:
        async with httpx.AsyncClient(**client.options()) as http:
            while self.asked:
                batch, self.asked = self.asked, []
                started = time.monotonic()
                try:
                    reply = await http.post(client.url(), json=[question for question, _ in batch])
                    answers = reply.raise_for_status().json()
                except httpx.HTTPError as error:
                    answers = [client.unanswered(error)] * len(batch)
                for (_, future), answer in zip(batch, answers, strict=True):
                    future.set_result(answer)
                # Slower when there are so many links that looking would keep the API server busy.
                await asyncio.sleep(min(max(INTERVAL, 5 * (time.monotonic() - started)), 5))


_shared = _SharedLook()


class LinkTrigger(BaseTrigger):
    def __init__(self, question: client.Question, deadline: float) -> None:
        super().__init__()
        self.question = question
        self.deadline = deadline

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.LinkTrigger", {"question": self.question, "deadline": self.deadline}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        question = dict(self.question)
        while True:
            answer = await _shared.next_answer(question)
            if answer["verdict"] != Verdict.WAITING or time.time() >= self.deadline:
                yield TriggerEvent(answer)
                return
            if answer["message"] != question["seen"]:
                self.log.info("%s", answer["message"])
                question["seen"] = answer["message"]
