"""Token and timing features for the end-of-turn model, shared by inference and training."""

import copy
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from math import log, log1p

from crosstalk.text.normalization import normalize_word
from crosstalk.turns.transcript import Word

PAUSE_S = 0.2
FEATURE_COUNT = 23
TIMING_FEATURE_COUNT = 7
"""This many leading features depend on exact word timestamps, which STT providers give only roughly."""
SPEAKER_CHANGE_INDEX = 8
"""The feature that marks a token whose speaker differs from the previous token's."""
BRIEF_TURN_INDEX = 12
"""The feature that marks a speaker who has said at most two tokens since another speaker held the turn."""

UNKNOWN_TOKEN = "<word>"
TRUNCATED_TOKEN = "<cut>"
SUFFIXES = ("ing", "ed", "ly", "'s", "s")
PLACEHOLDER_TOKENS = (UNKNOWN_TOKEN, TRUNCATED_TOKEN, *(f"<{suffix}>" for suffix in SUFFIXES))

# Which number was said does not affect turn-taking, so each class of words maps to one token.
_EQUIVALENT_WORDS = {
    "five": "zero two three four six seven eight nine",
    "twelve": "ten eleven thirteen fourteen fifteen sixteen seventeen eighteen nineteen",
    "twenty": "thirty forty fifty sixty seventy eighty ninety",
    "fifth": "fourth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth sixteenth "
    "seventeenth eighteenth nineteenth twentieth thirtieth",
    "uh": "er uhh eh ah ahh",
    "um": "erm em emm umm uhm ehm",
    "hm": "hmm hmmm mm mmm",
    "mm-hm": "mm-hmm mhm mmhmm mm-hum um-hum um-hmm uh-hum",
    "uh-huh": "uhhuh uh-hu",
    "okay": "ok o.k kay 'kay",
    "yeah": "yea yah ya",
    "yep": "yup",
    "because": "cause 'cause cuz",
}
_SPELLING = {spelling: word for word, spellings in _EQUIVALENT_WORDS.items() for spelling in spellings.split()}
_UNSPLIT_WORDS = {"mm-hm", "uh-huh", "huh-uh", "uh-uh"}
_NUMBERS = {"one", "five", "twelve", "twenty", "double", "oh"}
_WORD_PART = re.compile(r"\d+(?:st|nd|rd|th)\b|\d+|[^\W\d_]+(?:'[^\W\d_]+)*")
_MAX_WORD_CHARACTERS = 64
_MAX_SPEAKERS = 16


def _verbalize_part(part: str) -> list[str]:
    if not part[0].isdecimal():
        return ["all", "right"] if part == "alright" else [_SPELLING.get(part, part)]
    if not part.isdecimal():
        return ["fifth"]
    digits = ["one" if digit == "1" else "five" for digit in part]
    if len(part) != 2 or part[0] == "0":
        return digits
    return ["twelve"] if part[0] == "1" else ["twenty", *digits[1 : 1 + (part[1] != "0")]]


@lru_cache(maxsize=50_000)
def tokenize_word(text: str) -> tuple[str, ...]:
    """Return the spoken-form tokens of a word: "Twenty-five." and "25" give the same tokens."""
    word = re.sub(r"(?<=\b[ap])\.(?=m\b)|_", "", normalize_word(text[:_MAX_WORD_CHARACTERS]))
    word = _SPELLING.get(word, word)
    if word in _UNSPLIT_WORDS:
        return (word,)
    if word.isalpha() and text.endswith("-"):
        return (TRUNCATED_TOKEN,)
    return tuple(token for part in _WORD_PART.findall(word) for token in _verbalize_part(part))


def get_placeholder_token(token: str) -> str:
    """Return the placeholder for an out-of-vocabulary `token`. Its suffix still indicates the part of speech."""
    return next((f"<{suffix}>" for suffix in SUFFIXES if token.endswith(suffix)), UNKNOWN_TOKEN)


