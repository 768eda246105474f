"""The known reasons for which a server refuses a request, identified from its error message.

That message may contain the API key or a customer's words, so only a description written here is ever reported.
"""

import re
from enum import Enum

import openai

_STATUS_CODES = (400, 404, 413, 422, 500)  # llama.cpp and MLX report a chat template's exception as 500 and 404


class Refusal(Enum):
    """A reason, with the pattern that finds it in an error message. The first that matches applies."""

    TOOLS_WITH_REASONING = (
        r"/responses|responses api|tools?\b[^.]{0,40}\breasoning_effort|reasoning_effort\b[^.]{0,40}\btools",
        "with reasoning on, this model takes tools only on /v1/responses",
    )
    MISSING_SIGNATURE = r"thought.?signature", "a tool call lacks a valid thought signature"
    CALL_ID_FORMAT = r"call id.{0,80}\b9\b", "its chat template rejects the format of a tool call's id"
    NO_SYSTEM_ROLE = (
        r"(system role|developer instruction).{0,10} not (supported|enabled)",
        "its chat template has no system role",
    )
    NO_TOOLS = (
        r"not support (tool|function)|tool.{0,20} (not |un)supported|support tool use|auto-tool-choice|--jinja",
        "tool calls are not supported by this model, or not enabled on its server",
    )
    ROLE_ORDER = (
        r"roles must alternate|unexpected role|only user and assistant roles",
        "its chat template rejects the order of the roles, which must alternate",
    )
    CONTEXT_LENGTH = (
        r"context.(length|size|window)|too large to process",
        "the input is longer than the server's context or batch size",
    )
    UNKNOWN_MODEL = r"model.{0,80}(not.found|does not exist)", "the server has no such model; check model"

    def __init__(self, pattern: str, description: str) -> None:
        self.pattern, self.description = re.compile(pattern, re.IGNORECASE), description


def identify_refusal(error: openai.APIStatusError) -> Refusal | None:
    """Return the reason for `error`, or None if it is not a known one."""
    if error.status_code not in _STATUS_CODES:
        return None
    return next((refusal for refusal in Refusal if refusal.pattern.search(error.message)), None)
