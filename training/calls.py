"""Generate service calls, which the public corpora lack: python -m training.calls CHATS OUT

The words, pauses and turn ends come from the model-written grammar in training/grammar/, so they are model-labelled.
A rule is `name:` followed by its indented alternatives, each with an optional weight such as `3*`. The syntax is:

    {rule}  (this|that)  [included with probability 50%]  [included with probability 20%]20
    A> C>   start of an agent turn or a caller turn
    // / ,  a pause with certain, high or low probability
    RARE    an out-of-vocabulary word
    CUT     the turn is truncated, as by a barge-in
    BORROWED  the turn is sampled from the corpus CHATS, so that calls also contain speech outside the grammar
"""

import argparse
import gzip
import json
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice, pairwise
from pathlib import Path

from crosstalk.providers.local.turn_model.features import PAUSE_S
from crosstalk.turns.transcript import Word
from training.corpus import read_conversations

GRAMMAR_DIRECTORY = Path(__file__).with_name("grammar")

# Speakers hesitate after these words far more often than after others.
HESITATION_WORDS = frozenset(
    """a an the my your for to of in at on from and but or is are need want like called about with that i can you it's
    i'm have be by after some also because if""".split()
)
OMITTABLE_WORDS = frozenset(["a", "an", "the", "to", "is", "are", "do", "of", "for"])
FILLERS = frozenset(["uh", "um"])
INCOMPLETE_ENDINGS = (HESITATION_WORDS | FILLERS | {"so", "know", "mean", "well", "just", "they", "we"}) - {
    "you",
    "that",
}
PAUSE_WEIGHTS = {"//": 9.0, "/": 0.55, ",": 0.2}
MAX_CONVERSATIONS = 1500

_INNERMOST_GROUP = re.compile(r"\(([^()\[\]]*)\)|\[([^()\[\]]*)\](\d*)")
_RULE = re.compile(r"\{(\w+)\}")
_CHOICE = re.compile(r"\s+(?:([\d.]+)\* )?(.*)")


