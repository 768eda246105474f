"""A streaming LLM on OpenAI, Azure or a compatible server, such as Ollama, vLLM, llama.cpp or Gemini."""

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from typing import Any

from crosstalk.config import Settings
from crosstalk.dialog.model import Message, Request, ToolCall
from crosstalk.providers.chat_messages import render_messages, render_tools
from crosstalk.providers.errors import ServiceError
from crosstalk.providers.openai import message_rewrites
from crosstalk.providers.openai.client import OpenAIClient
from crosstalk.providers.openai.dialect import Dialect
from crosstalk.providers.openai.model_loading import LOAD_PROMPT, LOAD_TIMEOUT_S, keep_model_loaded, load_at_start_up
from crosstalk.providers.openai.responses import convert_event
from crosstalk.providers.openai.stream import StreamAccumulator
from crosstalk.providers.openai.thought_tracker import UnopenedThoughtTracker
from crosstalk.providers.reply_parser import ReplyParser
from crosstalk.tracing import annotate_model_request

DEFAULT_MAX_TOKENS = 1000  # no reply is without a limit
MAX_STOP_SEQUENCES = 4
_PROBE = Request("Be brief.", [Message("user", LOAD_PROMPT)])


@asynccontextmanager
async def open_openai_llm(settings: Settings) -> AsyncIterator[OpenAILLM]:
    """Open the LLM that `settings.llm` names. Waits for a compatible server to load it."""
    client = OpenAIClient("The reply model", settings.llm, settings.secrets)
    dialect = Dialect(client, settings.llm.model, settings.llm.parameters)
    model = OpenAILLM(client, dialect, settings)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(client.open())
        await stack.enter_async_context(keep_model_loaded(client, model.warm_up))
        if settings.llm.base_url:
            await stack.enter_async_context(load_at_start_up(model.warm_up()))
        yield model


