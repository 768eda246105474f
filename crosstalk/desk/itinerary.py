"""The Adaptive Card of a persona with `"card": "itinerary"`."""

import re

from crosstalk.dialog.cards import Card
from crosstalk.i18n import get_message
from crosstalk.text.sentences import SENTENCE_TERMINATORS

_DAY = re.compile(r"(?P<day>Day \d+|\d+ ?日目)\b[\s:：.–—-]*(?P<rest>.*)", re.IGNORECASE)
_BULLET = re.compile(r"\s*(?:[-*•]\s|・|\d+[.)]\s)\s*")
_MARKUP = re.compile(r"\*\*|^#+\s*")
_MAX_HEADING_CHARACTERS = 59
_SENTENCE_ENDINGS = (*SENTENCE_TERMINATORS, ":")


def build_itinerary_card(text: str, language: str) -> tuple[Card, str] | None:
    """Return a card of the "Day 1: ..." headings in `text` with their activities, and the rest of `text`.

    Return None if `text` holds no itinerary.
    """
    days, other_lines = _parse_days(text)
    if len(days) < 2 and not any(activities for _, activities in days):
        return None
    has_title = bool(other_lines) and _is_title(other_lines[0])
    title = other_lines.pop(0) if has_title else get_message("itinerary.title", language)
    sections = [
        {
            "type": "Container",
            "separator": True,
            "items": [_build_text_block(heading, weight="Bolder"), *map(_build_text_block, activities)],
        }
        for heading, activities in days
    ]
    card = {
        "type": "AdaptiveCard",
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "version": "1.4",
        "body": [_build_text_block(title, size="Large", weight="Bolder"), *sections],
    }
    return card, "\n".join(other_lines) or title


def _parse_days(text: str) -> tuple[list[tuple[str, list[str]]], list[str]]:
    """Return each day's heading with its activities, and the lines of `text` that belong to no day."""
    days: list[tuple[str, list[str]]] = []
    other_lines: list[str] = []
    is_in_day = False
    for line in (_MARKUP.sub("", line).strip() for line in text.splitlines()):
        activity = _BULLET.sub("", line, 1) if _BULLET.match(line) else line
        if day := _DAY.match(activity):
            days.append((activity, []) if len(day["rest"]) <= _MAX_HEADING_CHARACTERS else (day["day"], [day["rest"]]))
            is_in_day = True
        elif not line:
            is_in_day = is_in_day and not days[-1][1]
        elif is_in_day or (days and activity != line):
            days[-1][1].append(activity)
        else:
            other_lines.append(line)
    return days, other_lines


def _is_title(line: str) -> bool:
    return len(line) <= _MAX_HEADING_CHARACTERS and not line.endswith(_SENTENCE_ENDINGS)


def _build_text_block(text: str, **style: str) -> Card:
    return {"type": "TextBlock", "text": text, "wrap": True, **style}
