"""The first turns of the default persona, which `crosstalk doctor` runs on a generative model. Nothing is stored."""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from crosstalk.config import Settings
from crosstalk.desk.knowledge.knowledge_base import KnowledgeBase
from crosstalk.desk.orders.access import OrderAccess
from crosstalk.desk.orders.lookup_tool import build_order_tools
from crosstalk.desk.policy import create_agent
from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.interfaces import UserMessage
from crosstalk.dialog.model import Grounds, Message, Model, Request, ToolCall
from crosstalk.dialog.tools.base import Tool, ToolContext
from crosstalk.errors import ProviderError
from crosstalk.i18n import get_message
from crosstalk.providers.registry import create_intent_classifier
from crosstalk.store.interface import Store
from crosstalk.store.models import ToolUse

_MAX_QUOTED_CHARACTERS = 200
_MAX_TOOL_ATTEMPTS = 3  # replies are sampled, so one without a call proves little


class _ObservedModel:
    """Implements `Model` with `model`, and keeps the error that the dialog would replace with an apology."""

    generative = True

    def __init__(self, model: Model, timeout_s: float) -> None:
        self.requests: list[Request] = []
        self.first_output_s = 0.0
        """The longest time that a request waited for its first text or tool call."""
        self._model, self._timeout_s = model, timeout_s
        self._error: Exception | None = None
        self._has_text = False

    async def reply(self, request: Request) -> AsyncGenerator[str | ToolCall | Grounds]:
        self.requests.append(request)
        start_time = time.monotonic()
        outputs: list[str | ToolCall | Grounds] = []
        try:
            async with asyncio.timeout(self._timeout_s), aclosing(self._model.reply(request)) as stream:
                async for output in stream:
                    if not outputs:
                        self.first_output_s = max(self.first_output_s, time.monotonic() - start_time)
                    outputs.append(output)
        except TimeoutError:
            self._error = ProviderError(f"the model did not finish its reply in {self._timeout_s:g} s")
        except Exception as error:  # a user-defined model may raise any exception
            self._error = error
        self._has_text = any(isinstance(output, str) and output.strip() for output in outputs)
        for output in outputs or ["-"]:  # for an empty reply, the dialog would log an error of its own
            yield output

    def raise_error(self) -> None:
        """Raise the error of any request, or a `ProviderError` if the last one produced no text."""
        if self._error:
            raise self._error
        if not self._has_text:
            raise ProviderError("the model gave no reply, apart from thoughts or tool calls")


class FirstTurns:
    """A conversation with `model` that is never committed. The tools have their real definitions, but do not run."""

    def __init__(self, settings: Settings, model: Model, timeout_s: float) -> None:
        self._settings, self._language = settings, settings.dialog.language
        self._model = _ObservedModel(model, timeout_s)
        self._greeting, self._question = "", get_message("doctor.question", self._language)
        self._conversation: Conversation
        self._order_tools: Sequence[Tool] = ()
        self._result = {"say": get_message("doctor.tool_result", self._language)}

    @property
    def tools(self) -> Sequence[Tool]:
        """The tools that the persona offered in the last request."""
        return self._model.requests[-1].tools

    async def run_first_turn(self, store: Store, knowledge: KnowledgeBase, user_tools: Sequence[Tool]) -> str:
        """Send a question after the greeting. Return a description of the reply."""
        self._order_tools = build_order_tools(OrderAccess(store, self._settings))
        tools = [
            Tool(
                tool.name, tool.description, tool.parameters, self._run_tool, True, is_user_defined=tool.is_user_defined
            )
            for tool in (*self._order_tools, *user_tools)
        ]
        agent = create_agent(self._settings, store, self._model, knowledge, create_intent_classifier(), tools)
        self._conversation = await agent.start_conversation()
        greeting = self._conversation.create_fixed_response("greeting", "chat")
        self._greeting = "".join([text async for text in greeting.stream_text()])
        reply = await self._send_message(self._question)
        return f'to "{self._question}" it said "{reply}", starting after {self._model.first_output_s:.1f} s'

    async def run_tool_turn(self) -> str | None:
        """Ask for a tool after the greeting. Return a description of the round, or None if the model called no tool."""
        name = self.tools[0].name
        key = "order_question" if name == self._order_tools[0].name else "tool_request"
        text = get_message(f"doctor.{key}", self._language, tool=name)
        for _ in range(_MAX_TOOL_ATTEMPTS):
            reply = await self._send_message(text)
            if uses := self._model.requests[-1].history[-1].tools:
                # A server may treat the calls of an earlier turn differently from those of the current one.
                await self._send_message(self._question, Message("user", text), Message("assistant", reply, uses))
                return f'it called {uses[0].name}, and with a sample result said "{reply}"'
        # The server must still accept a result, which a confirmed tool produces without a call by the model.
        request, use = self._model.requests[-1], ToolUse(id="", name=name, arguments={}, result=self._result)
        async for _ in self._model.reply(replace(request, history=[*request.history, Message("assistant", "", [use])])):
            pass
        self._model.raise_error()
        return None

    async def _send_message(self, text: str, *history: Message) -> str:
        """Return the start of the reply to `text`, which follows the greeting and `history`."""
        messages = [Message("assistant", self._greeting), *history]
        response = self._conversation.create_answer(UserMessage(text, "chat"), messages)
        reply = " ".join("".join([chunk async for chunk in response.stream_text()]).split())
        self._model.raise_error()
        return reply[:_MAX_QUOTED_CHARACTERS]

    async def _run_tool(self, context: ToolContext, arguments: dict[str, Any]) -> dict[str, str]:
        return self._result