class OpenAILLM:
    """Implements `Model`. `llm.timeout_s` limits the wait for each token, and `llm.thinking_timeout_s` the thoughts."""

    generative = True

    def __init__(self, client: OpenAIClient, dialect: Dialect, settings: Settings) -> None:
        self._client, self._dialect, self._settings = client, dialect, settings.llm
        self._origin = f"{client.sdk.base_url.host}:{client.sdk.base_url.port} {dialect.model}"
        self._is_probed = self._has_answered = self._has_thought = False
        self._thought_tracker = UnopenedThoughtTracker(withholds_first_reply=not client.is_openai)
        if settings.llm.tools_in_prompt:
            dialect.add_rewrite(message_rewrites.move_tools_to_prompt)

    @property
    def has_tools_in_prompt(self) -> bool:
        """True if the server has no tool support, so that the tools are described in the system message."""
        return self._dialect.has_tools_in_prompt

    async def warm_up(self) -> None:
        """Make the server load the model. A first whole reply also shows its parameters and its thoughts."""
        if self._is_probed:
            await self._dialect.request_one_token()
            return
        with suppress(ServiceError):  # a conversation's own request reports it
            async with aclosing(self._stream_reply(_PROBE, LOAD_TIMEOUT_S)) as chunks:
                async for _ in chunks:
                    pass
            self._is_probed = True
            if not self._client.uses_tls:
                await self._dialect.check_tool_support()

    def reply(self, request: Request) -> AsyncGenerator[str | ToolCall]:
        return self._stream_reply(request, self._settings.timeout_s)

    async def _stream_reply(self, request: Request, first_timeout_s: float) -> AsyncGenerator[str | ToolCall]:
        client, loop, timeout_s = self._client, asyncio.get_running_loop(), self._settings.timeout_s
        thinking_timeout_s = max(timeout_s, self._settings.thinking_timeout_s)
        thinking_deadline = math.inf
        parser = ReplyParser(request.tools)
        response = StreamAccumulator(parser, {tool.name for tool in request.tools})

        def explain_timeout() -> str:
            if not (self._has_answered or client.is_openai):
                return "the server has not answered yet, and may still be loading the model"
            if deadline == thinking_deadline:
                return f"it was still thinking after llm.thinking_timeout_s, {thinking_timeout_s:g} s"
            if response.has_content_filter or client.sdk.base_url.host.endswith(".azure.com"):
                return "Azure streams in filtered blocks unless the deployment uses the Asynchronous Filter"
            return f"llm.timeout_s is {timeout_s:g} s"

        if self._dialect.is_reasoning:
            first_timeout_s = max(first_timeout_s, thinking_timeout_s)
            thinking_deadline = loop.time() + first_timeout_s
        deadline = thinking_deadline if self._dialect.is_reasoning else loop.time() + first_timeout_s
        stream = await client.request_with_retry(lambda: self._open_stream(request), first_timeout_s, explain_timeout)
        self._has_answered = True
        try:
            while True:
                with client.translate_errors(explain_timeout):
                    async with asyncio.timeout_at(deadline):
                        chunk = await anext(stream, None)
                    if chunk is None:
                        break
                    chunk = convert_event(chunk) if "type" in chunk and "choices" not in chunk else chunk
                    if response.model is None and chunk.get("choices"):
                        response.model = str(chunk.get("model") or "")
                        if self._thought_tracker.should_withhold(response.model):
                            parser.await_closing_tag()
                    text, progress = response.add_chunk(chunk)
                    self._record_usage(chunk)
                if text:
                    yield text
                if progress == "output":
                    deadline, thinking_deadline = loop.time() + timeout_s, math.inf
                elif progress == "thought":
                    thinking_deadline = min(thinking_deadline, loop.time() + thinking_timeout_s)
                    silence_s = math.inf if self._dialect.is_reasoning else timeout_s
                    deadline = min(thinking_deadline, loop.time() + silence_s)
        except ServiceError:
            if not response.finish_reason:  # after the finish reason, only the token usage is missing
                raise
        finally:
            self._has_thought |= parser.has_thoughts
            if parser.has_unopened_thoughts:
                self._thought_tracker.record_unopened_thoughts(response.model or "")
            if not response.finish_reason:
                client.request_warm_up()
            await stream.close()
        for item in self._finish_reply(response):
            yield item

    async def _open_stream(self, request: Request) -> Any:
        sampling = request.sampling
        annotate_model_request({"gen_ai.provider.name": "openai", "gen_ai.request.model": self._dialect.model})
        parameters = {
            "messages": render_messages(request, log_prompt=self._settings.log_prompts, origin=self._origin),
            "tools": render_tools(request.tools) or None,
            "stream": True,
            "stream_options": {"include_usage": True},
            "stop": list(sampling.get("stop_sequences") or ())[:MAX_STOP_SEQUENCES] or None,
            **{name: sampling.get(name) for name in ("temperature", "top_p", "presence_penalty", "frequency_penalty")},
        }
        if self._has_thought:
            parameters["stop"] = None  # a stop sequence in the thoughts would end the reply before it starts
        max_tokens = sampling.get("max_tokens") or DEFAULT_MAX_TOKENS
        return await self._dialect.create_completion(parameters, max_tokens, is_thinking=self._has_thought)

    def _finish_reply(self, response: StreamAccumulator) -> list[str | ToolCall]:
        """Return the remaining text and the tool calls of `response`, whose stream has ended."""
        name, reason, parser = self._client.name, response.finish_reason, response.parser
        if reason in (None, "", "error"):
            raise ServiceError(name, "server" if reason else "dropped" if response.has_output else "nonsense")
        if reason == "length" and parser.is_undecided and self._has_thought:
            raise ServiceError(name, "request", "max_tokens ran out while it was thinking")
        with self._client.translate_errors():
            text, calls = response.finish_stream(self._origin)
        if not (parser.has_text or calls) and reason == "content_filter":
            raise ServiceError(name, "request", "its content filter stopped the reply")
        if not (parser.has_text or calls) and reason == "length":
            raise ServiceError(name, "request", "max_tokens ran out before the first word")
        if reason != "length" and not parser.has_unopened_thoughts:
            self._thought_tracker.record_ordinary_reply(response.model or "")
        if any("thought_signature" in str(getattr(call.provider_state, "call_fields", "")) for call in calls):
            self._dialect.add_rewrite(message_rewrites.sign_tool_calls)
        return [text, *calls] if text else [*calls]

    def _record_usage(self, chunk: dict[str, Any]) -> None:
        if usage := chunk.get("usage"):
            self._client.record_token_usage(chunk)
            annotate_model_request(
                {
                    "gen_ai.response.model": chunk.get("model"),
                    "gen_ai.usage.input_tokens": usage.get("prompt_tokens"),
                    "gen_ai.usage.output_tokens": usage.get("completion_tokens"),
                }
            )
