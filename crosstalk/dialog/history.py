"""The context window: the recent turns that a model receives."""

import json
from collections.abc import Sequence

from crosstalk.config.sections import DialogSettings
from crosstalk.dialog.cards import get_card_text
from crosstalk.dialog.model import Message
from crosstalk.dialog.waiting_notice import remove_waiting_notice
from crosstalk.store.models import Turn
from crosstalk.turns.transcript import CALLER

INTERRUPTION_MARK = "—"
"""The suffix of a message whose speaker was interrupted."""
_BYTES_PER_TOKEN = 4  # approximately right for English and Japanese, and needs no tokenizer on the response path
_TOKEN_OVERHEAD_PER_MESSAGE = 4


class History:
    """The latest messages within the limits of `settings`.

    Messages are dropped whole, oldest first. A message holds its tool calls with their results, so the two are never
    separated.
    """

    def __init__(self, settings: DialogSettings) -> None:
        self._max_turns, self._max_tokens = settings.history_turns, settings.history_tokens
        self.messages: tuple[Message, ...] = ()

    def add_turn(self, turn: Turn) -> None:
        """Append `turn` as a message, and drop the messages that no longer fit."""
        text = remove_waiting_notice(turn.text) if turn.role == "assistant" else turn.text
        if text and (turn.cut or turn.aborted):
            text += INTERRUPTION_MARK
        if turn.card:
            text = f"{text}\n{get_card_text(turn.card)}".strip()
        message = Message(turn.role, text, turn.tools, turn.speaker if turn.role == "user" else CALLER)
        self.messages = self._truncate_messages((*self.messages, message))

    def _truncate_messages(self, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        """Return the newest `messages` that fit. The last reply and the unanswered messages after it always do."""
        turn_count, token_count, kept_count, has_reply = 0, 0, 0, False
        for message in reversed(messages):
            turn_count += message.role == "user"
            token_count += _estimate_tokens(message)
            if has_reply and (turn_count > self._max_turns or token_count > self._max_tokens):
                break
            has_reply = has_reply or message.role == "assistant"
            kept_count += 1
        return messages[-min(kept_count, 2 * self._max_turns + 1) :]


def _estimate_tokens(message: Message) -> int:
    calls = "".join(json.dumps([use.arguments, use.result], ensure_ascii=False) for use in message.tools)
    return len((message.content + calls).encode(errors="replace")) // _BYTES_PER_TOKEN + _TOKEN_OVERHEAD_PER_MESSAGE


def split_unanswered(messages: Sequence[Message]) -> tuple[str, Sequence[Message]]:
    """Return the joined text of the user messages since the last reply, and the messages before them."""
    start = len(messages)
    while start and messages[start - 1].role == "user":
        start -= 1
    return " ".join(message.content for message in messages[start:]), messages[:start]


def get_last_reply(messages: Sequence[Message]) -> str:
    """Return the text of the last non-empty assistant message in `messages`, or an empty string."""
    replies = (message.content for message in reversed(messages) if message.role == "assistant")
    return next(filter(None, replies), "")