class Grammar:
    """A weighted grammar of service calls, loaded from `GRAMMAR_DIRECTORY`."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._rules: dict[str, dict[str, float]] = {}
        text = "".join(file.read_text(encoding="utf-8") for file in sorted(GRAMMAR_DIRECTORY.glob("*.txt")))
        for line in text.splitlines():
            if line.endswith(":"):
                choices = self._rules[line[:-1]] = {}
            elif choice := _CHOICE.fullmatch(line):
                choices[choice[2]] = float(choice[1] or 1)
        self.words = sorted(set(re.findall(r"(?<![{\w'])[a-z]+(?![}\w:])", text)))

    def expand_rule(self, rule: str) -> str:
        """Return a random, complete expansion of `rule`."""
        choices = self._rules[rule]
        text, substitution_count = self._rng.choices(list(choices), list(choices.values()))[0], 1
        while substitution_count:
            text, substitution_count = _INNERMOST_GROUP.subn(self._expand_group, text)
        return _RULE.sub(lambda inner: self.expand_rule(inner[1]), text)

    def _expand_group(self, match: re.Match[str]) -> str:
        if match[1] is not None:
            return self._rng.choice(match[1].split("|"))
        return match[2] if self._rng.random() * 100 < int(match[3] or 50) else ""


@dataclass
class SpeakerProfile:
    """One speaker's pauses and disfluencies, and the simulated STT's word errors and timestamps."""

    pause_scale: float
    disfluency_scale: float
    word_error_rate: float
    letter_duration_s: float
    timing: str
    transcribes_fillers: bool = True

    @classmethod
    def sample_random(cls, rng: random.Random, synthetic: bool) -> SpeakerProfile:
        """Return a random profile. A `synthetic` (TTS) speaker has no disfluencies or word errors."""
        timing = rng.choice(["exact", "exact", "even", "by letters"])
        if synthetic:
            return cls(rng.choice([0, 1]), 0, 0, rng.uniform(0.05, 0.07), timing)
        word_error_rate = rng.choice([0, 0.01, 0.03, 0.07])
        return cls(
            rng.uniform(0.4, 1.4),
            rng.uniform(0.2, 1.8),
            word_error_rate,
            rng.uniform(0.045, 0.1),
            timing,
            rng.random() < 0.65,
        )


def generate_segments(
    script: list[str], profile: SpeakerProfile, vocabulary: list[str], rng: random.Random
) -> list[list[str]]:
    """Split `script` into pause-delimited segments, adding disfluencies and STT errors."""
    segments: list[list[str]] = [[]]
    for position, word in enumerate(script, 1):
        if word in PAUSE_WEIGHTS:
            pause_probability = PAUSE_WEIGHTS[word] * profile.pause_scale
        elif word in OMITTABLE_WORDS and rng.random() < 3 * profile.word_error_rate:
            continue
        else:
            if word == "RARE":
                word = "".join(rng.choices("aeioubdklmnrstvy", k=rng.randint(5, 9)))
            segments[-1].append(rng.choice(vocabulary) if rng.random() < profile.word_error_rate else word)
            pause_probability = (0.06 if word in HESITATION_WORDS else 0.015) * profile.disfluency_scale
        if position == len(script) or not segments[-1]:
            continue
        if rng.random() < 0.008 * profile.disfluency_scale:
            segments[-1].append(rng.choice([segments[-1][-1], "uh", "um", segments[-1][-1][:2] + "-"]))
        if rng.random() < pause_probability:
            repeated_words, disfluency_sample = (
                segments[-1][-rng.randint(1, 3) :],
                rng.random() / max(profile.disfluency_scale, 1e-6),
            )
            if disfluency_sample < 0.15:
                segments[-1].append(
                    rng.choice(["uh", "um", "uh", "um", "and", "so", "like"][: 7 if word == "/" else 4])
                )
            segments.append([])
            if 0.15 < disfluency_sample < 0.3:
                segments[-1] += (
                    [rng.choice(["uh", "um"])] if word in PAUSE_WEIGHTS or rng.random() < 0.5 else repeated_words
                )
    if segments[-1] and rng.random() < 0.03 * profile.disfluency_scale:
        segments[-1].append(rng.choice(["yeah", "okay", "please", "thank you", "yes", "right", "then", "uh", "so"]))
    return [" ".join(segment).split() for segment in segments if segment]


def sample_durations(segment: list[str], profile: SpeakerProfile, rng: random.Random) -> list[float]:
    """Return each word's duration in seconds.

    The distribution is the same before every pause, so that the model learns no timing cue from synthetic timestamps.
    """
    durations_s = [profile.letter_duration_s * (len(word) + 1) * rng.lognormvariate(-0.15, 0.3) for word in segment]
    durations_s[-1] = durations_s[-1] * rng.uniform(1, 1.6) + rng.uniform(0, 0.2)
    weights = {"exact": durations_s, "even": [1] * len(segment), "by letters": [len(word) + 1 for word in segment]}[
        profile.timing
    ]
    return [sum(durations_s) * weight / sum(weights) for weight in weights]


def extract_complete_turns(words: list[Word]) -> Iterator[list[Word]]:
    """Yield the turns of 4 to 30 words that have no overlap, end on a complete phrase and were answered."""
    turns = [list(turn) for _, turn in groupby(words, lambda word: word.speaker)]
    for (before, turn), (_, after) in pairwise(pairwise(turns)):
        is_isolated = before[-1].end <= turn[0].start and turn[-1].end <= after[0].start
        is_complete = turn[-1].text not in INCOMPLETE_ENDINGS and not turn[-1].text.endswith("-")
        if is_isolated and is_complete and 4 <= len(turn) <= 30 and len(after) >= 3:
            yield turn


def generate_turn(text: str, profile: SpeakerProfile, vocabulary: list[str], rng: random.Random) -> Iterator[Word]:
    """Yield the timed words of the expanded grammar `text`, starting at time 0."""
    script, now = re.sub(r" +'", "'", text).split(), 0.0
    if "CUT" in script:
        script = script[: rng.randint(2, len(script) - 1)]
    for segment in generate_segments(script, profile, vocabulary, rng):
        for word, duration_s in zip(segment, sample_durations(segment, profile, rng), strict=True):
            yield Word("", word, now, now + duration_s)
            now += duration_s + (rng.uniform(0, 0.19) if rng.random() < 0.06 else 0)
        now += PAUSE_S + rng.lognormvariate(-1, 0.9)


def generate_call(
    grammar: Grammar, corpus_turns: list[list[Word]], rng: random.Random
) -> Iterator[tuple[str, float, float, str]]:
    """Yield (speaker, start, end, text) for each word of one call. `corpus_turns` supplies BORROWED turns."""
    profiles = {
        "A": SpeakerProfile.sample_random(rng, synthetic=rng.random() < 0.4),
        "C": SpeakerProfile.sample_random(rng, synthetic=False),
    }
    now, delay_s = 0.0, rng.uniform(0.3, 2.2)
    for speaker, text in re.findall(r"([AC])>(.*?)(?=[AC]>|$)", grammar.expand_rule("call")):
        profile = profiles[speaker]
        turn = (
            rng.choice(corpus_turns) if "BORROWED" in text else list(generate_turn(text, profile, grammar.words, rng))
        )
        offset_s = now - turn[0].start if turn else 0
        for word in turn:
            now = word.end + offset_s
            if profile.transcribes_fillers or word.text not in FILLERS:
                yield speaker, round(word.start + offset_s, 2), round(now, 2), word.text
        now += -0.05 if "CUT" in text else delay_s * rng.lognormvariate(0, 0.7) - 0.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("chats", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--calls", type=int, default=8000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = random.Random(args.seed)
    grammar = Grammar(rng)
    corpus_turns = [
        turn
        for _, words in islice(read_conversations(args.chats), MAX_CONVERSATIONS)
        for turn in extract_complete_turns(words)
    ]
    with gzip.open(args.out, "wt", compresslevel=1, encoding="utf-8") as output_file:
        for index in range(args.calls):
            print(
                json.dumps({"id": f"call{index}", "words": list(generate_call(grammar, corpus_turns, rng))}),
                file=output_file,
            )


if __name__ == "__main__":
    main()
