"""Compares the local STT models on callers' turns from recorded calls, each turn transcribed as one clip."""

import argparse
import gzip
import json
import random
import re
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import median
from time import perf_counter, process_time

import numpy as np
from num2words import num2words
from rapidfuzz.distance import Levenshtein

from crosstalk.config import Settings
from crosstalk.providers.local.parakeet.model import ParakeetModel
from crosstalk.providers.local.stt.clip import Clip, ClipModel
from crosstalk.providers.local.whisper.model import WhisperModel
from crosstalk.replay.audio import decode_audio
from crosstalk.text.fillers import FILLER_WORDS
from crosstalk.text.numbers import CARDINAL_WORDS, DIGIT_WORDS
from crosstalk.voice.speech import LISTEN_RATE_HZ

LEAD_S, TRAIL_S = 0.3, 0.12  # the margins that a call's stream keeps
MAX_TURN_S = 8
MIN_DICTATED_DIGITS = 5


@dataclass(frozen=True)
class Turn:
    words: list[str]
    clip: Clip
    caller_name: list[str]


def tokenize(text):
    """Return the words of `text` without fillers, and with each digit as a word."""
    text = re.sub(r"\d", lambda digit: f" {num2words(digit[0])} ", text.lower())
    return [word for word in re.findall(r"[a-z']+", text) if word not in FILLER_WORDS]


def extract_digits(words):
    return [word if word in DIGIT_WORDS else "zero" for word in words if word in (*DIGIT_WORDS, "o", "oh")]


def classify_turn(words, caller_name):
    """Return the measure that a turn with `words` counts towards, or None. Other numbers have several spellings."""
    number_words = [word for word in words if word in CARDINAL_WORDS]
    if number_words:
        is_dictation = len(number_words) >= MIN_DICTATED_DIGITS and set(number_words) <= set(DIGIT_WORDS)
        return "digits" if is_dictation else None
    return "names" if set(caller_name) <= set(words) else "other" if len(words) >= 3 else None


def sample_turns(corpus_path: Path, turn_count: int):
    """Return up to `turn_count` random turns of each kind, by kind."""
    with gzip.open(corpus_path, "rt", encoding="utf-8") as lines:
        calls = list(map(json.loads, lines))
    candidates = [
        (call, list(turn))
        for call in calls
        for speaker, turn in groupby(call["words"], lambda word: word[0])
        if speaker == "caller"
    ]
    random.Random(0).shuffle(candidates)
    turns = {"other": [], "names": [], "digits": []}
    for call, turn in candidates:
        words, name = tokenize(" ".join(text for *_, text in turn)), tokenize(call["name"])
        start_s, end_s = max(turn[0][1] - LEAD_S, 0), turn[-1][2] + TRAIL_S
        kind = classify_turn(words, name)
        if kind and len(turns[kind]) < turn_count and end_s - start_s < MAX_TURN_S:
            samples = decode_audio([corpus_path.parent / "audio" / f"{call['id']}.opus"]).samples[0]
            samples = samples[round(start_s * LISTEN_RATE_HZ) : round(end_s * LISTEN_RATE_HZ)] / np.float32(32768)
            turns[kind].append(Turn(words, Clip(samples), name))
    return turns


def measure_model(model: ClipModel, turns):
    """Return the cells of the model's row."""
    pairs, delays_s, cpu_start_s = {kind: [] for kind in turns}, [], process_time()
    for kind, kind_turns in turns.items():
        for turn in kind_turns:
            start_time = perf_counter()
            text = " ".join(word.text for word in model.transcribe_clip(turn.clip, "en"))
            delays_s.append(perf_counter() - start_time)
            pairs[kind].append((turn, tokenize(text)))
    audio_s = sum(turn.clip.duration_s for kind_turns in turns.values() for turn in kind_turns)
    worded = pairs["other"] + pairs["names"]
    error_count = sum(Levenshtein.distance(turn.words, words) for turn, words in worded)
    number_count = sum(extract_digits(turn.words) == extract_digits(words) for turn, words in pairs["digits"])
    name_count = sum(set(turn.caller_name) <= set(words) for turn, words in pairs["names"])
    return (
        f"{error_count / sum(len(turn.words) for turn, _ in worded):.1%}",
        f"{number_count} of {len(pairs['digits'])}",
        f"{name_count} of {len(pairs['names'])}",
        f"{1000 * median(delays_s):.0f} ms",
        f"{1000 * (process_time() - cpu_start_s) / audio_s:.0f} ms",
    )


def main():
    defaults = Settings().embedded
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="gzipped JSON Lines of id, name and words, beside audio/ID.opus")
    parser.add_argument("--turns", type=int, default=30, help="maximum number of turns of each kind")
    parser.add_argument("--models", nargs="+", default=[defaults.parakeet, defaults.whisper], metavar="REPOSITORY")
    args = parser.parse_args()
    turns = sample_turns(args.corpus, args.turns)
    print("| Model | Word errors | Digit strings right | Names right | Median time a turn | CPU for 1 s of audio |")
    print("|---" * 6 + "|")
    for repo in args.models:
        model = ParakeetModel(repo) if "parakeet" in repo else WhisperModel(repo)
        print(f"| {repo} | {' | '.join(measure_model(model, turns))} |", flush=True)


if __name__ == "__main__":
    main()
