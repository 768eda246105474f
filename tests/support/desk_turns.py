"""Word-timed support desk turns, for the predictor's tests and benchmark."""

import itertools
import random
from collections.abc import Callable, Iterator
from pathlib import Path

from crosstalk.providers.local.turn_model.predictor import LocalPredictor
from crosstalk.turns.transcript import AGENT, CALLER, Word

CONFIDENT_P_CHANGE = 0.85  # at or above this `p_change`, the endpointing delay is at its shortest
PAUSE_S = 0.6

DurationModel = Callable[[str, random.Random], float]
DURATION_MODELS: dict[str, DurationModel] = {
    "by length": lambda text, rng: 0.06 * (len(text) + 1),
    "constant": lambda text, rng: 0.3,
    "random": lambda text, rng: 0.06 * (len(text) + 1) * rng.lognormvariate(0, 0.6),
}


def load_desk_turns() -> list[tuple[str, str]]:
    """Return (agent text, caller text) pairs. In the caller text, "|" marks a pause inside the turn."""
    lines = Path(__file__).with_name("desk_turns.txt").read_text(encoding="utf-8").splitlines()
    return [
        (agent_text, caller_text)
        for agent_text, _, caller_text in (line.partition(" > ") for line in lines)
        if caller_text
    ]


def generate_segments(
    agent_text: str, caller_text: str, duration_model: DurationModel, rng: random.Random, now: float = 0.0
) -> Iterator[list[Word]]:
    """Yield the agent's words, then each pause-delimited segment of the caller's turn, starting at `now`."""
    for speaker, segment in [(AGENT, agent_text), *((CALLER, segment) for segment in caller_text.split("|"))]:
        times = list(itertools.accumulate((duration_model(text, rng) for text in segment.split()), initial=now))
        yield [Word(speaker, *word) for word in zip(segment.split(), times, times[1:], strict=False)]
        now = times[-1] + PAUSE_S


async def predict_desk_turns(
    predictor: LocalPredictor, duration_model: DurationModel
) -> tuple[list[float], list[float]]:
    """Return `p_change` at the ends of the desk turns, and at the pauses inside them."""
    rng, ends, pauses = random.Random(0), [], []
    for agent_text, caller_text in load_desk_turns():
        question, *segments = generate_segments(agent_text, caller_text, duration_model, rng)
        forecast = predictor.open()
        forecast.read(question)
        *inner, last = [(await forecast.predict(words)).p_change for words in itertools.accumulate(segments)]
        pauses += inner
        ends.append(last)
    return ends, pauses


def generate_call_words(word_count: int) -> list[Word]:
    """Return the first `word_count` words of a call that cycles through the desk turns."""
    rng, turns = random.Random(0), itertools.cycle(load_desk_turns())
    words: list[Word] = []
    while len(words) < word_count:
        now = words[-1].end + PAUSE_S if words else 0.0
        words += itertools.chain(*generate_segments(*next(turns), DURATION_MODELS["by length"], rng, now))
    return words[:word_count]
