"""The Responses API of the fake OpenAI server, for a model that reasons. Its shapes are those of the SDK's types."""

import re

from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

_PARAMETERS = set(ResponseCreateParamsStreaming.__annotations__) - {"temperature", "top_p"}


def validate_response_request(body):
    """Return None, or the status, message and parameter of the refusal of `body`."""
    for name in body.keys() - _PARAMETERS:
        return 400, f"Unsupported parameter: '{name}'.", name
    if body.get("reasoning", {}).get("effort") == "none":
        return 400, "Unsupported value: 'none' is not supported with this model.", "reasoning.effort"
    if any("name" not in tool for tool in body.get("tools", ())):
        return 400, "Missing required parameter: 'tools[0].name'.", "tools[0].name"
    items = body["input"]
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if item.get("type") == "reasoning" and not (item.get("encrypted_content") and following.get("id")):
            return 400, f"Item '{item['id']}' is not stored, or lacks its required following item.", "input"
        if item.get("id", "").startswith("fc_") and f"rs_{item['id'].split('_')[1]}" not in str(items):
            return 400, f"Item '{item['id']}' was provided without its required 'reasoning' item.", "input"
    calls, outputs = (
        [item["call_id"] for item in items if item.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    )
    return None if calls == outputs else (400, "No tool output found for function call.", "input")


def build_events(answer, number):
    """Yield the events of the response `number`. `answer` is text, or a list of (name, arguments)."""
    yield {"type": "response.created", "response": {"status": "in_progress"}}
    reasoning = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
    yield {"type": "response.output_item.added", "item": reasoning}
    yield {"type": "response.reasoning_summary_text.delta", "delta": "The customer may be bluffing."}
    yield {"type": "response.output_item.done", "item": reasoning | {"encrypted_content": f"encrypted-{number}"}}
    if isinstance(answer, str):
        for token in re.findall(r"\s*\S+", answer):
            yield {"type": "response.output_text.delta", "delta": token}
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
        yield {
            "type": "response.output_item.done",
            "item": message | {"content": [{"type": "output_text", "text": answer}]},
        }
    else:
        for index, (name, arguments) in enumerate(answer):
            call = {
                "type": "function_call",
                "id": f"fc_{number}_{index}",
                "call_id": f"call_{number}_{index}",
                "name": name,
            }
            yield {"type": "response.output_item.added", "item": call | {"arguments": ""}}
            yield {"type": "response.function_call_arguments.delta", "item_id": call["id"], "delta": arguments}
            yield {"type": "response.output_item.done", "item": call | {"arguments": arguments}}
    yield {"type": "response.completed", "response": {"usage": {"input_tokens": 10, "output_tokens": 5}}}
