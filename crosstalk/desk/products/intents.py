"""Classification of what a question asks of a table, learned from example questions.

The input is a question's frame: its words, with X for a reference to a row and Y for a reference to a column.
"""

import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from crosstalk.desk.products.terms import TOKEN, get_term, is_function_word, normalize_words
from crosstalk.nlu.retrieval_models import Vectors
from crosstalk.resources import ASSETS

ROW_MASK, COLUMN_MASK = "x", "y"
OUT_OF_SCOPE = "other"
PRONOUNS = frozenset("it its they them their that this those these one ones それ これ そちら".split())

_ARTICLES = frozenset(("a", "an", "the", "please"))
_REGULARIZATION = 0.15
_MIN_INTENTS_OF_NEUTRAL_TERM = 3


def build_frame(tokens: Iterable[str]) -> str:
    """Return `tokens` without articles, with a pronoun as a row mask, and with each run of equal tokens as one."""
    masked = (ROW_MASK if token in PRONOUNS else token for token in tokens if token not in _ARTICLES)
    return " ".join(token for token, _ in groupby(masked))


class IntentModel:
    """Kernel ridge regression on the n-grams of a frame and, when it is available, on its embedding."""

    def __init__(self, examples: dict[str, dict[str, list[str]]]) -> None:
        self.intents = [intent for intent in examples if intent != "neutral"]
        self.labels = {intent: examples[intent]["labels"] for intent in self.intents if "labels" in examples[intent]}
        """Example labels of the columns that answer each intent."""
        self.frames: list[str] = []
        self.words: dict[str, str] = {}
        """A spelling of each term of the in-scope examples."""
        self._intents_by_term: dict[str, set[str]] = defaultdict(set)
        targets = []
        for intent, section in examples.items():
            for question in section["questions"]:
                tokens = TOKEN.findall(normalize_words(question))
                if intent != "neutral":
                    self.frames.append(build_frame(tokens))
                    targets.append(self.intents.index(intent))
                for token in tokens if intent != OUT_OF_SCOPE else ():
                    if not is_function_word(token) and token not in (ROW_MASK, COLUMN_MASK):
                        self.words.setdefault(get_term(token), token)
                        self._intents_by_term[get_term(token)].add(intent)
        self._targets = np.eye(len(self.intents))[targets]
        frequencies = Counter(ngram for frame in self.frames for ngram in _extract_ngrams(frame))
        self._ngram_indexes = {ngram: index for index, ngram in enumerate(frequencies)}
        self._idf = np.log(len(self.frames) / np.array(list(frequencies.values()), np.float32))
        self._features = np.stack([self._extract_features(frame) for frame in self.frames])
        self._lexical_kernel = self._features @ self._features.T
        self._lexical_weights = self._solve(self._lexical_kernel)

    def is_expected(self, term: str, intent: str) -> bool:
        """Return whether `term` adds no condition to a question that has `intent`."""
        intents = self._intents_by_term.get(term, set())
        return bool(intents & {intent, "neutral"}) or len(intents) >= _MIN_INTENTS_OF_NEUTRAL_TERM

    def fit_weights(self, example_vectors: Vectors) -> NDArray[np.float64]:
        """Return the regression weights for `example_vectors`, which are the embeddings of `frames`."""
        return self._solve(_combine_kernels(self._lexical_kernel, example_vectors @ example_vectors.T))

    def rank_intents(
        self, frame: str, cosines: Vectors | None = None, weights: NDArray[np.float64] | None = None
    ) -> Sequence[tuple[str, float]]:
        """Return the intents with their scores, best first. `cosines` compares `frame` with each of `frames`."""
        kernel = np.vecdot(self._features, self._extract_features(frame))
        if cosines is None or weights is None:
            scores = kernel @ self._lexical_weights
        else:
            scores = _combine_kernels(kernel, cosines) @ weights
        return [(self.intents[index], float(scores[index])) for index in np.argsort(-scores)]

    def _extract_features(self, frame: str) -> Vectors:
        features = np.zeros(len(self._idf), np.float32)
        for ngram in _extract_ngrams(frame):
            if (index := self._ngram_indexes.get(ngram)) is not None:
                features[index] = self._idf[index] * (0.6 if " " in ngram else 1)
        unit: Vectors = features / (np.linalg.norm(features) or 1)
        return unit

    def _solve(self, kernel: Vectors) -> NDArray[np.float64]:
        return np.linalg.solve(kernel + _REGULARIZATION * np.eye(len(kernel)), self._targets)


@cache
def load_intent_model() -> IntentModel:
    """Return the model of the shipped examples."""
    return IntentModel(tomllib.loads((ASSETS / "tables" / "questions.toml").read_text(encoding="utf-8")))


def _combine_kernels(lexical: Vectors, cosines: Vectors) -> Vectors:
    combined: Vectors = 0.6 * lexical + 0.4 * np.exp(2.5 * (cosines - 1))
    return combined


def _extract_ngrams(frame: str) -> set[str]:
    units = ["^"]
    for token in frame.split():
        units += [get_term(token)] if token.isascii() else token
    return {*units, *map(" ".join, pairwise([*units, "$"]))}
