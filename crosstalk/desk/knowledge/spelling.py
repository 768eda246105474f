"""Spelling correction of typing and STT errors against the documents' vocabulary."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Set
from functools import cache
from itertools import groupby
from operator import itemgetter

from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA
from spellchecker import SpellChecker

from crosstalk.desk.knowledge.tokenizer import STOP_WORDS, encode_phonetic, stem_word, tokenize

_MIN_WORD_LETTERS = 5  # Shorter words have too many phonetic matches.
_MIN_TYPO_LETTERS, _MIN_TWO_TYPO_LETTERS, _MAX_WORD_LETTERS = 3, 8, 20
_MIN_WORD_FREQUENCY, _EVERYDAY_WORD_FREQUENCY = 3e-6, 2.5e-4
_MIN_SIMILARITY = 76  # In percent: the mean of spelling and phonetic similarity.


class SpellingCorrector:
    """A spelling corrector for English. A word that is in the dictionary or in the documents is never changed."""

    def __init__(self, words_by_entity: Mapping[str, set[str]], private_words: Set[str] = frozenset()) -> None:
        """`private_words` count as correctly spelled, but no word is ever corrected to one of them."""
        self._word_counts = Counter(
            word for vocabulary in words_by_entity.values() for word in vocabulary if _is_english(word)
        )
        self._dictionary = _load_dictionary()
        self._words_by_initial = {
            initial: list(words) for initial, words in groupby(sorted(self._word_counts), itemgetter(0))
        }
        self._stems = set(map(stem_word, (*self._word_counts, *private_words)))
        self._words_by_entity = words_by_entity
        self._words_by_phonetic_key: dict[str, list[str]] = defaultdict(list)
        for word in self._word_counts:
            self._words_by_phonetic_key[encode_phonetic(word)].append(word)

    def correct_text(self, text: str) -> str:
        """Return `text` with the documents' spellings, such as "housekeeping" for "house keeping" and "warranty" for
        "waranty".
        """
        parts = re.split(r"([^\W\d_]+(?:['’][^\W\d_]+)?)", text)  # The words are at the odd indexes.
        for index in range(1, len(parts), 2):
            word, following = parts[index].lower(), "".join(parts[index + 2 : index + 3]).lower()
            if following and parts[index + 1] in (" ", "-") and (compound := self._join_compound(word, following)):
                parts[index : index + 3] = compound, "", ""
            elif not self._is_known(word) and word not in self._dictionary:
                is_name = index > 1 and parts[index][0].isupper()
                parts[index] = self._find_correction(word, is_name=is_name) or parts[index]
        return "".join(parts)

    def find_similar_words(self, text: str, entity: str) -> list[str]:
        """Return up to two words from the pairs of `entity` that STT may have misrecognized in `text`.

        One entity's vocabulary is small, so a loose match is reliable.
        """
        entity_words = self._words_by_entity.get(entity, set()) - set(tokenize(entity))
        tokens = tokenize(text)
        stems = set(map(stem_word, entity_words)) & set(map(stem_word, tokens)) - STOP_WORDS
        ngrams = [tokens[index : index + count] for count in (1, 2, 3) for index in range(len(tokens) - count + 1)]
        joined_ngrams = [
            "".join(ngram)
            for ngram in ngrams
            if not stems & set(map(stem_word, ngram)) and not set(ngram) <= STOP_WORDS
        ]
        vocabulary = sorted(
            word
            for word in entity_words - STOP_WORDS
            if len(word) >= _MIN_WORD_LETTERS and stem_word(word) not in stems
        )
        if not joined_ngrams or not vocabulary:
            return []
        spelling_similarity = process.cdist(vocabulary, joined_ngrams, scorer=fuzz.ratio)
        phonetic_similarity = process.cdist(
            list(map(encode_phonetic, vocabulary)), list(map(encode_phonetic, joined_ngrams)), scorer=fuzz.ratio
        )
        similarity = ((spelling_similarity + phonetic_similarity) / 2).max(axis=1)
        return [vocabulary[index] for index in (-similarity).argsort()[:2] if similarity[index] >= _MIN_SIMILARITY]

    def _join_compound(self, first: str, second: str) -> str | None:
        if not _is_english(first) or {first, second} & STOP_WORDS:
            return None
        if stem_word(first + second) in self._stems:
            return first + second
        are_words = all(self._is_known(word) or word in self._dictionary for word in (first, second))
        return None if are_words else self._find_phonetic_match(first + second)

    def _is_known(self, word: str) -> bool:
        return not _is_english(word) or word in STOP_WORDS or stem_word(word) in self._stems

    def _find_correction(self, word: str, *, is_name: bool) -> str | None:
        """Return the word that `word` is a typing error for, or else a word of the documents that sounds like it.

        A typing error seldom changes the first letter. A word of the documents is preferred to one of the dictionary.
        """
        if not _MIN_TYPO_LETTERS <= len(word) <= _MAX_WORD_LETTERS:
            return None
        max_distance = 2 if len(word) >= _MIN_TWO_TYPO_LETTERS else 1
        candidates = self._words_by_initial.get(word[0], []) if len(word) >= _MIN_WORD_LETTERS else []
        if match := process.extractOne(word, candidates, scorer=OSA.distance, score_cutoff=max_distance):
            return str(match[0])
        return self._find_phonetic_match(word) or (None if is_name else self._find_dictionary_word(word))

    def _find_dictionary_word(self, word: str) -> str | None:
        """Return the most frequent English word that `word` has a letter missing from, doubled or transposed.

        A replaced letter is not considered, because it would turn a word that the dictionary lacks into another.
        """
        candidates = [
            candidate
            for candidate in sorted(self._dictionary.known(self._dictionary.edit_distance_1(word)))
            if candidate[0] == word[0]
            and set(candidate) >= set(word)
            and (len(candidate) != len(word) or sorted(candidate) == sorted(word))
        ]
        best = max(candidates, key=self._dictionary.word_usage_frequency, default=None)
        return best if best and self._dictionary.word_usage_frequency(best) > _MIN_WORD_FREQUENCY else None

    def _find_phonetic_match(self, word: str) -> str | None:
        # Many accents pronounce a final "er" as "a", so STT may write "sofer".
        phonetic_keys = {encode_phonetic(word), encode_phonetic(re.sub(r"er(?=s?$)", "a", word))}
        candidates = [
            candidate
            for key in phonetic_keys
            for candidate in self._words_by_phonetic_key.get(key, [])
            if len(word) >= _MIN_WORD_LETTERS
        ]
        best = process.extractOne(word, sorted(candidates), scorer=fuzz.ratio, score_cutoff=72)
        return best[0] if best else None


def is_everyday_word(word: str) -> bool:
    """Return whether `word` is among the few hundred most frequent words of English."""
    return _load_dictionary().word_usage_frequency(word) > _EVERYDAY_WORD_FREQUENCY


@cache
def _load_dictionary() -> SpellChecker:
    return SpellChecker(distance=1)


def _is_english(word: str) -> bool:
    return word.isascii() and word.isalpha()
