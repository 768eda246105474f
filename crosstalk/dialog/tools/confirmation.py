"""The user's confirmation of the tool calls that have side effects."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from crosstalk.dialog.forms.slot_filler import build_parse_context
from crosstalk.dialog.model import Request
from crosstalk.dialog.policy import Paraphrase, Segment
from crosstalk.dialog.state import DialogState, PendingCall, PendingConfirmation, RecognitionHints
from crosstalk.dialog.tools.base import Tool, ToolContext
from crosstalk.i18n import get_message, join_sentences
from crosstalk.nlu.consent import is_consent
from crosstalk.nlu.intents import Intent
from crosstalk.text.normalization import normalize_utterance
from crosstalk.text.sentences import ends_with_question_mark


class Confirmation:
    """One response's part in the confirmation exchange. `state` is the response's snapshot.

    Pending calls are valid for one user message: they are removed from `state` unless the response asks again.
    """

    def __init__(self, state: DialogState, request: Request) -> None:
        self._state, self._language = state, request.language
        tool_names = {tool.name for tool in request.tools}
        pending, state.pending_confirmation = state.pending_confirmation, None
        self._pending = pending if pending and all(call.name in tool_names for call in pending.calls) else None
        user_text = request.history[-1].content
        self._has_consent = self._pending is not None and is_consent(user_text, self._describe_calls(self._pending))
        self._has_asked = False

    @property
    def is_pending(self) -> bool:
        """True if the user's message answers a request for consent."""
        return self._pending is not None

    @property
    def confirmed_calls(self) -> Sequence[PendingCall]:
        """The pending calls, if the user consents to them and had received their whole description."""
        return self._pending.calls if self._has_consent and self._pending and self._pending.heard else ()

    def repeat_question(self, intent: Intent) -> Segment | None:
        """Keep the calls pending and return the reply, if `intent` neither decides nor changes them."""
        if not (pending := self._pending):
            return None
        # A yes in words that the rule does not list is no consent, but must not discard the calls either.
        is_unlisted_yes = "yes" in intent.small_talk and not intent.small_talk & {"no", "never_mind", "wait"}
        if self._has_consent or is_unlisted_yes or intent.small_talk & {"repeat", "puzzled"}:
            return self.request_consent(pending.calls)
        if intent.small_talk and intent.small_talk <= {"wait", "filler"}:
            self._state.pending_confirmation = pending
            return Paraphrase(get_message("dialog.take_your_time", self._language))
        return None

    def request_consent(self, calls: Sequence[PendingCall]) -> str:
        """Make `calls` pending, and return the one question that asks for consent to all of them."""
        pending = self._state.pending_confirmation = PendingConfirmation(tuple(calls))
        self._state.recognition_hints = RecognitionHints("yes_no")
        self._has_asked = True
        description = self._describe_calls(pending)
        if len(calls) == 1 and ends_with_question_mark(description):
            return description
        return f"{description} {get_message('dialog.go_ahead', self._language)}"

    def record_delivery(self, delivered_text: str) -> None:
        """If this response asked for consent, record whether `delivered_text` includes every action whole."""
        if self._has_asked and (pending := self._state.pending_confirmation):
            is_delivered = _extract_letters(self._describe_calls(pending)) in _extract_letters(delivered_text)
            self._state.pending_confirmation = replace(pending, heard=is_delivered)

    def _describe_calls(self, pending: PendingConfirmation) -> str:
        return join_sentences((call.action for call in pending.calls), self._language)


def require_reconfirmation(state: DialogState) -> None:
    """Make the next consent repeat the pending question, if there is one, and not run its tools."""
    if pending := state.pending_confirmation:
        state.pending_confirmation = replace(pending, heard=False)


def describe_action(tool: Tool, arguments: dict[str, Any], context: ToolContext) -> str:
    """Return the description that the user confirms. It is built from `arguments`, never from a model's text."""

    def format_argument(name: str) -> str:
        value = arguments.get(name, tool.parameters.get("properties", {}).get(name, {}).get("default"))
        field = tool.fields.get(name)
        if value is None:
            return ""
        return field.format_value(value, build_parse_context(context)) if field and field.kind != "text" else str(value)

    if tool.confirm:
        return re.sub(r"\{(\w+)\}", lambda placeholder: format_argument(placeholder[1]), tool.confirm)
    details = (f"{name.replace('_', ' ')} {format_argument(name)}" for name in arguments if arguments[name] is not None)
    return get_message("dialog.about_to", context.language, action=", ".join((tool.name.replace("_", " "), *details)))


def _extract_letters(text: str) -> str:
    return normalize_utterance(text).replace(" ", "")
