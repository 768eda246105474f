"""Recorded service calls: their audio, their text as an STT hears it, and variants that hide their script."""

import gzip
import json
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

from crosstalk.config import Settings
from crosstalk.providers.local.whisper.model import Clip, WhisperModel
from crosstalk.replay.audio import decode_audio
from crosstalk.turns.transcript import AGENT, CALLER, Word
from crosstalk.voice.speech import LISTEN_RATE_HZ
from training.calls import FILLERS
from training.corpus import split_segments

VARIANT_COUNT = 20
_CLIP_MARGIN_S, _MAX_CLIP_S = 0.2, 25


@dataclass(frozen=True)
class RecordedCall:
    id: str
    caller: int
    task: str
    words: list[Word]
    audio_path: Path

    def load_audio(self) -> np.ndarray:
        """Return the caller's channel as PCM16 samples at 16 kHz."""
        return decode_audio([self.audio_path]).samples[0]


def read_recorded_calls(path: Path) -> list[RecordedCall]:
    """Read a corpus whose rows also have `caller` and `task.task_type`, with `audio/ID.opus` beside it."""
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [
            RecordedCall(
                row["id"],
                row["caller"],
                row["task"]["task_type"],
                [Word(speaker, text, start, end) for speaker, start, end, text in row["words"]],
                path.parent / "audio" / f"{row['id']}.opus",
            )
            for row in map(json.loads, lines)
        ]


def split_turns(words: list[Word]) -> list[list[Word]]:
    return [list(turn) for _, turn in groupby(words, lambda word: word.speaker)]


def transcribe_calls(calls: list[RecordedCall]) -> Iterator[tuple[str, list[Word]]]:
    """Yield each call's id and words, with the caller's words replaced by those that the local STT hears."""
    model = WhisperModel(Settings().embedded.whisper)
    for call in calls:
        samples = call.load_audio().astype(np.float32) / 32768
        turns = split_turns(call.words)
        yield call.id, [word for turn in turns for word in _transcribe_turn(model, samples, turn) or turn]


def _transcribe_turn(model: WhisperModel, samples: np.ndarray, turn: list[Word]) -> list[Word]:
    """Return the STT's words, fitted into the true segments so that the pauses and their labels stay true."""
    start_s, end_s = max(turn[0].start - _CLIP_MARGIN_S, 0), turn[-1].end + _CLIP_MARGIN_S
    if turn[0].speaker != CALLER or end_s - start_s > _MAX_CLIP_S:
        return []
    clip = Clip(samples[round(start_s * LISTEN_RATE_HZ) : round(end_s * LISTEN_RATE_HZ)])
    spans = [(segment[0].start, segment[-1].end) for segment in split_segments(turn)]

    def find_nearest_span(end_s: float) -> tuple[float, float]:
        return min(spans, key=lambda span: max(span[0] - end_s + 0.08, end_s - 0.08 - span[1]))

    recognized = [(start_s + word.end, word.text) for word in model.transcribe_clip(clip, "en")]
    words = []
    for span, group in groupby(recognized, lambda pair: find_nearest_span(pair[0])):
        ends, texts = zip(*group, strict=True)
        times = pairwise([span[0], *np.clip(ends[:-1], *span).tolist(), span[1]])
        words += [Word(CALLER, text, *word_times) for text, word_times in zip(texts, times, strict=True)]
    return words


def generate_variants(
    words: list[Word], recognized_words: list[Word], other_turns: list[list[Word]], rng: random.Random
) -> Iterator[list[Word]]:
    """Yield `VARIANT_COUNT` versions of a call: as it was, as recognized, and shuffled versions of both."""
    yield from (words, recognized_words)
    for index in range(VARIANT_COUNT - 2):
        yield _shuffle_exchanges(recognized_words if index % 3 == 0 else words, other_turns, rng)


def _shuffle_exchanges(words: list[Word], other_turns: list[list[Word]], rng: random.Random) -> list[Word]:
    """Return the exchanges in random order, so that a model cannot learn the corpus's few scripts by position.

    As in a live call, the agent often speaks at a TTS's even pace and says unrelated things (from `other_turns`)
    before its question, and the STT often omits fillers.
    """
    exchanges = [pair for pair in pairwise(split_turns(words)[:-1]) if pair[0][0].speaker == AGENT]
    rng.shuffle(exchanges)
    letter_s, is_synthetic, keeps_fillers = rng.uniform(0.05, 0.075), rng.random() < 0.7, rng.random() < 0.5
    result, now = [], 0.0
    for agent_turn, caller_turn in [*exchanges, (rng.choice(other_turns), [])]:
        preface = rng.choice(other_turns) if rng.random() < 0.5 else []
        for word in preface + (agent_turn if rng.random() < 0.95 or not preface else []):
            if not (is_synthetic and word.text in FILLERS):
                duration_s = letter_s * (len(word.text) + 1) if is_synthetic else word.end - word.start
                result.append(Word(AGENT, word.text, now, now + duration_s))
                now += duration_s + (rng.uniform(0, 0.5) if rng.random() < 0.05 else 0)
        if caller_turn:
            shift_s = now + rng.uniform(0.25, 2) - caller_turn[0].start
            kept = (word for word in caller_turn if keeps_fillers or word.text not in FILLERS)
            result += [replace(word, start=word.start + shift_s, end=word.end + shift_s) for word in kept]
            now = caller_turn[-1].end + shift_s + rng.uniform(0.25, 1.5)
    return result
