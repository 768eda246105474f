"""The types that the detectors of secrets share, and the placeholders that replace secrets."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, cast

type Kind = Literal["card", "card-part", "expiry", "cvv", "pin", "password"]
"""`card-part` is a card number that is not complete yet, so the next message may continue it."""

PLACEHOLDER = re.compile(r"\[(card|card-part|expiry|cvv|pin|password)\]")


@dataclass(frozen=True, slots=True, order=True)
class Span:
    """The secret in `text[start:end]`."""

    start: int
    end: int
    kind: Kind

    @property
    def placeholder(self) -> str:
        """The text that replaces the secret."""
        return f"[{self.kind}]"


@dataclass(frozen=True, slots=True)
class Context:
    """What preceded a text in its conversation."""

    earlier: Sequence[str] = ()
    """The customer's previous messages, oldest first, as they were masked."""
    agent_reply: str = ""
    """The agent's last reply."""


NO_CONTEXT = Context()

MARKERS: dict[Kind, str] = {
    "card": "\ue000",
    "card-part": "\ue001",
    "expiry": "\ue002",
    "cvv": "\ue003",
    "pin": "\ue004",
    "password": "\ue005",
}
"""Private-use characters that overwrite a known secret in normalized text, so that it acts as a cue for the next."""
ANY_MARKER = "".join(MARKERS.values())


def normalize_text(text: str) -> str:
    """Return `text` in lower case and half width, with markers for placeholders. Every index is preserved."""
    normalized = text.lower() if text.isascii() else "".join(map(_normalize_character, text))
    return PLACEHOLDER.sub(lambda match: MARKERS[cast(Kind, match[1])] * len(match[0]), normalized)


def replace_spans(text: str, spans: Iterable[Span], *, markers: bool = False) -> str:
    """Replace the sorted, disjoint `spans` with placeholders, or with as many `markers` as they have characters."""
    parts, index = [], 0
    for span in spans:
        replacement = MARKERS[span.kind] * (span.end - span.start) if markers else span.placeholder
        parts += [text[index : span.start], replacement]
        index = span.end
    return "".join([*parts, text[index:]])


@lru_cache(maxsize=4096)
def _normalize_character(character: str) -> str:
    if character in ANY_MARKER:
        return " "
    normalized = unicodedata.normalize("NFKC", character).lower().replace("’", "'")
    return str(unicodedata.decimal(normalized, normalized)) if len(normalized) == 1 else character
