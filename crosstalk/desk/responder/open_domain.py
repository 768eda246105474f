"""Steers the small local LLM for ungrounded personas, because a prompt alone cannot."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

import Stemmer

from crosstalk.desk.responder.small_talk import build_small_talk_reply
from crosstalk.desk.travel.planner import stream_itinerary
from crosstalk.desk.travel.trip import Trip, TripReader
from crosstalk.dialog.history import split_unanswered
from crosstalk.dialog.model import Grounds, Model, Request, ToolCall
from crosstalk.i18n import get_message
from crosstalk.nlu.intents import Intent
from crosstalk.personas import Topic, select_localized_text
from crosstalk.text.normalization import normalize_utterance

_TEMPLATE_INTENTS = {"repeat", "wait", "there", "who", "rude"}  # the LLM would invent a name, or respond in kind
_STEMMER = Stemmer.Stemmer("english")


async def stream_open_domain_reply(model: Model, request: Request) -> AsyncGenerator[str]:
    """Yield the reply to `request`: a template for what a small LLM answers badly, or else `model`'s text."""
    user_text, history = split_unanswered(request.history)
    small_talk = request.intent.small_talk
    is_unsupported_language = request.language != "en" and getattr(model, "english_only", False)
    if small_talk & _TEMPLATE_INTENTS or (small_talk and is_unsupported_language):
        yield build_small_talk_reply(set(small_talk), user_text, history, request)
    elif is_unsupported_language:
        yield get_message("responder.english_only", request.language)
    else:
        async with aclosing(model.reply(replace(request, tools=()))) as chunks:
            async for chunk in chunks:
                if isinstance(chunk, str):
                    yield chunk


class SteeredModel:
    """Implements `Model` with a persona's topic filter and itinerary planner in front of `llm`."""

    generative = True

    def __init__(self, llm: Model, trip_reader: TripReader) -> None:
        self.english_only = getattr(llm, "english_only", False)
        self._llm = llm
        self._trip_reader = trip_reader

    async def reply(self, request: Request) -> AsyncGenerator[str | ToolCall | Grounds]:
        """Yield a refusal of an off-topic request, an itinerary or the LLM's text."""
        persona = request.persona if request.language == "en" else None  # the trip reader and the stemmer are English
        trip = Trip()
        if persona and persona.card == "itinerary":
            user_text, history = split_unanswered(request.history)
            earlier_texts = [message.content for message in history if message.role == "user"]
            trip = await self._trip_reader.read_trip([*earlier_texts, user_text])
            # The planner formats itineraries. A small LLM would copy the format's instructions into any reply.
            lines = (line for line in request.instructions.splitlines() if "Day 1" not in line)
            request = replace(request, instructions="\n".join(lines))
        is_about_travel = trip.last_message.kind != "other"
        if persona and persona.topic and not (is_about_travel or _passes_filter(request.intent, persona.topic)):
            yield select_localized_text(persona.topic.decline, "en")
            return
        async with aclosing(
            stream_itinerary(self._llm, trip) if trip.is_plan_due else self._llm.reply(request)
        ) as chunks:
            async for chunk in chunks:
                yield chunk


def _passes_filter(intent: Intent, topic: Topic) -> bool:
    """A statement counts as an answer to the persona's question. A question or a request needs a word of `topic`."""
    if intent.small_talk:
        return True
    if not intent.is_question and intent.labels & {"statement", "correction"} and "request" not in intent.labels:
        return True
    stems = _join_stems(intent.content)
    return any(_join_stems(word) in stems for word in topic.words)


def _join_stems(text: str) -> str:
    return f" {' '.join(_STEMMER.stemWords(normalize_utterance(text).split()))} "
