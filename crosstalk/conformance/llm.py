"""The conformance suite for LLM providers."""

import asyncio
from contextlib import aclosing
from dataclasses import replace

import pytest

from crosstalk.dialog.model import Grounds, Message, Model, Request, ToolCall
from crosstalk.store.models import ToolUse

GREETING = Request("You are a friendly guide.", [Message("user", "Hello! How are you?")], sampling={"max_tokens": 16})


async def _collect_text(model: Model, request: Request) -> str:
    chunks = [chunk async for chunk in model.reply(request)]
    assert all(isinstance(chunk, str | Grounds) for chunk in chunks), "no tool was offered"
    return "".join(chunk for chunk in chunks if isinstance(chunk, str)).strip()


@pytest.mark.asyncio
class ModelSuite:
    """Tests a `Model`, supplied by the fixture `model`."""

    async def test_reply_contains_text(self, model: Model) -> None:
        assert isinstance(model.generative, bool)
        assert await _collect_text(model, GREETING)

    async def test_tool_result_gets_text_reply(self, model: Model) -> None:
        use = ToolUse(id="call_1", name="opening_hours", arguments={}, result={"say": "We open at nine."})
        history = [Message("user", "When do you open?"), Message("assistant", "", [use])]
        assert await _collect_text(model, replace(GREETING, history=history))

    async def test_history_may_start_with_interrupted_agent_turn(self, model: Model) -> None:
        history = [Message("assistant", "Hello, how can—"), Message("user", "Wait."), Message("user", "How are you?")]
        assert await _collect_text(model, replace(GREETING, history=history, spoken=True))

    async def test_all_sampling_parameters_are_accepted(self, model: Model) -> None:
        sampling = {"max_tokens": 16, "temperature": 0.9, "top_p": 0, "presence_penalty": 0.6, "frequency_penalty": 0}
        assert await _collect_text(model, replace(GREETING, sampling=sampling | {"stop_sequences": ["Human:", "AI:"]}))

    async def test_cancelled_reply_does_not_affect_next_reply(self, model: Model) -> None:
        async with aclosing(model.reply(GREETING)) as chunks:
            assert isinstance(await anext(chunks), str | ToolCall | Grounds)
        reply_task = asyncio.create_task(_collect_text(model, GREETING))
        await asyncio.sleep(0)
        reply_task.cancel()
        await asyncio.wait([reply_task])
        assert await _collect_text(model, GREETING)

    async def test_concurrent_replies_succeed(self, model: Model) -> None:
        assert all(await asyncio.gather(_collect_text(model, GREETING), _collect_text(model, GREETING)))
