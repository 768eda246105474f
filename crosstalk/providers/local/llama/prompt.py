"""Fits a request into a small LLM's context window, and escapes the chat template's special tokens."""

import re
from dataclasses import replace
from typing import Any

from crosstalk.dialog.model import Message, Request
from crosstalk.providers.chat_messages import render_messages

# The opening of <|im_end|>, </s>, <start_of_turn>, [INST] and their like.
_TEMPLATE_TOKEN = re.compile(r"<(?=[|｜]|[^\s<>]{1,40}>)|\[(?=/?[A-Z_]{3,30}\])")
_ROUGH_TOKEN = re.compile(rb"[A-Za-z]{1,5}|[^ ]")  # llama.cpp's binding offers no tokenizer
_TOKENS_PER_MESSAGE = 6
_RULES_TOKENS = 140  # the most that `render_messages` adds to the instructions


def render_fitted_messages(request: Request, max_tokens: int, *, log_prompt: bool = False) -> list[dict[str, Any]]:
    """Return chat messages for `request` within about `max_tokens`.

    The oldest turns are dropped first, then the start of the newest message, since its question usually comes last.
    """
    remaining_tokens = max(max_tokens - _RULES_TOKENS, max_tokens // 4)
    instructions = _truncate_text(request.instructions, remaining_tokens // 2, keep_end=False)
    remaining_tokens -= _estimate_tokens(instructions)
    history: list[Message] = []
    for message in reversed(request.history):
        content = message.content if history else _truncate_text(message.content, remaining_tokens, keep_end=True)
        remaining_tokens -= _estimate_tokens(content) + _TOKENS_PER_MESSAGE
        if remaining_tokens < 0 and history:
            break
        history.insert(0, Message(message.role, _escape_special_tokens(content), speaker=message.speaker))
    passages = []
    for passage in request.passages:
        if (remaining_tokens := remaining_tokens - _estimate_tokens(passage.model_dump_json())) > 0:
            passages.append(passage)
    fitted = replace(request, instructions=_escape_special_tokens(instructions), history=history, passages=passages)
    return render_messages(fitted, log_prompt=log_prompt)


def _escape_special_tokens(text: str) -> str:
    return _TEMPLATE_TOKEN.sub(r"\g<0> ", text)


def _estimate_tokens(text: str) -> int:
    return len(_ROUGH_TOKEN.findall(text.encode(errors="replace")))


def _truncate_text(text: str, max_tokens: int, *, keep_end: bool) -> str:
    while (count := _estimate_tokens(text)) > max_tokens and len(text) > 1:
        length = max(1, len(text) * max_tokens // count)
        text = text[-length:] if keep_end else text[:length]
    return text
