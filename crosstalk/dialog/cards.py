"""Adaptive Cards: extraction from a model's text, and conversion to plain text."""

import json
import re
from collections.abc import Iterator
from typing import Any

Card = dict[str, Any]


def extract_card(text: str) -> tuple[Card, str] | None:
    """Return the card that `text` holds as bare or fenced JSON, and the surrounding text, or else None."""
    start = text.find("{")
    try:
        card, end = json.JSONDecoder().raw_decode(text, max(start, 0))
    except ValueError, RecursionError:
        return None
    if not isinstance(card, dict) or card.get("type") != "AdaptiveCard":
        return None
    return card, re.sub(r"```\w*", "", text[:start] + text[end:]).strip()


def get_card_text(card: Card) -> str:
    """Return the titles, texts and values of `card`, one on each line."""
    return "\n".join(_iterate_texts(card))


def _iterate_texts(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        yield from (node[key] for key in ("title", "text", "value") if isinstance(node.get(key), str))
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _iterate_texts(child)