@dataclass(slots=True)
class _SpeakerState:
    end: float
    run_start: float
    run_tokens: int = 0
    turn_tokens: int = 0
    turn_pauses: int = 0
    numbers: int = 0
    pace: float = -2.9  # log seconds a letter, in ordinary talk
    share: float = 0.5
    yield_rate: float = 0.35


class FeatureExtractor:
    """Running statistics of a conversation, in constant space. Words must be given in order of end time."""

    def __init__(self) -> None:
        self._speakers: dict[str, _SpeakerState] = {}  # the latest to speak comes last
        self._turn_holder = self._previous_holder = ""
        self._token_count = 0
        self._change_rate = 0.35

    def fork(self) -> FeatureExtractor:
        fork = copy.copy(self)
        fork._speakers = {name: replace(speaker) for name, speaker in self._speakers.items()}
        return fork

    def extract_features(self, word: Word) -> list[tuple[str, list[float]]]:
        """Return each token of `word` with its feature vector. The tokens divide the word's duration equally."""
        word_tokens = tokenize_word(word.text)
        length = max(word.end - word.start, 0) / (len(word_tokens) or 1)
        return [
            (t, self._compute_features(word.speaker, t, word.start + i * length, length))
            for i, t in enumerate(word_tokens)
        ]

    def _compute_features(self, name: str, token: str, start: float, length: float) -> list[float]:
        speakers = self._speakers
        last_name, last = next(reversed(speakers.items()), (name, None))
        gap = start - last.end if last else 1.0
        current = speakers.pop(name, None) or _SpeakerState(start - 10, start)
        other = next(reversed(speakers.values()), None) or _SpeakerState(start - 10, start)
        own_gap = start - current.end
        if last and gap >= PAUSE_S:
            last.yield_rate += 0.06 * ((last is not current) - last.yield_rate)
            self._change_rate += 0.03 * ((last is not current) - self._change_rate)
        if own_gap >= PAUSE_S:
            current.run_start, current.run_tokens = start, 0
            current.turn_pauses += 1
            if name != self._turn_holder:
                current.turn_tokens = current.turn_pauses = 0
        current.run_tokens += 1
        current.turn_tokens += 1
        if name != self._turn_holder and current.turn_tokens > 2:  # a word or two may be only a backchannel
            self._turn_holder, self._previous_holder = name, self._turn_holder
        current.numbers = (current.numbers * (name == last_name) + 1) if token in _NUMBERS else 0
        length = min(max(length, 0.03), 1.5)
        pace = log(length / (len(token) + 1))
        current.pace += 0.02 * (pace - current.pace)
        current.end = start + length
        for speaker in speakers.values():
            speaker.share *= 0.98
        current.share += 0.02 * (1 - current.share)
        speakers[name] = current
        if len(speakers) > _MAX_SPEAKERS:
            del speakers[next(iter(speakers))]
        self._token_count += 1
        return [
            1.5 * log(length) + 2.2,
            4 * length - 1.2,
            1.5 * (pace - current.pace),
            log1p(10 * min(max(gap, 0), 4)),
            log1p(10 * min(max(-gap, 0), 1)),
            log1p(10 * min(max(own_gap, 0), 10)) / 2,
            log1p(min(max(current.end - current.run_start, 0), 20)) - 1,
            2.0 * (own_gap >= PAUSE_S),
            2.0 * (name != last_name),
            log(min(current.run_tokens, 60)) - 1.5,
            log(min(current.turn_tokens, 200)) / 1.5 - 2,
            log1p(min(current.turn_pauses, 30)) - 1,
            1.0 * (name != self._turn_holder),
            1.0 * (name == self._previous_holder),
            log1p(min(max(current.end - other.end, 0), 40)) - 1.5,
            log1p(min(other.turn_tokens, 200)) / 1.5 - 1,
            4 * current.share - 2,
            5 * current.yield_rate - 1.75,
            5 * self._change_rate - 1.75,
            1.0 * (len(speakers) > 2),
            log1p(min(current.numbers, 20)),
            2.0 * (self._token_count == 1),
            log(min(self._token_count, 400)) / 2 - 3,
        ]
