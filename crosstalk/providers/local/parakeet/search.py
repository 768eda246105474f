"""CTC decoding with contextual biasing.

The search is mostly greedy. A model that is unsure when to emit a word may emit its end twice, as in "rightight", so a
token that repeats the letters before it has a penalty, and may be skipped. With hints, it also follows each probable
token that spells a hinted word, and a hypothesis gains a bonus for each such word that it completes. A hint can
therefore replace a word that sounds like it, but it starts no word where the model starts none.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from anyascii import anyascii

from crosstalk.providers.local.stt.clip import Samples

WORD_START = "▁"

_BONUS_PER_LETTER, _MAX_BONUS = 1.5, 10.0  # in nats; a short word sounds like many others, so it gains less
_UNDILUTED_WORD_COUNT = 100
_REPETITION_PENALTY = 1.0  # in nats
_BEAM_SIZE = 8
_CANDIDATE_COUNT = 8
_MIN_PLURAL_LETTERS = 4
_LATIN_WORD = re.compile(r"\b[A-Za-zÀ-ɏ][A-Za-zÀ-ɏ']+\b")


class Lexicon:
    """The words of `phrases` and their plurals, in the model's alphabet of lowercase ASCII."""

    def __init__(self, phrases: Sequence[str]) -> None:
        words = {anyascii(word).lower() for word in _LATIN_WORD.findall(" ".join(phrases).replace("’", "'"))}
        words |= {phrase.lower() for phrase in phrases if len(phrase) == 1}  # expected letters, but no "S" in a name
        dilution = math.log(max(len(words) / _UNDILUTED_WORD_COUNT, 1))  # among more words, each is less probable
        bonuses = {word: max(min(_BONUS_PER_LETTER * len(word), _MAX_BONUS) - dilution, 0) for word in words}
        plurals = {f"{word}s": bonus for word, bonus in bonuses.items() if len(word) >= _MIN_PLURAL_LETTERS}
        self._bonuses = plurals | bonuses
        self._sorted_words = sorted(self._bonuses)

    def get_bonus(self, word: str) -> float:
        return self._bonuses.get(word, 0.0)

    def has_prefix(self, prefix: str) -> bool:
        index = bisect_left(self._sorted_words, prefix)
        return bool(prefix) and index < len(self._bonuses) and self._sorted_words[index].startswith(prefix)


_build_lexicon = lru_cache(32)(Lexicon)


class Emission(NamedTuple):
    """A token, and the row of the logits at which it starts."""

    token: int
    row: int


class _Hypothesis(NamedTuple):
    score: float
    """The log probability relative to the greedy path, plus the bonuses of the words before `word`."""
    word: str
    """The last word, which may be incomplete."""
    last_token: int
    """The token of the previous frame, which may be the blank."""
    emissions: tuple[Emission, ...]


def find_tokens(logits: Samples, tokens: Sequence[str], phrases: Sequence[str]) -> tuple[Emission, ...]:
    """Return the best path through `logits`, with a bias towards the words of `phrases`.

    `logits` has a row for each frame, and a column for each of `tokens`, the last of which is the blank.
    """
    lexicon, blank = _build_lexicon(tuple(phrases)), len(tokens) - 1

    def expand_hypothesis(old: _Hypothesis, frame: int, candidates: list[tuple[int, float]]) -> Iterator[_Hypothesis]:
        best_token = candidates[0][0]
        is_repetition = best_token != old.last_token and old.word.endswith(tokens[best_token])
        for token, log_ratio in candidates:
            score, word, emissions = old.score + log_ratio, old.word, old.emissions
            if token not in (blank, old.last_token):
                if tokens[token].startswith(WORD_START):
                    if not tokens[best_token].startswith(WORD_START):
                        continue
                    score, word = score + lexicon.get_bonus(word), ""
                elif is_repetition and token == best_token:
                    score -= _REPETITION_PENALTY
                word, emissions = word + tokens[token].removeprefix(WORD_START), (*emissions, Emission(token, frame))
            if token == best_token or lexicon.has_prefix(word) or (is_repetition and token in (blank, old.last_token)):
                yield _Hypothesis(score, word, token, emissions)

    beam = [_Hypothesis(0.0, "", blank, ())]
    for frame, log_ratios in enumerate(logits - logits.max(axis=1, keepdims=True)):
        probable = np.flatnonzero(log_ratios > -_MAX_BONUS)
        probable = probable[np.argsort(-log_ratios[probable])[:_CANDIDATE_COUNT]]
        candidates = list(zip(probable.tolist(), log_ratios[probable].tolist(), strict=True))
        expanded = sorted(new for old in beam for new in expand_hypothesis(old, frame, candidates))
        # Hypotheses with the same word and last token have the same future, so the best one suffices.
        beam = sorted({(new.word, new.last_token): new for new in expanded}.values())[-_BEAM_SIZE:]
    return max(beam, key=lambda last: last.score + lexicon.get_bonus(last.word)).emissions
