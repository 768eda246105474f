"""Reading, labelling and encoding of word-timed conversations."""

import gzip
import itertools
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crosstalk.providers.local.turn_model.features import PAUSE_S, FeatureExtractor, tokenize_word
from crosstalk.turns.transcript import CALLER, Word

BACKCHANNELS = {"yeah", "uh-huh", "mm-hm", "right", "okay", "hm", "oh", "huh", "yes", "um", "uh", "yep"}
UNLABELLED = -1
MAX_HOLD_S = 2.5
"""A caller who resumes after a longer silence was probably waiting for the agent, so that pause has no label."""


@dataclass(frozen=True)
class Pause:
    """The silence after a caller's `word`. It is a change if the agent spoke next, and otherwise a hold."""

    word: Word
    duration_s: float
    is_change: bool


@dataclass
class EncodedConversation:
    """One conversation with one row per token. `compute_labels` defines the columns of `labels`."""

    tokens: list[str]
    cues: np.ndarray
    labels: np.ndarray


def read_conversations(path: Path) -> Iterator[tuple[str, list[Word]]]:
    """Yield (id, words) from gzipped JSON Lines of `{"id", "words": [[speaker, start, end, text], ...]}`."""
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        for record in map(json.loads, lines):
            yield record["id"], [Word(speaker, text, start, end) for speaker, start, end, text in record["words"]]


def write_conversations(path: Path, conversations: Iterable[tuple[str, list[Word]]]) -> None:
    """Write (id, words) pairs in the format of `read_conversations`."""
    with gzip.open(path, "wt", compresslevel=1, encoding="utf-8") as file:
        for conversation_id, words in conversations:
            rows = [(word.speaker, round(word.start, 2), round(word.end, 2), word.text) for word in words]
            print(json.dumps({"id": conversation_id, "words": rows}), file=file)


def is_held_out(meeting_id: str) -> bool:
    """Return whether `meeting_id` is in the one AMI group in ten that is excluded from training.

    The IDs of a group's meetings differ only in their last letter.
    """
    return zlib.crc32(meeting_id[:6].encode()) % 10 == 0


def split_segments(words: Iterable[Word]) -> list[list[Word]]:
    """Return each speaker's pause-delimited segments of `words`, ordered by start time."""
    segments: list[list[Word]] = []
    last_segments: dict[str, list[Word]] = {}
    for word in words:
        if word.speaker not in last_segments or word.start - last_segments[word.speaker][-1].end >= PAUSE_S:
            segments.append([])
            last_segments[word.speaker] = segments[-1]
        last_segments[word.speaker].append(word)
    return segments


def compute_labels(words: list[Word]) -> dict[Word, tuple[int, int, int]]:
    """Return the (change, stop, end) labels of the last word of each segment.

    `change` is whether another speaker follows the silence, or `UNLABELLED` if no silence follows. `stop` is whether
    the speaker paused, and `end` whether the turn ended. An isolated backchannel does not count as a turn.
    """
    segments = split_segments(words)
    word_labels = {segment[-1]: (UNLABELLED, 1, 1) for segment in segments}
    turns = segments[:1]
    for segment, next_segment in itertools.pairwise([*segments[1:], None]):
        is_interjection = next_segment and segment[0].speaker not in (turns[-1][0].speaker, next_segment[0].speaker)
        if not (
            is_interjection
            and len(segment) <= 2
            and all(set(tokenize_word(word.text)) <= BACKCHANNELS for word in segment)
        ):
            turns.append(segment)
    speech_end_s = 0.0
    for segment, next_segment in itertools.pairwise(turns):
        last_word = segment[-1]
        changed = int(next_segment[0].speaker != last_word.speaker)
        silent = speech_end_s <= last_word.end <= next_segment[0].start - PAUSE_S
        word_labels[last_word] = (changed if silent else UNLABELLED, 1, changed)
        speech_end_s = max(speech_end_s, last_word.end)
    return word_labels


def list_caller_pauses(words: list[Word]) -> list[Pause]:
    """Return the silences after a caller's word in which an agent would have to decide whether to speak.

    Unlike in `compute_labels`, a lone "yes" is a turn, because an agent must answer it.
    """
    pauses, speech_end_s = [], 0.0
    segments = split_segments(words)
    for index, (segment, next_segment) in enumerate(itertools.pairwise(segments)):
        word, speech_end_s = segment[-1], max(speech_end_s, segment[-1].end)
        duration_s = round(next_segment[0].start - word.end, 3)
        if word.speaker != CALLER or word.end < speech_end_s or duration_s < PAUSE_S:
            continue
        reply = itertools.takewhile(lambda segment: segment[0].speaker != CALLER, segments[index + 1 :])
        tokens = {token for segment in reply for reply_word in segment for token in tokenize_word(reply_word.text)}
        if tokens - BACKCHANNELS or (not tokens and duration_s <= MAX_HOLD_S):
            pauses.append(Pause(word, duration_s, is_change=bool(tokens)))
    return pauses


def encode_conversation(words: list[Word]) -> EncodedConversation:
    """Return the tokens, timing cues and labels of `words`, ordered by end time."""
    word_labels, timing = compute_labels(words), FeatureExtractor()
    word_labels |= {word: (UNLABELLED, *labels[1:]) for word, labels in word_labels.items() if word.speaker == CALLER}
    word_labels |= {pause.word: (pause.is_change, 1, pause.is_change) for pause in list_caller_pauses(words)}
    token_texts, cues, targets = [], [], []
    for word in sorted(words, key=lambda word: (word.end, word.start)):
        rows = timing.extract_features(word)
        for token, row in rows:
            token_texts.append(token)
            cues.append(row)
            targets.append((UNLABELLED, 0, 0))
        if rows and word in word_labels:
            targets[-1] = word_labels[word]
    return EncodedConversation(token_texts, np.array(cues, np.float16), np.array(targets, np.int8))
