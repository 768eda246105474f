"""Writes an itinerary with a small LLM. It miscounts days, so it only lists sights, which are distributed here."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

from crosstalk.desk.travel.trip import Trip
from crosstalk.dialog.model import Message, Model, Request
from crosstalk.i18n import get_message

_MAX_DAYS = 7
_DEFAULT_DAYS = 3
_ACTIVITIES_PER_DAY = 2
_MAX_INTEREST_LENGTH = 300
_LIST_ITEM = re.compile(r"\s*(?:\d+[.)]|[-*•])\s+(.+?)(?::| - | – |\.\s*$|$)")


async def stream_itinerary(model: Model, trip: Trip) -> AsyncGenerator[str]:
    """Yield an itinerary for `trip` as "Day 1" lines with activities, or a request for its destination."""
    if not trip.destination:
        yield get_message("itinerary.ask_destination", "en")
        return
    day_count = trip.day_count or _DEFAULT_DAYS
    activity_count = min(day_count, _MAX_DAYS) * _ACTIVITIES_PER_DAY
    prompt = (
        f"{' '.join(trip.interests)[-_MAX_INTEREST_LENGTH:]}\n"
        f"List {activity_count} things to see and do in {trip.destination}, as a numbered list with a few words each."
    )
    sampling = {"max_tokens": 50 * activity_count, "temperature": 0.2}
    request = Request("You are a travel guide.", [Message("user", prompt)], sampling=sampling)
    activities: list[str] = []
    async with aclosing(_stream_lines(model, request)) as lines:
        async for line in lines:
            item = _LIST_ITEM.match(line.replace("**", ""))
            if item and item[1] not in activities:
                if not activities:  # an earlier chunk would suppress the waiting notice while the request is queued
                    yield get_message("itinerary.introduction", "en", destination=trip.destination) + "\n"
                day_index, slot = divmod(len(activities), _ACTIVITIES_PER_DAY)
                heading = "" if slot else f"\n{get_message('itinerary.day', 'en', day=day_index + 1)}\n"
                yield f"{heading}- {item[1]}\n"
                activities.append(item[1])
            if len(activities) == activity_count:
                break


async def _stream_lines(model: Model, request: Request) -> AsyncGenerator[str]:
    partial_line = ""
    async with aclosing(model.reply(request)) as chunks:
        async for chunk in chunks:
            *lines, partial_line = (partial_line + (chunk if isinstance(chunk, str) else "")).split("\n")
            for line in lines:
                yield line
    yield partial_line
