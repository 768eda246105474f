"""Translates chat completions to and from the Responses API, where OpenAI accepts tools with reasoning on.

OpenAI stores nothing, so a response's output items, among them its encrypted reasoning, are sent back with the results
of its tool calls. They travel in a message's `ITEMS_FIELD`.
"""

from collections.abc import Iterator
from typing import Any

from crosstalk.providers.chat_messages import ChatMessage

ITEMS_FIELD = "response_items"

_RENAMED = {"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens"}
_NESTED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}
_CHAT_ONLY = ("messages", "stop", "stream_options", "presence_penalty", "frequency_penalty", "chat_template_kwargs")
_MIN_OUTPUT_TOKENS = 16


def convert_request(chat_body: dict[str, Any]) -> dict[str, Any]:
    """Return the body for /responses that is equivalent to `chat_body`."""
    body: dict[str, Any] = {"store": False, "include": ["reasoning.encrypted_content"]}
    body |= {_RENAMED.get(name, name): value for name, value in chat_body.items() if name not in _CHAT_ONLY}
    for name, (parent, child) in _NESTED.items():
        if name in body:
            body[parent] = {child: body.pop(name)} | body.get(parent, {})
    body["max_output_tokens"] = max(body["max_output_tokens"], _MIN_OUTPUT_TOKENS)
    body["input"] = [item for message in chat_body["messages"] for item in _convert_message(message)]
    # In strict mode, which is the default here, the model would have to invent a value for each optional parameter.
    body["tools"] = [{"type": "function", "strict": False, **tool["function"]} for tool in chat_body["tools"]]
    return body


def _convert_message(message: ChatMessage) -> Iterator[dict[str, Any]]:
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
    elif calls := message.get("tool_calls"):
        items = message.get(ITEMS_FIELD, ())
        yield from (item for item in items if item["type"] != "function_call")
        originals = {item["call_id"]: item for item in items if item["type"] == "function_call"}
        for call in calls:
            yield originals.get(call["id"], {}) | {"type": "function_call", "call_id": call["id"], **call["function"]}
    else:
        yield {"role": message["role"], "content": message["content"]}


def convert_event(event: dict[str, Any]) -> dict[str, Any]:
    """Return the chat completion chunk that is equivalent to `event` of a response's stream."""
    delta: dict[str, Any] = {}
    match event["type"].removeprefix("response."):
        case "output_text.delta" | "refusal.delta":
            delta["content"] = event["delta"]
        case "output_item.added" if event["item"]["type"] == "reasoning":
            delta["reasoning"] = "started"  # no event follows until the model has finished thinking
        case "function_call_arguments.delta":
            delta["tool_calls"] = [{}]  # only progress, since the item is repeated whole when it is done
        case "output_item.done":
            delta[ITEMS_FIELD] = [item := event["item"]]
            if item["type"] == "function_call":
                function = {"name": item["name"], "arguments": item["arguments"]}
                delta["tool_calls"] = [{"id": item["call_id"], "function": function}]
        case "completed" | "incomplete":
            return _convert_completion(event["response"])
        case "failed" | "error":
            return {"choices": [{"finish_reason": "error"}]}
    return {"choices": [{"delta": delta}]}


def _convert_completion(response: dict[str, Any]) -> dict[str, Any]:
    reason = (response.get("incomplete_details") or {}).get("reason") or "stop"
    usage = response.get("usage") or {}
    return {
        "choices": [{"finish_reason": "length" if reason == "max_output_tokens" else reason}],
        "model": response.get("model"),
        "usage": {"prompt_tokens": usage.get("input_tokens"), "completion_tokens": usage.get("output_tokens")},
    }
