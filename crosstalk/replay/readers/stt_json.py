"""Reads the JSON output of STT services: Deepgram, AWS Transcribe, AssemblyAI, Whisper and WhisperX."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic import AliasChoices, AliasPath, Field, TypeAdapter

from crosstalk.replay.readers.base import ParsedTranscript, Utterance
from crosstalk.replay.readers.stt_base import JsonModel, label_channels


class _Span(JsonModel):
    """A word, or a segment with its words. The services differ mainly in their field names."""

    text: str = Field(validation_alias=AliasChoices("punctuated_word", "word", "text", "transcript"))
    start: float | None = Field(None, validation_alias=AliasChoices("start", "start_time"))
    end: float | None = Field(None, validation_alias=AliasChoices("end", "end_time"))
    speaker: str | None = Field(
        None, validation_alias=AliasChoices(AliasPath("speaker", "id"), "speaker", "speaker_id", "speaker_label")
    )
    channel: str | None = None
    words: list[_Span] | None = None


def _flatten_spans(
    spans: Sequence[_Span], path: str, speaker: str | None = None, unit: float = 1.0
) -> Iterator[Utterance]:
    for index, span in enumerate(spans):
        location, label = f"{path}[{index}]", span.speaker or speaker or span.channel
        if span.words and any(word.start is not None for word in span.words):
            yield from _flatten_spans(span.words, f"{location}.words", label, unit)
        else:
            yield Utterance(location, label, span.text, span.start and span.start * unit, span.end and span.end * unit)


def _merge_split_annotations(words: Iterator[Utterance]) -> list[Utterance]:
    """Merge annotations such as "[door closes]", which Whisper splits into separately timed words."""
    parsed = list(words)
    for index, word in enumerate(parsed):
        if closing_bracket := {"[": "]", "(": ")"}.get(word.text.lstrip()[:1]):
            window = parsed[index : index + 5]
            last = next((n for n, other in enumerate(window) if closing_bracket in other.text), 0)
            joined = replace(
                word, text=" ".join(other.text.strip() for other in window[: last + 1]), end=window[last].end
            )
            parsed[index : index + last + 1] = [joined, *(replace(other, text="") for other in window[1 : last + 1])]
    return parsed


class _Alternative(JsonModel):
    words: list[_Span] = []


class _Channel(JsonModel):
    alternatives: list[_Alternative]
    detected_language: str | None = None

    def extract_words(self, path: str, channel: int) -> list[tuple[str, Utterance]]:
        """Return this channel's words, each paired with the index `channel`."""
        spans = self.alternatives[0].words if self.alternatives else []
        return [(str(channel), word) for word in _flatten_spans(spans, f"{path}.alternatives[0].words")]


class _DeepgramResults(JsonModel):
    channels: list[_Channel]


class _Deepgram(JsonModel):
    results: _DeepgramResults


def read_deepgram(data: Any) -> ParsedTranscript:
    """Parse a response of Deepgram's prerecorded API."""
    channels = _Deepgram.model_validate(data).results.channels
    words = [
        word
        for number, channel in enumerate(channels)
        for word in channel.extract_words(f"results.channels[{number}]", number)
    ]
    return ParsedTranscript("Deepgram", label_channels(words), channels[0].detected_language if channels else None)


class _LiveResults(JsonModel):
    channel: _Channel
    channel_index: tuple[int, int] = (0, 1)
    is_final: bool = True


def read_deepgram_live(messages: Sequence[Any]) -> ParsedTranscript:
    """Parse a log of Deepgram streaming messages: the final results, and any trailing interim result."""
    final: list[tuple[str, Utterance]] = []
    interim: dict[int, list[tuple[str, Utterance]]] = {}
    result_messages = {
        f"message {number}": message
        for number, message in enumerate(messages, 1)
        if isinstance(message, dict) and message.get("type", "Results") == "Results" and "channel" in message
    }
    for location, results in TypeAdapter(dict[str, _LiveResults]).validate_python(result_messages).items():
        channel = results.channel_index[0]
        interim[channel] = results.channel.extract_words(f"{location}.channel", channel)
        if results.is_final:
            final += interim.pop(channel)
    return ParsedTranscript(
        "Deepgram live", label_channels(final + [word for words in interim.values() for word in words])
    )


class _AwsAlternative(JsonModel):
    content: str


class _AwsItem(JsonModel):
    start_time: float | None = None
    end_time: float | None = None
    speaker_label: str | None = None
    channel_label: str | None = None
    alternatives: list[_AwsAlternative] = []


class _AwsGroup(JsonModel):
    speaker_label: str | None = None
    channel_label: str | None = None
    items: list[_AwsItem] = []


class _AwsGroups(JsonModel):
    groups: list[_AwsGroup] = Field([], validation_alias=AliasChoices("segments", "channels"))


class _AwsResults(JsonModel):
    items: list[_AwsItem] = []
    speaker_labels: _AwsGroups | None = None
    channel_labels: _AwsGroups | None = None
    language_code: str | None = None


class _Aws(JsonModel):
    results: _AwsResults


def read_aws(data: Any) -> ParsedTranscript:
    """Parse an AWS Transcribe result."""
    results = _Aws.model_validate(data).results
    segments = results.speaker_labels.groups if results.speaker_labels else []
    speaker_by_times = {
        (item.start_time, item.end_time): group.speaker_label for group in segments for item in group.items
    }
    words: list[Utterance] = []
    for group in results.channel_labels.groups if results.channel_labels else [_AwsGroup(items=results.items)]:
        for index, item in enumerate(group.items):
            text, times = item.alternatives[0].content if item.alternatives else "", (item.start_time, item.end_time)
            if item.start_time is not None:
                speaker = item.speaker_label or speaker_by_times.get(times) or item.channel_label or group.channel_label
                words.append(Utterance(f"items[{index}]", speaker, text, *times))
            elif words:  # punctuation
                words[-1] = replace(words[-1], text=words[-1].text + text)
    return ParsedTranscript("AWS Transcribe", words, results.language_code)


class _Transcript(JsonModel):
    words: list[_Span] | None = Field(None, validation_alias=AliasChoices("words", "word_segments"))
    segments: list[_Span] | None = Field(None, validation_alias=AliasChoices("segments", "utterances"))
    language: str | None = Field(None, validation_alias=AliasChoices("language", "language_code"))


def read_assemblyai(data: Any) -> ParsedTranscript:
    """Parse an AssemblyAI transcript, whose times are in milliseconds."""
    parsed = _Transcript.model_validate(data)
    spans, path = (parsed.segments, "utterances") if parsed.segments else (parsed.words or [], "words")
    return ParsedTranscript("AssemblyAI", list(_flatten_spans(spans, path, unit=0.001)), parsed.language)


def read_whisper(data: Any) -> ParsedTranscript:
    """Parse Whisper output. OpenAI's API lists words at the top level; the open models list them in segments."""
    parsed = _Transcript.model_validate(data)
    has_top_level_words = parsed.words and not any(
        segment.words or segment.speaker for segment in parsed.segments or []
    )
    spans, path = (parsed.words, "words") if has_top_level_words else (parsed.segments, "segments")
    return ParsedTranscript("Whisper", _merge_split_annotations(_flatten_spans(spans or [], path)), parsed.language)
