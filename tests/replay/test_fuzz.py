"""Fuzz tests: a corrupt file is replayed or rejected with a one-line error. Set FUZZ_ROUNDS for a longer run."""

import asyncio
import json
import math
import os
import random
import re
from xml.sax.saxutils import quoteattr

import pytest

from crosstalk.config import Settings
from crosstalk.replay import as_json, write_csv, write_textgrids
from crosstalk.replay.runner import ReplayOptions, open_runner
from crosstalk.store.export import export_session
from tests.replay.conversations import SAMPLES

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 25))
FUZZ_TOKENS = [
    *"\"'<>[]{}(),;:\t\n\x15\\*@%&=-.#é²٣ ",
    *"-1 0 1e999 1e-9 604800 nan NaN null true [] {} --> <v> <NA> &#0; \\ud800 99:99:99".split(),
    "9" * 400,
    "9" * 5000,
]
FUZZ_VALUES = [None, True, -1, 0, 1e308, 10**400, 604_800, "", " ", "x", "\ud800", [], [[]], [1], {}, {"words": [None]}]


def mutate_text(text, rng):
    tokens = re.split(r"(\W)", text) if rng.random() < 0.7 else text.splitlines(keepends=True)
    for _ in range(rng.randint(1, 3)):
        index, other = rng.randrange(len(tokens) + 1), rng.choice(tokens or [""])
        span = rng.choice([0, 1, 1, 1, 1, 3, len(tokens)])
        tokens[index : index + span] = rng.choice([[], [other], [rng.choice(FUZZ_TOKENS)], [rng.choice(FUZZ_TOKENS)]])
    return "".join(tokens)


def mutate_value(value, rng):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.08:
        return rng.choice(FUZZ_VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = mutate_value(value[key], rng)
    return value


def mutate_xml_attribute(text, rng):
    """Replace one attribute value and keep the XML well formed, which `mutate_text` almost never does."""
    value = rng.choice(list(re.finditer(r'(?<==)"[^"]*"', text)))
    return text[: value.start()] + quoteattr(rng.choice(FUZZ_TOKENS)) + text[value.end() :]


async def try_replay(path):
    """Replay `path`, validate the output or the error message, and return whether the replay succeeded."""
    async with open_runner(ReplayOptions(policies=["silence"]), Settings()) as runner:
        (result,) = [result async for result in runner.run([path])]
    if isinstance(result, Exception):
        assert re.fullmatch(rf"{re.escape(str(path))}: .{{5,400}}", str(result))
        return False
    output = json.loads(json.dumps(as_json(result), allow_nan=False, ensure_ascii=False).encode())
    assert all(0 <= word["start"] <= word["end"] for word in output["words"])
    assert all(0 <= decision["at"] < math.inf for decision in output.get("live_decisions", []))
    write_csv(runner.build_study(), path.parent / "out")
    write_textgrids(runner.build_study(), path.parent / "out")
    return True


@pytest.mark.parametrize("sample", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
async def test_corrupt_file_is_replayed_or_rejected_with_one_line_error(sample, write_file):
    rng, text = random.Random(sample.name), sample.read_text(encoding="utf-8")
    assert await try_replay(write_file(sample.name, text))
    outcomes = set()
    for _ in range(ROUNDS):
        if sample.suffix == ".json" and rng.random() < 0.6:
            mutated = json.dumps(mutate_value(json.loads(text), rng))
        elif sample.suffix == ".eaf" and rng.random() < 0.6:
            mutated = mutate_xml_attribute(text, rng)
        else:
            mutated = mutate_text(text, rng)
        outcomes.add(await try_replay(write_file(sample.name, mutated)))
    assert outcomes == {True, False}


def mutate_events(session, rng):
    """Return `session` with events that are well formed, but that no call could have recorded."""
    events = session["events"]
    for _ in range(rng.randint(1, 4)):
        index, other = rng.randrange(len(events)), rng.choice(events)
        if rng.random() < 0.5:
            events[index : index + rng.choice([0, 1, 5])] = rng.choice([[], [other]])
        else:
            record = rng.choice([events[0], other, *other.get("words", [])])
            if numbers := [key for key, value in record.items() if type(value) in (int, float)]:
                record[rng.choice(numbers)] = rng.choice([-1, 0, 0.5, 2, 600, 1e308, math.inf, math.nan])
    return session


def test_corrupt_session_is_replayed_or_rejected_with_one_line_error(record, write_file):
    exported = json.loads(export_session(record, "json"))
    text = json.dumps({key: exported[key] for key in ("format", "language", "turns", "events")})
    rng, outcomes = random.Random("session"), set()
    for _ in range(ROUNDS * 4):
        for mutated in (mutate(json.loads(text), rng) for mutate in (mutate_value, mutate_events)):
            outcomes.add(asyncio.run(try_replay(write_file("session.json", json.dumps(mutated)))))
        outcomes.add(asyncio.run(try_replay(write_file("session.json", mutate_text(text, rng)))))
    assert outcomes == {True, False}
