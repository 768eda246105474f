"""Reads the JSON of Speechmatics, ElevenLabs and Rev, which list words among punctuation, spaces and sound events."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import AliasChoices, AliasPath, Field, TypeAdapter

from crosstalk.replay.readers.base import ParsedTranscript, Utterance, parse_time_s
from crosstalk.replay.readers.stt_base import JsonModel, label_channels


class _SpeechmaticsAlternative(JsonModel):
    content: str
    speaker: str | None = None
    language: str | None = None


class _SpeechmaticsResult(JsonModel):
    type: str = "word"
    start_time: float
    end_time: float
    channel: str | None = None
    attaches_to: str = "previous"
    alternatives: list[_SpeechmaticsAlternative] = []


class _Speechmatics(JsonModel):
    results: list[_SpeechmaticsResult]
    channel: str | None = None


def read_speechmatics(messages: Sequence[Any]) -> ParsedTranscript:
    """Parse a batch transcript in Speechmatics' json-v2 format, or its real-time `AddTranscript` messages."""
    words: list[tuple[str | None, Utterance]] = []
    last_indexes: dict[str | None, int] = {}
    language = None
    for message in TypeAdapter(list[_Speechmatics]).validate_python(messages):
        for index, result in enumerate(message.results):
            if not result.alternatives:
                continue
            best, channel = result.alternatives[0], result.channel or message.channel
            language = language or best.language
            if result.type != "punctuation":
                speaker = None if best.speaker == "UU" else best.speaker  # "UU" is an unidentified speaker
                last_indexes[channel] = len(words)
                words.append(
                    (channel, Utterance(f"results[{index}]", speaker, best.content, result.start_time, result.end_time))
                )
            elif channel in last_indexes and result.attaches_to != "next":
                word = words[last_indexes[channel]][1]
                words[last_indexes[channel]] = channel, replace(word, text=word.text + best.content)
    return ParsedTranscript("Speechmatics", label_channels(words), language)


class _NamedSpan(JsonModel):
    name: str
    time: float
    duration: float


class _SpeechmaticsV1(JsonModel):
    speakers: list[_NamedSpan] | None = None
    words: list[_NamedSpan]
    language: str | None = Field(None, validation_alias=AliasPath("job", "lang"))


def read_speechmatics_v1(data: Any) -> ParsedTranscript:
    """Parse Speechmatics' first format, which lists the speakers' segments apart from the words."""
    parsed = _SpeechmaticsV1.model_validate(data)
    segments = sorted(parsed.speakers or [], key=lambda segment: segment.time)
    starts = [segment.time for segment in segments]
    words: list[Utterance] = []
    for index, word in enumerate(parsed.words):
        if words and not any(map(str.isalnum, word.name)):
            words[-1] = replace(words[-1], text=words[-1].text + word.name)
            continue
        speaker = segments[max(0, bisect_right(starts, word.time + word.duration / 2) - 1)].name if segments else None
        words.append(Utterance(f"words[{index}]", speaker, word.name, word.time, word.time + word.duration))
    return ParsedTranscript("Speechmatics", words, parsed.language)


class _ElevenLabsWord(JsonModel):
    text: str
    type: str = "word"
    start: float | None = None
    end: float | None = None
    speaker_id: str | None = Field(None, validation_alias=AliasChoices("speaker_id", "speakerId"))
    channel_index: str | None = None


class _ElevenLabs(JsonModel):
    words: list[_ElevenLabsWord]
    channel_index: str | None = None
    language_code: str | None = None


def read_elevenlabs(transcripts: Any) -> ParsedTranscript:
    """Parse ElevenLabs Scribe `transcripts`, of which there is one for each channel."""
    channels = TypeAdapter(list[_ElevenLabs]).validate_python(transcripts)
    words = [
        (
            word.channel_index or channel.channel_index or str(number),
            Utterance(f"words[{index}]", word.speaker_id, word.text, word.start, word.end),
        )
        for number, channel in enumerate(channels)
        for index, word in enumerate(channel.words)
        if word.type == "word"
    ]
    # In a multichannel transcript, the speaker IDs are already distinct across channels.
    speakers = {(channel, word.speaker) for channel, word in words}
    is_distinct = len({speaker for _, speaker in speakers if speaker}) == len(speakers)
    utterances = [word for _, word in words] if is_distinct else label_channels(words)
    return ParsedTranscript("ElevenLabs", utterances, channels[0].language_code if channels else None)


class _RevElement(JsonModel):
    type: str = "text"
    value: str = ""
    start: str | None = Field(None, validation_alias=AliasChoices("ts", "timestamp"))
    end: str | None = Field(None, validation_alias=AliasChoices("end_ts", "end_timestamp"))


class _RevMonologue(JsonModel):
    speaker: str | None = Field(
        None, validation_alias=AliasChoices("speaker_name", AliasPath("speaker_info", "display_name"), "speaker")
    )
    elements: list[_RevElement]


class _Rev(JsonModel):
    monologues: list[_RevMonologue]


def read_rev(data: Any) -> ParsedTranscript:
    """Parse a transcript of Rev AI, with times in seconds, or of Rev's human service, with clock times."""
    words: list[Utterance] = []
    for number, monologue in enumerate(_Rev.model_validate(data).monologues):
        first_index = len(words)
        for index, element in enumerate(monologue.elements):
            location = f"monologues[{number}].elements[{index}]"
            if element.type == "text" and any(map(str.isalnum, element.value)):
                start, end = (parse_time_s(time, location) if time else None for time in (element.start, element.end))
                words.append(Utterance(location, monologue.speaker, element.value, start, end))
            elif element.type in ("text", "punct") and len(words) > first_index:
                words[-1] = replace(words[-1], text=words[-1].text + element.value.strip())
    return ParsedTranscript("Rev", words)
