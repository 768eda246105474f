"""The utterances that the front end's models are trained on: recorded callers, and synthesized wideband speech."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

from crosstalk.config import Settings
from crosstalk.providers.local.tts.provider import load_local_tts
from crosstalk.turns.transcript import CALLER
from crosstalk.voice.speech import LISTEN_RATE_HZ
from training.recorded_calls import RecordedCall, read_recorded_calls, split_turns

MARGIN_S = 0.1
MAX_PAUSE_S = 1.0  # the corpus has no audio in longer pauses
MAX_CALLS_PER_CALLER = 20
PIPER_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium")


@dataclass(frozen=True)
class Utterance:
    speaker: str
    call_id: str
    text: str
    samples: np.ndarray


def load_recorded_utterances(calls_path: Path) -> list[Utterance]:
    """Return the callers' utterances in the corpus at `calls_path`, from a limited number of calls for each caller."""
    call_counts, utterances = Counter(), []
    for call in read_recorded_calls(calls_path):
        call_counts[call.caller] += 1
        if call_counts[call.caller] <= MAX_CALLS_PER_CALLER:
            utterances += _split_utterances(call)
    return utterances


def _split_utterances(call: RecordedCall) -> list[Utterance]:
    samples, utterances = call.load_audio(), []
    for turn in (turn for turn in split_turns(call.words) if turn[0].speaker == CALLER):
        pause_counts = np.cumsum([0, *(b.start - a.end > MAX_PAUSE_S for a, b in pairwise(turn))])
        for _, group in groupby(zip(pause_counts, turn, strict=True), lambda pair: pair[0]):
            words = [word for _, word in group]
            start, end = (round(s * LISTEN_RATE_HZ) for s in (words[0].start - MARGIN_S, words[-1].end + MARGIN_S))
            clip = samples[max(start, 0) : end].copy()
            if len(clip) > 3 * MARGIN_S * LISTEN_RATE_HZ and clip.any():
                utterances.append(Utterance(str(call.caller), call.id, " ".join(word.text for word in words), clip))
    return utterances


def group_clips(utterances: list[Utterance]):
    """Return a list of clips for each speaker who has at least ten `utterances`."""
    clips = defaultdict(list)
    for utterance in utterances:
        clips[utterance.speaker].append(utterance.samples)
    return [speaker for speaker in clips.values() if len(speaker) >= 10]


def synthesize_utterances(recorded: list[Utterance], count: int) -> list[Utterance]:
    """Return `count` texts of `recorded` in Piper's voices, which add the band above 4 kHz that telephones lack."""
    tts, utterances = load_local_tts(Settings()), []
    for index, text in enumerate(random.Random(0).sample(sorted({u.text for u in recorded}), count)):
        voice = PIPER_VOICES[index % len(PIPER_VOICES)]
        samples = np.frombuffer(tts.synthesize_pcm(f"{text}.", LISTEN_RATE_HZ, voice), "<i2")
        utterances.append(Utterance(voice, "", text, samples))
    return utterances
