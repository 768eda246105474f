"""Tool selection and result formatting without an LLM."""

import json
import secrets
from typing import Any

from crosstalk.dialog.forms.utterances import verify_acts
from crosstalk.dialog.history import get_last_reply, split_unanswered
from crosstalk.dialog.model import Request, ToolCall
from crosstalk.dialog.tools.base import Utterance
from crosstalk.dialog.tools.executor import RUNNING_RESULT, has_failed, is_outcome_unknown, was_run
from crosstalk.i18n import get_message
from crosstalk.text.normalization import normalize_utterance


def plan_tool_call(request: Request) -> ToolCall | str | None:
    """Return the call that the user's message requests, the reply to a negated request, or None if it is neither."""
    user_text, history = split_unanswered(request.history)
    utterance = Utterance(user_text, get_last_reply(history), request.state, request.language, request.intent)
    is_action_declined, words = False, normalize_utterance(user_text).split()
    for tool in sorted(request.tools, key=lambda tool: not tool.is_user_defined):
        if is_action_declined and not tool.is_user_defined:
            break
        match = tool.match(utterance) if tool.match else None
        if isinstance(match, dict):
            request_text = verify_acts(request.intent).remove_clauses(user_text, "exclusion")
            return ToolCall(secrets.token_hex(8), tool.name, json.dumps(match, ensure_ascii=False), request_text)
        names_verb = request.intent.is_negated and tool.name.casefold().partition("_")[0] in words  # "don't cancel it"
        is_action_declined |= (match is not None or names_verb) and not tool.read_only
    return get_message("dialog.not_done", request.language) if is_action_declined else None


def format_tool_result(result: Any, language: str) -> str:
    """Return the text that reports a tool's `result` to the customer."""
    if isinstance(result, dict) and isinstance(result.get("say"), str):
        return str(result["say"])
    if result == RUNNING_RESULT or not was_run(result):
        return get_message("dialog.still_working", language)
    if is_outcome_unknown(result):
        return get_message("responder.tool_outcome_unknown", language)
    if has_failed(result):
        return get_message("responder.tool_failed", language, error=result.get("error", "")).strip()
    if result is None or isinstance(result, str):
        return result or get_message("responder.tool_completed", language)
    text = _format_value(result, language)
    return f"{text[:1].upper()}{text[1:]}." if text else get_message("responder.empty_result", language)


def _format_value(value: Any, language: str) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key.replace('_', ' ')}: {_format_value(item, language)}" for key, item in value.items())
    if isinstance(value, list):
        return "; ".join(_format_value(item, language) for item in value)
    if isinstance(value, bool):
        return get_message("responder.true" if value else "responder.false", language)
    return str(value)
