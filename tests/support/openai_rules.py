"""What OpenAI and compatible servers refuse. Each rule takes a chat request's body, and returns None or a refusal."""

import re

SIGNATURE = {"extra_content": {"google": {"thought_signature": "c2lnbmVk"}}}


def require_tool_results(body):
    call_ids = [call["id"] for call in _list_calls(body)]
    result_ids = [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]
    if call_ids != result_ids or len(set(call_ids)) < len(call_ids):
        return 400, "each tool call needs its own id and its result", "messages"
    return None


def refuse_tools_with_reasoning(body):
    """OpenAI, whose models reason by default."""
    if body.get("tools") and body.get("reasoning_effort") != "none":
        message = "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses."
        return 400, message, "reasoning_effort"
    return None


def refuse_effort_none(body):
    """Astra, 6.1 Sol and gpt-oss."""
    if body.get("reasoning_effort") == "none":
        return 400, "Unsupported value: 'reasoning_effort' does not support 'none' with this model.", "reasoning_effort"
    return None


def refuse_unknown_fields(body):
    """A gateway whose error does not name the field."""
    return (400, "invalid request") if {"reasoning_effort", "chat_template_kwargs"} & set(body) else None


def require_alternating_roles(body):
    """Mistral's templates, which skip tool calls and results when they count."""
    messages = body["messages"][1:]
    roles = [message["role"] for message in messages if message["role"] != "tool" and "tool_calls" not in message]
    for previous, message in zip(body["messages"], messages, strict=False):
        if "tool_calls" in message and previous["role"] not in ("user", "tool"):
            return 400, f"Unexpected role 'assistant' after role '{previous['role']}'"
    return _check_alternation(roles)


def require_user_and_assistant_only(body):
    """Gemma 3's template, in which a tool result breaks the alternation."""
    return _check_alternation([message["role"] for message in body["messages"] if message["role"] != "system"])


def refuse_system_role(body):
    """Gemma 2's template."""
    return (500, "System role not supported") if body["messages"][0]["role"] == "system" else None


def refuse_tools(body):
    """Ollama, for a model whose template has no tools."""
    return (400, "registry.ollama.ai/library/gemma3:4b does not support tools") if "tools" in body else None


def require_short_call_ids(body):
    """Mistral."""
    for call in _list_calls(body):
        if not re.fullmatch(r"[a-zA-Z0-9]{9}", call["id"]):
            return 400, f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
    return None


def require_thought_signatures(body):
    """Gemini 3, which checks the first call of each step since the last user message."""
    valid = (SIGNATURE["extra_content"]["google"]["thought_signature"], "skip_thought_signature_validator")
    for message in reversed(body["messages"]):
        if message["role"] == "user":
            break
        for call in message.get("tool_calls", ())[:1]:
            if call.get("extra_content", {}).get("google", {}).get("thought_signature") not in valid:
                return 400, "Function call is missing a thought_signature in functionCall parts."
    return None


def _check_alternation(roles):
    if any((role == "user") != (index % 2 == 0) for index, role in enumerate(roles)):
        return 400, "Conversation roles must alternate user/assistant/user/assistant/..."
    return None


def _list_calls(body):
    return [call for message in body["messages"] for call in message.get("tool_calls", ())]


OPENAI_RULES = (
    require_tool_results,
    lambda body: body["model"].startswith("gpt-6") and refuse_tools_with_reasoning(body),
)
