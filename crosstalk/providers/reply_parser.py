"""Separates a generative model's text stream into the reply, its thoughts, and tool calls that it wrote as text.

A server without a reasoning parser or a tool parser for its model passes all three through as content. Only text that
may be the start of a marker is buffered, and only until the next characters decide.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import regex

from crosstalk.dialog.tools.base import Tool
from crosstalk.providers.text_tool_calls import decode_object, parse_tool_calls

_WORD = r"(?P<word>(?i:think|thought|reasoning|analysis|scratchpad))[a-zA-Z_]{0,20}"
_OPENING = rf"<(?:\w{{1,12}}:)?{_WORD}>|\[THINK\]|◁think▷|<\|(?i:start|begin)_(?:of_)?{_WORD}\|>|<\|channel>"
_CLOSING = rf"</(?:\w{{1,12}}:)?{_WORD}>|\[/THINK\]|◁/think▷|<\|(?i:end)_(?:of_)?{_WORD}\|>|<channel\|>"
# In the harmony format of gpt-oss, only the final channel is for the user. A server may remove its special tokens.
_HARMONY_OPENING = r"(?=<\|(?:start|channel)\|>|(?<!.)analysis[A-Z])"
_HARMONY_CLOSING = r"<\|(?:channel\|>final ?(?:<\|constrain\|>\w+)?|start\|>assistant)<\|message\|>"
_HARMONY_CALL = r"(?:<\|channel\|>\w+|<\|start\|>assistant|assistant(?:commentary|analysis)) to="
_CALL_TAG = (
    r"<[|｜]?[\w:|｜]{0,16}?(?i:tool[_▁]?(?:call|use|code|response)|function_?call|python_(?:tag|start)|start_action)"
    r"|<function[= ]|<invoke |<tools>|\[TOOL_(?:CALLS|REQUEST)\]|```tool|(?<!\w)(?:functools\[|commentary to=)"
)
_FENCE = r"(?:```\w*\s*)?"
_WRAPPER = r"<[|｜][\w▁]{1,40}[|｜]>|</?(?:answer|response|s|end_of_turn|tool_call|function)>"
_MAX_MARKER_LENGTH = 80

_THOUGHT_MARKER = regex.compile(
    rf"(?P<closing>{_CLOSING}|{_HARMONY_CLOSING}|assistantfinal)|(?P<call>{_HARMONY_CALL})|(?P<opening>{_OPENING})"
)


@lru_cache(maxsize=32)
def _compile_patterns(tool_names: tuple[str, ...]) -> tuple[regex.Pattern[str], regex.Pattern[str]]:
    """Return the pattern of the markers in a reply, and the pattern that identifies a JSON value as a tool call."""
    name = rf"(?:functions\.|default_api\.)?(?:{'|'.join(map(regex.escape, tool_names)) or '(?!)'})"
    arguments = r"""(?:\(\s*(?:\w+\s*=|[){"'])|\s*\{|\[ARGS\])"""
    named_call = rf"(?:[\[`]|(?<!\w)print\()?(?<!\w){name}{arguments}"
    marker = (
        rf"(?P<closing>{_CLOSING}|{_HARMONY_CLOSING})|(?P<opening>{_OPENING}|{_HARMONY_OPENING})"
        rf"""|(?P<call>{_FENCE}(?:{_CALL_TAG}|{named_call}))|(?P<json>{_FENCE}(?:\[\s*)?\{{(?=\s*["']))|{_WRAPPER}"""
    )
    json_call = (
        rf"""["'](?:(?:name|tool|tool_name|function|action)["']\s*:\s*["']{name}["']"""
        rf"""|(?:{name}|arguments|parameters|tool_calls?|function_call)["']\s*:)"""
    )
    return regex.compile(marker), regex.compile(json_call)


class ReplyParser:
    """Parses one reply of a model that was offered `tools`.

    Some chat templates end the prompt with `<think>`, so that only the closing tag marks the thoughts. For these,
    `await_closing_tag` withholds all text until that tag or the end of the stream.
    """

    def __init__(self, tools: Sequence[Tool] = ()) -> None:
        self.has_thoughts = self.has_unopened_thoughts = self.has_text = False
        self._tools = tools
        self._marker, self._json_call = _compile_patterns(tuple(tool.name for tool in tools))
        self._state: Literal["text", "thought", "undecided", "call"] = "text"
        self._buffer = ""
        self._opening_word = ""
        self._checked_json_length = 0

    @property
    def is_thinking(self) -> bool:
        """True if the latest text was, or may have been, part of the model's thoughts."""
        return self._state in ("thought", "undecided")

    @property
    def is_undecided(self) -> bool:
        """True if text is withheld because of `await_closing_tag`."""
        return self._state == "undecided" and bool(self._buffer.strip())

    def await_closing_tag(self) -> None:
        """Withhold all text until a closing tag or the end of the stream. Call it before any text is added."""
        self._state = "undecided"

    def mark_separate_thoughts(self) -> None:
        """Record that the server sends thoughts in a field of their own, so that no closing tag will come."""
        self.has_thoughts = True
        if self._state == "undecided":
            self._state = "text"

    def add_text(self, chunk: str) -> str:
        """Consume `chunk`, and return the reply text that can be output now."""
        search_start = max(0, len(self._buffer) - _MAX_MARKER_LENGTH)
        self._buffer += chunk
        if self._state == "undecided" and (marker := _THOUGHT_MARKER.search(self._buffer, search_start)):
            is_unopened = not (marker["opening"] or self._buffer.lstrip().startswith(("<|", "analysis")))
            self.has_unopened_thoughts = is_unopened  # even empty ones, as for a question that needs no thought
            self._state = "thought" if is_unopened else "text"
        return self._parse_buffer(is_final=False)

    def finish_reply(self, *, is_truncated: bool = False) -> tuple[str, list[tuple[str, str]]]:
        """Return the remaining reply text, and each tool call's name and arguments.

        `is_truncated` means that the token limit ended the stream, possibly inside a marker.
        """
        if self._state == "undecided":
            self._state = "text"
        text = self._parse_buffer(is_final=False)
        if not (is_truncated and self._buffer.startswith(tuple("<[{`◁"))):
            text += self._parse_buffer(is_final=True)
        if self._state != "call" or not self._tools:
            return text, []
        # A call that cannot be read gets an error as its result, so that the model can try again.
        return text, parse_tool_calls(self._buffer, self._tools) or [("unknown", "")]

    def _parse_buffer(self, *, is_final: bool) -> str:
        output = ""
        while self._state == "text" or (self._state == "thought" and self._skip_thought()):
            marker = self._marker.search(self._buffer, partial=not is_final)
            start = marker.start() if marker else len(self._buffer)
            text, kind = self._buffer[:start], marker.lastgroup if marker and not marker.partial else "pending"
            if marker and kind == "closing":
                self.has_thoughts, text = True, ""
                self.has_unopened_thoughts |= self.has_text or bool((output + self._buffer[:start]).strip())
            output += text
            self._buffer = self._buffer[start:]
            if not marker or kind == "pending":
                break
            length = marker.end() - start
            if kind == "call" or (kind == "json" and self._is_json_call()):
                self._state = "call"
            elif kind == "json":
                decoded = decode_object(self._buffer, length - 1)
                if not (decoded or is_final):
                    break
                length = decoded[1] if decoded else length
                output += self._buffer[:length]
            elif kind == "opening":
                self._state, self.has_thoughts, self._opening_word = "thought", True, (marker["word"] or "").lower()
            if self._state != "call":
                self._buffer, self._checked_json_length = self._buffer[length:], 0
        if not self.has_text:
            output = output.lstrip()
            self.has_text = bool(output)
        return output

    def _is_json_call(self) -> bool:
        search_start = max(0, self._checked_json_length - 2 * _MAX_MARKER_LENGTH)
        self._checked_json_length = len(self._buffer)
        return bool(self._json_call.search(self._buffer, search_start))

    def _skip_thought(self) -> bool:
        """Discard the buffered thoughts. Return True if they have ended and reply text follows."""
        self.has_thoughts = True
        for marker in _THOUGHT_MARKER.finditer(self._buffer):
            if marker["call"]:
                self._state, self._buffer = "call", self._buffer[marker.end() :]
                return False
            if marker["closing"] and self._opening_word in ("", (marker["word"] or "").lower()):
                self._state, self._buffer = "text", self._buffer[marker.end() :]
                return True
        self._buffer = self._buffer[-_MAX_MARKER_LENGTH:]
        return False


def remove_thoughts(text: str) -> str:
    """Return the reply in the complete model output `text`."""
    parser = ReplyParser()
    parser.await_closing_tag()
    return parser.add_text(text) + parser.finish_reply()[0]
