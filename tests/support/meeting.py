"""A synthetic meeting transcript of any duration, for measuring the speed of replay but not its accuracy."""

import json
import random
from itertools import groupby
from pathlib import Path

from crosstalk.replay import SAMPLE


def write_meeting(path: Path, minutes: float, speaker_count: int = 4) -> Path:
    """Write the sample call's turns to `path`, with random speakers, gaps and overlaps. Return `path`."""
    sample = json.loads(SAMPLE.read_text(encoding="utf-8"))
    turns = [list(turn) for _, turn in groupby(sample, lambda word: word["speaker"])]
    rng, words, start_s, speaker = random.Random(0), [], 1.0, 0
    while start_s < minutes * 60:
        turn, speaker = rng.choice(turns), (speaker + rng.randrange(1, speaker_count)) % speaker_count
        offset_s = start_s - turn[0]["start"]
        for word in turn:
            times = {edge: round(word[edge] + offset_s, 2) for edge in ("start", "end")}
            words.append({"speaker": f"Speaker {speaker + 1}", "word": word["word"], **times})
        start_s = words[-1]["end"] + rng.uniform(-0.2, 1.0)
    path.write_text(json.dumps(words), encoding="utf-8")
    return path
