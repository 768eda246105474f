"""Reads the tool calls that a model wrote as text, in the syntax of its chat template.

The syntaxes differ in their delimiters, which are ignored. A call is either a JSON object that holds a tool's name, or
that name followed by arguments: an object, Python keyword arguments, or XML elements.
"""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from crosstalk.dialog.tools.base import Tool

_DECODER = json.JSONDecoder(strict=False)
_PARSE_ERRORS = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_MAX_PARSE_ATTEMPTS = 16
_MAX_CALL_STARTS = 64  # each may be parsed to the end of the text
_NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input")
_NAMESPACE = re.compile(r"^(?:functions|default_api)\.")
_AFTER_NAME = r"""(?=\s*(?:[({<>\["'`]|json|code|\Z)|:\d|\.call\()"""
_PYTHON_ARGUMENTS = re.compile(r"(?:\.call)?(\()\s*(?:\w+\s*=|\))")
_XML_ARGUMENT = re.compile(
    r"""(?:param\w*(?:=|\s+name=)["']?|<arg_key>)([\w-]+)(?:</arg_key>\s*<arg_value)?[^>]*>(.*?)</""", re.DOTALL
)
_GEMMA_QUOTE = re.compile(r'<\|"\|>|<escape>')
_BARE_KEY = re.compile(r"(?<=[{,])\s*(\w+)\s*:")
_INVENTED_RESULT = re.compile(r"<\|?tool_response|\[TOOL_RESULTS\]")


def parse_tool_calls(text: str, tools: Sequence[Tool]) -> list[tuple[str, str]]:
    """Return the name and the JSON arguments of each call in `text`. Unreadable arguments are returned as they are."""
    tools_by_name = {tool.name: tool for tool in tools}
    name_pattern = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, tools_by_name))}){_AFTER_NAME}")
    start_pattern = re.compile(rf"\{{|{name_pattern.pattern}")
    text = _INVENTED_RESULT.split(text)[0]
    calls: list[tuple[str, str]] = []
    position = 0
    for _ in range(_MAX_CALL_STARTS):
        if not (start := start_pattern.search(text, position)):
            break
        position = start.end()
        if name := start[1]:
            following = name_pattern.search(text, position)
            end = following.start() if following else len(text)
            arguments, position = _read_arguments(text, position, end, tools_by_name[name])
            calls.append((name, arguments))
        elif decoded := decode_object(text, start.start()):
            calls += _find_calls(decoded[0], tools_by_name)
            position = decoded[1]
    return calls


def decode_object(text: str, start: int) -> tuple[Any, int] | None:
    """Return the JSON object or Python dictionary at the index `start`, and its end. None if it is incomplete."""
    with suppress(*_PARSE_ERRORS):
        return _DECODER.raw_decode(text, start)
    if text[start + 1 :].lstrip().startswith("'"):
        for end in _list_ends(text, start, "}"):
            if text.count("{", start, end) == text.count("}", start, end):  # parsing is slow, and runs for each token
                with suppress(*_PARSE_ERRORS):
                    return ast.literal_eval(text[start:end]), end
    return None


def dump_arguments(arguments: Any) -> str:
    """Return `arguments` as JSON text. A string already is that."""
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False, default=str)


def _list_ends(text: str, start: int, bracket: str) -> Iterator[int]:
    return (match.end() for match in islice(re.compile(re.escape(bracket)).finditer(text, start), _MAX_PARSE_ATTEMPTS))


def _find_calls(value: Any, tools: dict[str, Tool]) -> Iterator[tuple[str, str]]:
    """Yield the calls in the JSON `value`, at any depth."""
    if isinstance(value, dict):
        name = next((_NAMESPACE.sub("", value[key]) for key in _NAME_KEYS if isinstance(value.get(key), str)), None)
        arguments = next((value[key] or {} for key in _ARGUMENT_KEYS if key in value), None)
        if name and (name in tools or arguments is not None):
            other_fields = {key: item for key, item in value.items() if item != name and key not in ("id", "type")}
            yield name, dump_arguments(other_fields if arguments is None else arguments)
            return
        for key, item in value.items():
            yield from [(key, dump_arguments(item))] if key in tools else _find_calls(item, tools)
    elif isinstance(value, list):
        for item in value:
            yield from _find_calls(item, tools)


def _read_arguments(text: str, start: int, end: int, tool: Tool) -> tuple[str, int]:
    """Return the arguments of `tool` that begin in `text[start:end]`, and the index at which they end."""
    segment = text[start:end]
    if keywords := _PYTHON_ARGUMENTS.match(text, start):
        for call_end in _list_ends(text, start, ")"):
            with suppress(*_PARSE_ERRORS, AttributeError):
                call: Any = ast.parse(f"call{text[keywords.start(1) : call_end]}", mode="eval").body
                return dump_arguments(
                    {keyword.arg: _evaluate_node(keyword.value) for keyword in call.keywords}
                ), call_end
    elif elements := _XML_ARGUMENT.findall(segment):
        return dump_arguments({key: _convert_element(tool, key, value.strip()) for key, value in elements}), end
    elif (offset := segment.find("{")) >= 0:
        if decoded := decode_object(text, start + offset):
            return dump_arguments(decoded[0]), decoded[1]
        if decoded := decode_object(_convert_gemma_object(segment[offset:]), 0):
            return dump_arguments(decoded[0]), end
    elif not segment.startswith(("(", '"')) or segment.startswith('">'):
        return "{}", end
    return segment, end


def _evaluate_node(node: ast.expr) -> Any:
    """Return the value of a Python literal, in which a model may write JSON's true, false and null."""
    return json.loads(node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)


def _convert_element(tool: Tool, key: str, text: str) -> Any:
    """Return `text` as the type of the parameter `key`, since XML does not distinguish 5 from "5"."""
    schema = tool.parameters.get("properties", {}).get(key, {})
    if "string" not in str([option.get("type") for option in schema.get("anyOf", [schema])]):
        with suppress(*_PARSE_ERRORS):
            return json.loads(text.lower() if text in ("True", "False") else text)
    return text


def _convert_gemma_object(text: str) -> str:
    """Return as JSON an object with unquoted keys, whose strings are delimited by a special token."""
    parts = _GEMMA_QUOTE.split(text)
    return "".join(json.dumps(part) if index % 2 else _BARE_KEY.sub(r'"\1":', part) for index, part in enumerate(parts))
