"""Removal of control tags and JSON cards from a generative model's text stream.

A control tag such as `[done]` tells the dialog the outcome of the turn without a second LLM request.
"""

import re

from crosstalk.dialog.cards import Card, extract_card

UNKNOWN_TAG = "[unknown]"
PERSON_TAG = "[person]"
DONE_TAG = "[done]"
_TAGS = (UNKNOWN_TAG, PERSON_TAG, DONE_TAG)
_TAG = re.compile(r"\s*(" + "|".join(map(re.escape, _TAGS)) + ")", re.IGNORECASE)
_CARD_START = re.compile(r"[{`]")


class ControlTagFilter:
    """Collects `tags` and `card` from a stream. It buffers only the text that may be the start of a tag or a card."""

    def __init__(self, *, parse_tags: bool, parse_cards: bool) -> None:
        self.tags: set[str] = set()
        self.card: Card | None = None
        self._known_tags = _TAGS if parse_tags else ()
        self._parse_cards = parse_cards
        self._buffer = ""

    def filter_chunk(self, chunk: str) -> str:
        """Consume `chunk`, and return the text that can be output now."""
        text = self._buffer + chunk
        if self._known_tags and "]" in chunk:
            self.tags.update(tag.lower() for tag in _TAG.findall(text))
            text = _TAG.sub("", text)
        output_end, bracket_index = len(text), text.rfind("[")
        if bracket_index >= 0 and any(tag.startswith(text[bracket_index:].lower()) for tag in self._known_tags):
            output_end = bracket_index
        if self._parse_cards and (card_start := _CARD_START.search(text)):
            output_end = min(output_end, card_start.start())
        self._buffer = text[output_end:]
        return text[:output_end]

    def flush_text(self) -> str:
        """Return the buffered text at the end of a stream, without the card that it may hold."""
        text, self._buffer = self._buffer, ""
        if self._parse_cards and (extracted := extract_card(text)):
            self.card, text = extracted
        return text
