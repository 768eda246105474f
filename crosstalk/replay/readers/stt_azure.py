"""Reads the JSON of Azure AI Speech: batch transcription, fast transcription and the Speech SDK's results."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from pydantic import AliasChoices, Field, TypeAdapter

from crosstalk.replay.readers.base import ParsedTranscript, Utterance
from crosstalk.replay.readers.stt_base import JsonModel, label_channels

_TICKS_PER_SECOND = 10_000_000


def _create_field(*names: str, default: Any = None) -> Any:
    return Field(default, validation_alias=AliasChoices(*names))


class _Span(JsonModel):
    """A phrase, one of its hypotheses, or a word."""

    text: str = _create_field("display", "Display", "displayText", "DisplayText", "text", "word", "Word", default="")
    start_ticks: float | None = _create_field("offsetInTicks", "Offset")
    duration_ticks: float = _create_field("durationInTicks", "Duration", default=0)
    start_ms: float | None = _create_field("offsetMilliseconds", "offsetInMs")
    duration_ms: float = _create_field("durationMilliseconds", "durationInMs", default=0)
    offset: timedelta | None = None
    duration: timedelta = timedelta()
    speaker: str | None = _create_field("speaker", "SpeakerId")
    channel: str | None = _create_field("channel", "Channel")
    locale: str | None = None
    hypotheses: list[_Span] | None = _create_field("nBest", "NBest")
    display_words: list[_Span] | None = _create_field("displayWords", "DisplayWords")
    words: list[_Span] | None = _create_field("words", "Words")

    def get_times(self) -> tuple[float | None, float | None]:
        """Return the start and the end in seconds."""
        if self.start_ticks is not None:
            return self.start_ticks / _TICKS_PER_SECOND, (self.start_ticks + self.duration_ticks) / _TICKS_PER_SECOND
        if self.start_ms is not None:
            return self.start_ms / 1000, (self.start_ms + self.duration_ms) / 1000
        if self.offset is not None:
            return self.offset.total_seconds(), self.offset.total_seconds() + self.duration.total_seconds()
        return None, None


def read_azure(key: str, phrases: Any) -> ParsedTranscript:
    """Parse the list `phrases`, which errors call `key`."""
    spans = TypeAdapter(dict[str, list[_Span]]).validate_python({key: phrases})[key]
    words = [
        (span.channel or "0", word) for index, span in enumerate(spans) for word in _iter_words(span, f"{key}[{index}]")
    ]
    return ParsedTranscript("Azure", label_channels(words), next((span.locale for span in spans if span.locale), None))


def _iter_words(phrase: _Span, location: str) -> Iterator[Utterance]:
    best = phrase.hypotheses[0] if phrase.hypotheses else phrase
    speaker = None if phrase.speaker == "Unknown" else phrase.speaker
    if not (words := best.display_words or best.words):
        yield Utterance(location, speaker, best.text, *phrase.get_times())
        return
    # Lexical words have no punctuation. The display text supplies it, unless it has rewritten numbers.
    display_texts = best.text.split()
    if best.display_words or [text.strip(".,?!").lower() for text in display_texts] != [
        word.text.lower() for word in words
    ]:
        display_texts = [word.text for word in words]
    for word, text in zip(words, display_texts, strict=True):
        yield Utterance(location, speaker, text, *word.get_times())
