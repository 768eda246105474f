"""Accumulates a chat completion's stream, in the shapes that compatible servers send. Any field may be null."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from crosstalk.dialog.model import ToolCall
from crosstalk.providers.chat_messages import CallState, shorten_call_id
from crosstalk.providers.openai.responses import ITEMS_FIELD
from crosstalk.providers.reply_parser import ReplyParser
from crosstalk.providers.text_tool_calls import decode_object, dump_arguments

type Progress = Literal["none", "thought", "output"]

_THOUGHT_FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "reasoning_text", "thinking")
# DeepSeek, Kimi, OpenRouter and the Responses API expect these again with the results of tool calls.
_RETURNED_FIELDS = ("reasoning_content", "reasoning_details", ITEMS_FIELD)


@dataclass(slots=True)
class _PartialCall:
    index: int | None
    id: str
    name: str = ""
    arguments: str = ""
    fields: dict[str, Any] = field(default_factory=dict)


class StreamAccumulator:
    """Collects the tool calls of one stream, and passes its content through `parser`."""

    def __init__(self, parser: ReplyParser, tool_names: set[str]) -> None:
        self.parser = parser
        self.model: str | None = None
        """The served model's name, or "" if it has none. The reader sets it from the first chunk with a choice."""
        self.finish_reason: str | None = None
        self.has_output = self.has_content_filter = False
        self._tool_names = tool_names
        self._calls: list[_PartialCall] = []
        self._message_fields: dict[str, Any] = {}

    def add_chunk(self, chunk: dict[str, Any]) -> tuple[str, Progress]:
        """Return the reply text in `chunk`, and the kind of progress that it shows."""
        choice = (chunk.get("choices") or [{}])[0]
        delta = choice.get("delta") or {}
        self.finish_reason = self.finish_reason or choice.get("finish_reason")
        self.has_content_filter |= "prompt_filter_results" in chunk
        content, has_thought = _split_content(delta)
        if has_thought:
            self.parser.mark_separate_thoughts()
        for name in _RETURNED_FIELDS:
            if value := delta.get(name):
                self._message_fields[name] = self._message_fields.get(name, value[:0]) + value
        fragments = delta.get("tool_calls") or ([{"function": call}] if (call := delta.get("function_call")) else ())
        for fragment in filter(None, fragments):
            self._add_fragment(fragment)
        text = self.parser.add_text(content) if content else ""
        self.has_output |= bool(content or fragments)
        if text or fragments or (content.strip() and not self.parser.is_thinking):
            return text, "output"
        return "", "thought" if has_thought or content else "none"

    def finish_stream(self, origin: str) -> tuple[str, list[ToolCall]]:
        """Return the remaining text, and the tool calls with their `CallState` for the server `origin`."""
        text, text_calls = self.parser.finish_reply(is_truncated=self.finish_reason == "length")
        response_id, calls = secrets.token_hex(8), list[ToolCall]()
        partial_calls = [call for call in self._calls if call.name or call.arguments]
        # A server that parsed the calls may also have left their text in the content.
        for call in partial_calls or [_PartialCall(None, "", name, arguments) for name, arguments in text_calls]:
            for position, arguments in enumerate(_split_arguments(call.arguments)):
                call_id = call.id if call.id and not position else shorten_call_id(f"{response_id} {len(calls)}")
                state = CallState(origin, response_id, {} if position else call.fields, self._message_fields)
                calls.append(ToolCall(call_id, call.name or "unknown", arguments, provider_state=state))
        return text, calls

    def _add_fragment(self, fragment: dict[str, Any]) -> None:
        function = fragment.get("function") or {}
        name, arguments = function.get("name") or "", dump_arguments(function.get("arguments") or "")
        index, call_id = fragment.get("index"), str(fragment.get("id") or "")
        call = self._find_call(index, call_id, name, arguments)
        if call is None:
            self._calls.append(call := _PartialCall(index, call_id))
        call.id = call.id or call_id
        if name != call.name:
            call.name += name
        call.arguments += arguments
        call.fields |= _get_other_fields(fragment, ("index", "id", "type", "function"))
        if function_fields := _get_other_fields(function, ("name", "arguments")):
            call.fields["function"] = function_fields

    def _find_call(self, index: int | None, call_id: str, name: str, arguments: str) -> _PartialCall | None:
        """Return the call that a fragment continues, or None if it starts one.

        Servers repeat or omit the index, the id and the name, so none of them decides alone.
        """
        candidates = [call for call in self._calls if index is None or call.index in (index, None)]
        call = next((call for call in reversed(candidates) if call_id and call.id == call_id), None)
        if not (call or candidates):
            return self._calls[-1] if self._calls and not (name or call_id) else None
        call = call or candidates[-1]
        if name and call.name and name != call.name:
            return call if call.name + name in self._tool_names and not call.arguments else None
        has_other_id = call_id and call.id and call_id != call.id
        return None if has_other_id and name and arguments.lstrip()[:1] in ("", "{") else call


def _split_content(delta: dict[str, Any]) -> tuple[str, bool]:
    """Return the text of `delta`, whose content may be a list of parts, and whether it also holds thoughts."""
    content = delta.get("content") or delta.get("refusal") or ""
    has_thought = any(map(delta.get, _THOUGHT_FIELDS))
    if (extra := delta.get("extra_content")) and (extra.get("google") or {}).get("thought"):
        return "", True
    if isinstance(content, str):
        return content, has_thought
    parts = [{"text": part} if isinstance(part, str) else part for part in content]
    texts = [part for part in parts if part.get("type", "text") in ("text", "output_text") and not part.get("thought")]
    return "".join(part.get("text") or "" for part in texts), has_thought or len(texts) < len(parts)


def _get_other_fields(fields: dict[str, Any], known_names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in known_names and value is not None}


def _split_arguments(text: str) -> Iterator[str]:
    """Yield each distinct object in `text`, where calls with one index, one name and no id have run together."""
    objects, text = [], text.strip()
    while (decoded := decode_object(text, 0)) and text[decoded[1] :].lstrip().startswith("{"):
        objects.append(text[: decoded[1]])
        text = text[decoded[1] :].lstrip()
    # Some gateways send "{}" before the arguments.
    yield from dict.fromkeys([item for item in (*objects, text) if item not in ("", "{}")] or ["{}"])
