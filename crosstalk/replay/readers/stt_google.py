"""Reads the JSON of Google Cloud Speech-to-Text v1 and v2, as the REST API and the client libraries write it."""

from collections import defaultdict
from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from crosstalk.replay.readers.base import ParsedTranscript, Utterance
from crosstalk.replay.readers.stt_base import JsonModel, label_channels


class _Duration(JsonModel):
    seconds: float = 0
    nanos: float = 0


def _convert_duration(value: Any) -> Any:
    """Convert a protobuf duration, which is written as "1.5s" or as an object, to seconds."""
    if isinstance(value, dict):
        duration = _Duration.model_validate(value)
        return duration.seconds + duration.nanos / 1e9
    return value.removesuffix("s") if isinstance(value, str) else value


_Seconds = Annotated[float, BeforeValidator(_convert_duration)]


def _create_time_field(edge: str) -> Any:
    names = (f"{edge}_time", f"{edge}_offset")
    return Field(None, validation_alias=AliasChoices(*names, *map(to_camel, names)))


class _Message(JsonModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class _Word(_Message):
    word: str
    start: _Seconds | None = _create_time_field("start")
    end: _Seconds | None = _create_time_field("end")
    speaker_tag: int = 0
    """Tags start at 1, and 0 means that there is none."""
    speaker_label: str = ""


class _Alternative(_Message):
    transcript: str = ""
    words: list[_Word] = []


class _Result(_Message):
    alternatives: list[_Alternative] = []
    channel_tag: int = 0
    language_code: str | None = None
    is_final: bool = True
    end: _Seconds | None = _create_time_field("result_end")


class _Response(_Message):
    results: list[_Result]


def find_results(data: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the objects with Google's `results` in `data`: itself, its operation's response, or a batch's files."""
    if isinstance(data.get("response"), dict):
        data = data["response"]
    results = data.get("results")
    if isinstance(results, list):
        return [data] if any(isinstance(result, dict) and "alternatives" in result for result in results) else []
    files = [file for file in results.values() if isinstance(file, dict)] if isinstance(results, dict) else []
    inline_results = (file.get("inlineResult") or file.get("inline_result") or file for file in files)
    transcripts = (result.get("transcript") for result in inline_results if isinstance(result, dict))
    return [transcript for transcript in transcripts if isinstance(transcript, dict) and "results" in transcript]


def read_google(responses: list[dict[str, Any]]) -> ParsedTranscript:
    """Parse the `responses` that `find_results` returned, each as one conversation."""
    transcript = ParsedTranscript("Google", [])
    for number, response in enumerate(responses, 1):
        words_by_channel: dict[int, list[Utterance]] = defaultdict(list)
        for index, result in enumerate(_Response.model_validate(response).results):
            if not (result.alternatives and result.is_final):
                continue
            transcript.language = transcript.language or result.language_code
            earlier = words_by_channel[result.channel_tag or 1]
            words = _extract_words(result, f"results[{index}]", str(number), earlier[-1].end if earlier else 0.0)
            # With diarization, v1 repeats every word from the start of the audio, now with its speaker.
            if earlier and words[0].speaker and (words[0].start or 0) <= (earlier[0].start or 0):
                earlier.clear()
            earlier += words
        transcript.utterances += label_channels(
            (str(channel), word) for channel, words in words_by_channel.items() for word in words
        )
    return transcript


def _extract_words(result: _Result, path: str, conversation: str, previous_end: float | None) -> list[Utterance]:
    best = result.alternatives[0]
    if not best.words:
        start = None if result.end is None else previous_end
        return [Utterance(path, None, best.transcript, start, result.end, conversation)]
    return [
        Utterance(
            f"{path}.alternatives[0].words[{index}]",
            word.speaker_label or (str(word.speaker_tag) if word.speaker_tag else None),
            word.word.partition("|")[0],  # a Japanese word is followed by its reading
            None if word.end is None else word.start or 0.0,  # protobuf omits a zero
            word.end,
            conversation,
        )
        for index, word in enumerate(best.words)
    ]
