"""Builds conversations from a parsed transcript, so that every word has a speaker and timestamps."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from crosstalk.errors import BadInputError
from crosstalk.replay.conversation import DEFAULT_SPEAKER, MAX_TIME_S, NO_SPEAKERS_NOTE, Conversation, Source
from crosstalk.replay.readers.alignment import align_words
from crosstalk.replay.readers.base import ParsedTranscript, Utterance, normalize_language_code
from crosstalk.text.encoding import replace_surrogates
from crosstalk.text.normalization import fold_case
from crosstalk.text.scripts import KANA_BLOCKS
from crosstalk.turns.transcript import Word

MAX_WORD_LENGTH = 2000  # characters; a Japanese clause counts as one word

_KANA = re.compile(f"[{KANA_BLOCKS}]")


def build_source(name: str, transcript: ParsedTranscript) -> Source:
    """Return the source `name` built from `transcript`. Raises `BadInputError` if it is invalid or has no speech."""
    name = replace_surrogates(name)  # a file name may hold undecodable bytes, which no export could encode
    parts: dict[str, list[Utterance]] = defaultdict(list)
    for utterance in _validate_utterances(_assign_speakers(transcript), transcript.notes):
        parts[utterance.conversation].append(utterance)
    conversations = []
    for part, utterances in parts.items():
        if timed := sorted(align_words(utterances), key=lambda pair: pair[0].start):
            words = tuple(word for word, _ in timed)
            estimated = frozenset(word for word, is_estimated in timed if is_estimated)
            language = normalize_language_code(transcript.language or _detect_language(words))
            label = part if len(parts) > 1 else name
            event_log, starts = tuple(transcript.event_log), transcript.call_starts
            conversations.append(
                Conversation(label, words, estimated, language, event_log=event_log, call_starts=starts)
            )
    if not conversations:
        raise BadInputError(f"no speech in this {transcript.format} file")
    return Source(name, transcript.format, tuple(conversations), tuple(transcript.notes))


def _detect_language(words: Sequence[Word]) -> str:
    return "ja" if sum(bool(_KANA.search(word.text)) for word in words) * 2 > len(words) else "en"


def _assign_speakers(transcript: ParsedTranscript) -> list[Utterance]:
    """Return the utterances, with each unlabeled one assigned to the previous speaker."""
    speaker = next((utterance.speaker for utterance in transcript.utterances if utterance.speaker), None)
    if speaker is None:
        transcript.notes.append(NO_SPEAKERS_NOTE)
    elif unlabeled_count := sum(not utterance.speaker for utterance in transcript.utterances):
        transcript.notes.append(f"Entries that name no speaker ({unlabeled_count}) go to the one before.")
    attributed, canonical = [], _map_speaker_spellings(transcript)
    for utterance in transcript.utterances:
        speaker = utterance.speaker or speaker or DEFAULT_SPEAKER
        speaker = canonical.get(speaker, speaker)
        attributed.append(utterance if utterance.speaker == speaker else replace(utterance, speaker=speaker))
    return attributed


def _map_speaker_spellings(transcript: ParsedTranscript) -> dict[str, str]:
    """Map variants of a speaker label, such as "ann" or "Ann.", to its most frequent spelling.

    Single-letter labels are not mapped, because "A" and "a" may be different speakers.
    """
    first: dict[str, str] = {}
    canonical = {}
    for label, _ in Counter(
        utterance.speaker for utterance in transcript.utterances if utterance.speaker
    ).most_common():
        key = fold_case(label).strip(". ")
        if len(key) > 1 and first.setdefault(key, label) != label:
            canonical[label] = first[key]
    if canonical:
        spellings = (f'"{variant}" as "{label}"' for variant, label in islice(canonical.items(), 5))
        transcript.notes.append(f"Speakers spelled in several ways are one: {', '.join(spellings)}.")
    return canonical


def _validate_utterances(utterances: list[Utterance], notes: list[str]) -> list[Utterance]:
    reversed_utterances = []
    for index, utterance in enumerate(utterances):
        if (
            len(utterance.text) > MAX_WORD_LENGTH
            and max(map(len, re.split(r"[\s、。]", utterance.text))) > MAX_WORD_LENGTH
        ):
            raise BadInputError(f"{utterance.location}: a word of more than {MAX_WORD_LENGTH:,} letters")
        for time in (utterance.start, utterance.end):
            if time is not None and not 0 <= time <= MAX_TIME_S:
                raise BadInputError(f"{utterance.location}: {time:g} s is not a time between 0 and 7 days")
        if utterance.start is not None and utterance.end is not None and utterance.end < utterance.start:
            reversed_utterances.append(utterance)
            utterances[index] = replace(utterance, end=utterance.start)
    # Published corpora contain a few alignment errors. More than 1% indicates misidentified columns.
    if len(reversed_utterances) * 100 > len(utterances):
        first = reversed_utterances[0]
        raise BadInputError(f"{first.location}: ends at {first.end:g} s, before it starts at {first.start:g} s")
    if reversed_utterances:
        count, location = len(reversed_utterances), reversed_utterances[0].location
        notes.append(f"Entries that end before they start ({count}, first {location}) last no time.")
    return utterances
