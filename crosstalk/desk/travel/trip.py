"""The trip that a traveller has described over a conversation: its destination, its length and their interests."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cachetools import LRUCache
from text_to_num import alpha2digit

from crosstalk.desk.travel.message_kinds import MessageKind, MessageKindClassifier
from crosstalk.nlu.classifier import normalize_clause
from crosstalk.nlu.places import PlaceRecognizer
from crosstalk.nlu.retrieval_models import Embedder
from crosstalk.text.fillers import remove_message_fillers

_MAX_MESSAGE_LENGTH = 400
_MAX_MESSAGE_COUNT = 30
_CACHE_SIZE = 2048
_MAX_FRAGMENT_WORDS = 4
_FRAGMENT_CONTEXT = "We are travelling to "
"""The recognizer was trained on sentences, so a fragment such as "bath" is read as the end of one."""
_EXCLUDING_PHRASES = ("from", "not", "via", "leaving", "than", "instead of", "live in", "based in", "been to", "forget")
_EXCLUDING_SUFFIXES = tuple(f" {phrase}" for phrase in _EXCLUDING_PHRASES)
_LOWER_CASE_NAME_PARTS = ("of", "the", "de", "del", "da", "do", "am", "upon", "on", "and")
_DAYS_BY_UNIT = {"day": 1, "night": 1, "week": 7, "fortnight": 14, "month": 30}
_COUNTS_BY_WORD = {"a": 1, "couple": 2, "few": 3, "several": 4}
_COUNT_MODIFIERS = ("of", "full", "whole", "more")


@dataclass(frozen=True, slots=True)
class TravelMessage:
    """What one message says."""

    kind: MessageKind
    place: str | None
    day_count: int | None


@dataclass(frozen=True, slots=True)
class Trip:
    """What a conversation's messages say, up to `last_message`."""

    last_message: TravelMessage = TravelMessage("other", None, None)
    destination: str | None = None
    day_count: int | None = None
    interests: tuple[str, ...] = ()
    is_plan_due: bool = False
    """Whether the reply is an itinerary or, if there is no `destination`, a request for one."""
    is_awaiting_destination: bool = False

    def add_message(self, text: str, message: TravelMessage) -> Trip:
        """Return the trip after `message`, which was read from `text`."""
        # A question about a sight or a day trip does not change the destination or the length.
        describes_trip = message.kind in ("plan", "trip") or (not self.destination and message.kind != "other")
        place = message.place if describes_trip else None
        day_count = message.day_count if place or message.kind not in ("question", "other") else None
        is_plan_due = message.kind == "plan" or bool(day_count or (place and self.is_awaiting_destination))
        destination = place or self.destination
        return replace(
            self,
            last_message=message,
            destination=destination,
            day_count=day_count or self.day_count,
            interests=(*self.interests, text) if message.kind == "interest" else self.interests,
            is_plan_due=is_plan_due,
            is_awaiting_destination=not destination and (is_plan_due or self.is_awaiting_destination),
        )


class TripReader:
    """Reads English messages with a place recognizer and a classifier. Its methods raise `ProviderError`."""

    def __init__(self, embedder: Embedder, place_recognizer: PlaceRecognizer) -> None:
        self._classifier = MessageKindClassifier(embedder)
        self._place_recognizer = place_recognizer
        self._messages: LRUCache[str, TravelMessage] = LRUCache(_CACHE_SIZE)

    async def read_trip(self, texts: Sequence[str]) -> Trip:
        """Return the trip that the traveller's messages `texts` describe."""
        trip = Trip()
        for text in (text[-_MAX_MESSAGE_LENGTH:] for text in texts[-_MAX_MESSAGE_COUNT:]):
            if not (message := self._messages.get(text)):
                message = self._messages[text] = await self._read_message(text)
            trip = trip.add_message(text, message)
        return trip

    async def _read_message(self, text: str) -> TravelMessage:
        text = remove_message_fillers(text)
        spans = await self._locate_places(text)
        is_fragment = len(text.split()) <= _MAX_FRAGMENT_WORDS
        # In `_FRAGMENT_CONTEXT`, even "ok" would be a place.
        if not spans and is_fragment and await self._classifier.classify_message(text) not in ("chat", "interest"):
            spans = await self._locate_places(text, _FRAGMENT_CONTEXT)
        places = [
            text[start:end]
            for start, end in spans
            if not f" {normalize_clause(text[:start])}".removesuffix(" the").endswith(_EXCLUDING_SUFFIXES)
        ]
        masked_text = text
        for start, end in reversed(spans):  # the kind of a message does not depend on which place it names
            masked_text = f"{masked_text[:start]}the city{masked_text[end:]}"
        kind = await self._classifier.classify_message(masked_text)
        place, day_count = _capitalize_name(places[0]) if places else None, parse_day_count(text)
        return TravelMessage("trip" if kind == "other" and place and day_count else kind, place, day_count)

    async def _locate_places(self, text: str, context: str = "") -> list[tuple[int, int]]:
        spans: list[tuple[int, int]] = []
        for start, end in await self._place_recognizer.locate_places(f"{context}{text.rstrip('.')}."):
            start, end = start - len(context), min(end - len(context), len(text))
            if spans and text[spans[-1][1] : start].strip() in ("", ",", "-"):  # "Paris, Texas"
                spans[-1] = spans[-1][0], end
            elif start >= 0:
                spans.append((start, end))
        return spans


def parse_day_count(text: str) -> int | None:
    """Return the number of days in a length such as "a 3-day trip", "two weeks" or "the weekend", or None."""
    words = alpha2digit(re.sub(r"-|(?<=\d)(?=[a-z])", " ", normalize_clause(text)), "en", threshold=0).split()
    words = [word for word in words if word not in _COUNT_MODIFIERS]
    day_counts = []
    for previous, word, following in zip(["", *words], words, [*words[1:], ""], strict=False):
        count = int(previous) if previous.isdecimal() and len(previous) < 4 else _COUNTS_BY_WORD.get(previous)
        if word == "weekend" and previous not in ("last", "every"):
            day_counts.append(3 if previous == "long" else 2)
        elif count and (days := _DAYS_BY_UNIT.get(word.removesuffix("s"))) and following not in ("ago", "from", "time"):
            day_counts.append(count * days)
    return day_counts[-1] if day_counts else None


def _capitalize_name(name: str) -> str:
    if not name.islower():
        return name
    first, *others = name.split()
    return " ".join([first.title(), *(part if part in _LOWER_CASE_NAME_PARTS else part.title() for part in others)])
