"""Entity matching: finds the documents' named entities in a transcript, tolerating STT errors."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from num2words import num2words
from rapidfuzz import fuzz, process

from crosstalk.desk.knowledge.tokenizer import STOP_WORDS, encode_phonetic, join_tokens, tokenize
from crosstalk.text.scripts import JAPANESE_LETTER

_SHORTLIST_SIZE = 12
_MAX_NAME_WORDS = 9
# Match strengths. Below the minimum, most transcripts match some entity by coincidence.
_MIN_STRENGTH, _CONFIDENT_STRENGTH = 3.0, 7.0
_BRANCH_SEPARATOR = re.compile(r" - | \(|, ")


def is_entity_name(heading: str, body: str) -> bool:
    """Return whether `heading` is a proper name, because `body` capitalizes its words in mid-sentence."""
    if JAPANESE_LETTER.search(heading):
        return False
    heading_words = set(tokenize(heading)) - STOP_WORDS
    occurrences = [word for word in re.findall(r"(?<=[a-z,] )[^\W\d]\w*", body) if word.casefold() in heading_words]
    return sum(word[0].isupper() for word in occurrences) > len(occurrences) / 2


def mask_entity(text: str, name: str) -> str:
    """Return `text` with each fuzzy match of `name` replaced by "this place"."""
    if name and (alignment := fuzz.partial_ratio_alignment(name.lower(), text.lower(), score_cutoff=85)):
        mention = text[alignment.dest_start : alignment.dest_end].strip()
        if len(mention) > 3 and len(text) > len(name):
            return re.sub(rf"(?:\bthe )?\b{re.escape(mention)}\w*", "this place", text, flags=re.I)
    return text


@dataclass(frozen=True, slots=True)
class _Alias:
    """One spoken form of an entity's name."""

    name: str
    letters: str
    distinctiveness: float
    """The number of letters that distinguish it from other names. Common words such as "Hotel" count less."""
    exact_strength: float
    """The strength of an exact match."""


class EntityMatcher:
    """A fuzzy matcher for the entity `names`, backed by a trigram index."""

    def __init__(self, names: Iterable[str]) -> None:
        words_by_name = {name: _tokenize_spoken(name) for name in names}
        occurrences = Counter(word for parts in words_by_name.values() for word in set(parts))
        common = {word for word, count in occurrences.items() if count >= max(3, len(words_by_name) / 80)} | {"the"}
        self._aliases = [
            alias for name, parts in words_by_name.items() for alias in _generate_aliases(name, parts, common)
        ]
        postings = defaultdict(list)
        for index, alias in enumerate(self._aliases):
            for trigram in _extract_trigrams(alias.letters):
                postings[trigram].append(index)
        self._postings = {trigram: np.array(numbers) for trigram, numbers in postings.items()}
        self._alias_lengths = np.array([len(alias.letters) for alias in self._aliases])
        # Cached because each turn searches the messages of the history again.
        self._find_mentions_cached = lru_cache(2048)(self._find_mentions)

    def resolve_entities(self, messages: Sequence[str]) -> dict[str, float]:
        """Return the entities that `messages[0]` refers to, each with a confidence up to 1.

        `messages` is ordered newest first.
        """
        confidences: dict[str, float] = defaultdict(float)
        recency = 1.0
        for message in messages:
            mentions = self._find_mentions_cached(message)
            best = max(mentions.values(), default=0)
            for name, strength in mentions.items():
                confidences[name] = max(
                    confidences[name], recency * min(1, strength / _CONFIDENT_STRENGTH) * (strength / best) ** 2
                )
            recency *= (
                1 - 0.6 * min(1, best / _CONFIDENT_STRENGTH) ** 2
            )  # A confident match discounts earlier mentions.
            if recency < 0.2:
                break
        compact_text = join_tokens(" ".join(messages)) if confidences else ""
        for name in confidences:
            branch = join_tokens(_BRANCH_SEPARATOR.split(name)[-1])
            confidences[name] *= 1 if branch in compact_text or not _BRANCH_SEPARATOR.search(name) else 0.8
        scale = max([*confidences.values(), 0.7])
        return {name: confidence / scale for name, confidence in confidences.items()}

    def _find_mentions(self, message: str) -> dict[str, float]:
        """Return the match strength of each entity in `message`: its distinctiveness, less a penalty for errors."""
        tokens = _tokenize_spoken(message) if self._aliases else []
        hits = [self._postings[trigram] for trigram in _extract_trigrams("".join(tokens)) if trigram in self._postings]
        if not hits:
            return {}
        shared_counts = np.bincount(np.concatenate(hits), minlength=len(self._aliases))
        runs = [(a, b) for a in range(len(tokens)) for b in range(a + 1, min(a + _MAX_NAME_WORDS, len(tokens)) + 1)]
        joined = ["".join(tokens[a:b]) for a, b in runs]
        strengths: dict[str, float] = {}
        for index in np.argsort(-shared_counts / (self._alias_lengths + 2))[:_SHORTLIST_SIZE]:
            alias = self._aliases[index]
            for candidate, spelling_similarity, run_index in process.extract(
                alias.letters, joined, scorer=fuzz.ratio, limit=2, score_cutoff=65
            ):
                similarity = (
                    max(
                        spelling_similarity,
                        (spelling_similarity + fuzz.ratio(encode_phonetic(alias.letters), encode_phonetic(candidate)))
                        / 2,
                    )
                    / 100
                )
                strength = (
                    alias.exact_strength
                    if similarity == 1
                    else alias.distinctiveness - 2.5 * (1 - similarity) * len(alias.letters)
                )
                if _is_address(tokens, *runs[run_index]):
                    strength = min(strength, _CONFIDENT_STRENGTH) * 0.55
                if strength > strengths.get(alias.name, _MIN_STRENGTH):
                    strengths[alias.name] = strength
        return strengths


def _is_address(tokens: list[str], start: int, end: int) -> bool:
    """Return whether `tokens[start:end]` is only a location, as in "a hotel in Union Square"."""
    before = [word for word in tokens[max(0, start - 2) : start] if word != "the"][-1:]
    return bool({*before} & {"in", "near", "on"} or {*tokens[end - 1 : end + 1]} & {"street", "avenue", "road", "area"})


def _tokenize_spoken(text: str) -> list[str]:
    """Tokenize `text`, with numbers of up to three digits written as words."""

    def spell_number(match: re.Match[str]) -> str:
        return f" {' '.join(map(num2words, match[0])) if match[0][0] == '0' else num2words(match[0])} "

    return tokenize(re.sub(r"(?<![0-9])[0-9]{1,3}(?![0-9])", spell_number, text))


def _generate_aliases(name: str, parts: list[str], common: set[str]) -> Iterator[_Alias]:
    """Yield the full name, the name without its branch, and that without common words at either end."""
    base_words = _tokenize_spoken(_BRANCH_SEPARATOR.split(name)[0])
    rare_indexes = [i for i, word in enumerate(base_words) if word not in common]
    core_words = base_words[rare_indexes[0] : rare_indexes[-1] + 1] if rare_indexes else base_words
    for alias, weight in {tuple(core_words): 0.7, tuple(base_words): 1.0, tuple(parts): 1.0}.items():
        letters = "".join(alias)
        distinctiveness = sum(len(word) * (0.35 if word in common else 1) for word in alias)
        yield _Alias(name, letters, weight * distinctiveness, weight * max(distinctiveness + 1, 0.7 * len(letters)))


def _extract_trigrams(letters: str) -> set[str]:
    return {letters[i : i + 3] for i in range(len(letters) - 2)}
