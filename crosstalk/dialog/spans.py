"""The spans of a turn, with the names and attributes of OpenTelemetry's GenAI conventions where those have any."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from opentelemetry.trace import SpanKind

from crosstalk.dialog.interfaces import UserMessage
from crosstalk.dialog.model import Grounds, Model, Request, ToolCall
from crosstalk.store.models import Session, Timings, Turn
from crosstalk.tracing import Step, TurnTrace, is_tracing, record_step


class ResponseTrace(TurnTrace):
    """The trace of the response to `message`, which is masked."""

    def __init__(self, message: UserMessage) -> None:
        super().__init__()
        self._message = message
        self._start_time = self._commit_time = time.time()

    def mark_committed(self) -> None:
        """Record the time at which the user's turn ended, and activate the trace for the tools that now start."""
        self._commit_time = time.time()
        self.activate()

    def finish_turn(self, session: Session, turn: Turn, playback_timings: Timings | None) -> None:
        """Export the trace of the agent's `turn`. `playback_timings` is None unless it was spoken."""
        if not self.is_enabled:
            return
        if playback_timings:
            self._add_speech_steps(playback_timings)
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": "crosstalk",
            "gen_ai.agent.name": session.persona,
            "gen_ai.conversation.id": session.id,
            "crosstalk.channel": session.channel,
            "crosstalk.turn.index": turn.index,
            "crosstalk.turn.mode": turn.mode,
            "crosstalk.turn.interrupted": turn.cut or turn.aborted,
            "crosstalk.turn.gap_ms": playback_timings.gap_ms if playback_timings else None,
        }
        content = {
            "gen_ai.input.messages": [_format_message("user", self._message.text)],
            "gen_ai.output.messages": [_format_message("assistant", turn.text) | {"finish_reason": "stop"}],
        }
        self.finish_trace(Step(f"invoke_agent {session.persona}", attributes, content, start=self._start_time))

    def _add_speech_steps(self, timings: Timings) -> None:
        if (words := self._message.words) and timings.gap_ms is not None:
            speech_end = self._commit_time - timings.gap_ms / 1000
            speech_start = speech_end - (words[-1].end - words[0].start)
            stt_end = speech_end + (timings.recognition_ms or 0) / 1000
            attributes = {"crosstalk.stt.word_count": len(words), "crosstalk.stt.latency_ms": timings.recognition_ms}
            self.add_step(Step("stt", attributes, start=speech_start, end=stt_end))
            self.add_step(Step("endpointing", start=speech_end, end=self._commit_time))
        if timings.model_ms is not None and timings.voice_ms is not None:
            tts_start = self._start_time + timings.model_ms / 1000
            self.add_step(Step("tts", start=tts_start, end=tts_start + timings.voice_ms / 1000))


def record_model_stream(model: Model, request: Request) -> AsyncGenerator[str | ToolCall | Grounds]:
    """Return `model.reply(request)`, as a step of the current trace if there is one."""
    return _stream_in_step(model, request) if is_tracing() else model.reply(request)


async def _stream_in_step(model: Model, request: Request) -> AsyncGenerator[str | ToolCall | Grounds]:
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": type(model).__module__.partition(".")[0],  # unless the provider annotates its own
        **{f"gen_ai.request.{name}": request.sampling.get(name) for name in ("max_tokens", "temperature", "top_p")},
    }
    messages = [_format_message(message.role, message.content) for message in request.history if message.content]
    with record_step(Step("chat", attributes, {"gen_ai.input.messages": messages}, SpanKind.CLIENT)) as step:
        async with aclosing(model.reply(request)) as stream:
            async for item in stream:
                step.attributes.setdefault("gen_ai.response.time_to_first_chunk", time.time() - step.start)
                yield item


def _format_message(role: str, text: str) -> dict[str, Any]:
    """Return a text message in the JSON schema of the GenAI conventions."""
    return {"role": role, "parts": [{"type": "text", "content": text}]}
