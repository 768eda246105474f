"""Intent classification: a linear model labels each clause of a message from its embedding and its n-grams.

`training.desk.intents` fits the weights. The embedding generalizes to new wordings, and the n-grams catch the small
words that an embedding blurs, such as "my" in "where is my order?" and "don't" in "don't cancel it".

A second model over the same features gives each clause's dialog act, which matters only if the agent has asked for
something: "I've changed my mind" then ends a form, whereas its intent is that of a reason for a return.
"""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from cachetools import LRUCache

from crosstalk.errors import ProviderError
from crosstalk.nlu.intents import DIALOG_ACTS, LABELS, SMALL_TALK_LABELS, DialogAct, Intent, IntentLabel
from crosstalk.nlu.network import Floats, compute_softmax, load_weights, multiply_matrices
from crosstalk.nlu.questions import QUESTION_OPENING, is_question
from crosstalk.nlu.retrieval_models import Embedder
from crosstalk.tasks import log_error
from crosstalk.text.fillers import remove_message_fillers
from crosstalk.text.normalization import fold_case, normalize_utterance

NGRAM_BUCKETS = 2**14
_CACHE_SIZE = 1024
_MAX_CLAUSES = 12  # Bounds the time for one message. The clauses in the middle of a longer one are joined.
_MAX_CLAUSE_CHARACTERS = 300
# Ignoring a question costs more than searching for small talk, so a label that bypasses the search must be probable.
_MIN_BYPASS_PROBABILITY = 0.6
_MIN_HANDOFF_PROBABILITY = 0.5  # A false handoff stores a message that nobody meant to leave.
_MIN_REMOVAL_PROBABILITY = 0.85  # For small talk within a message that also has content.
_MIN_CANCEL_PROBABILITY = 0.6  # A false cancellation discards every value of a form.
_MIN_EXCLUSION_PROBABILITY = 0.25  # Asking for a date again costs less than taking one that was ruled out.
SEARCHED_LABELS: tuple[IntentLabel, ...] = ("question", "request", "statement", "complaint")
_IS_SMALL_TALK = np.array([label in SMALL_TALK_LABELS for label in LABELS])
_IS_SEARCHED = np.array([label in SEARCHED_LABELS for label in LABELS])

_CLAUSE_BOUNDARY = re.compile(
    r"(?<=[.!?,;:…])(?<!\b[A-Z]\.)(?<!\b[MD]r\.)(?<!\bMrs\.)(?<!\bSt\.)\s+|(?<=[。！？、\n])(?![。！？\n])|(?<= [-–—] )"
)
# STT may omit the comma after an opening such as "no hang on" or "okay thanks".
_UNPUNCTUATED_OPENING = re.compile(rf"(?i)((?:[a-z'’]+ ){{1,7}}?)(?={QUESTION_OPENING} \S|i(?:['’]\w+)? \S+ \S)")
# A conjunction stays in the content, because it marks where a second question starts.
_CONTENT_OPENING = re.compile(rf"(?i)(?:and |also )*{QUESTION_OPENING}")
_CONJUNCTION_BOUNDARY = re.compile(r"(?i)(?<= )(?=(?:but|so|because|since|as) )")
_PUNCTUATION = re.compile(r"[^\w\s'@$£€¥+-]")


@dataclass(frozen=True, slots=True)
class _Clause:
    text: str
    label: IntentLabel
    small_talk_probability: float = 0.0

    @property
    def is_content(self) -> bool:
        return self.label not in SMALL_TALK_LABELS and self.label != "handoff"


class IntentClassifier:
    """Classifies messages with `embedder`, which must be the model on which the weights were trained."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._labels: LRUCache[str, tuple[IntentLabel, float, DialogAct]] = LRUCache(_CACHE_SIZE)

    async def warm_up(self) -> None:
        """Load the embedder and the weights, so that no customer waits for them."""
        await self.classify_message("Hello")

    async def classify_message(self, text: str) -> Intent:
        """Return the intent of `text`. If the embedder cannot be loaded, it is a question or a statement."""
        texts = split_clauses(remove_message_fillers(text))
        try:
            clauses, acts = await self._label_clauses(texts), await self._label_acts(texts)
        except ProviderError as error:
            log_error("Intent classification", error)
            clauses = [_Clause(text, "question" if is_question(text) else "statement")]
            acts = [(text, "answer")]
        if any(clause.is_content for clause in clauses):
            clauses = [_keep_doubtful_clause(clause) for clause in clauses]
        content = [clause for clause in clauses if clause.is_content]
        return Intent(
            labels=frozenset(clause.label for clause in clauses) or frozenset({"filler"}),
            content="".join(clause.text for clause in content).strip().rstrip(",、;: "),
            is_question=any(_is_question_clause(clause) for clause in content),
            clauses=tuple(acts),
        )

    async def _label_acts(self, texts: Sequence[str]) -> list[tuple[str, DialogAct]]:
        """Return `texts` with their acts. An exclusion ends at a conjunction, as in "I'm away Monday so Tuesday"."""
        labels, acts = await self._label_texts(texts), []
        for text in texts:
            parts = _CONJUNCTION_BOUNDARY.split(text, maxsplit=2) if labels[text][2] == "exclusion" else []
            labels |= await self._label_texts(parts)
            is_split = any(labels[part][2] == "exclusion" for part in parts)
            acts += [(part, labels[part][2]) for part in (parts if is_split else [text])]
        return acts

    async def _label_clauses(self, texts: Sequence[str]) -> list[_Clause]:
        """Return `texts` with their labels. An unpunctuated opening of small talk becomes a clause of its own."""
        splits = [_split_opening(text) for text in texts]
        labels = await self._label_texts([*texts, *(split[0] for split in splits if split)])
        parts: list[str] = []
        for text, split in zip(texts, splits, strict=True):
            is_split = (
                split and labels[text][0] not in SMALL_TALK_LABELS and labels[split[0]][1] >= _MIN_REMOVAL_PROBABILITY
            )
            parts += split if split and is_split and not is_question(split[0]) else [text]
        labels = await self._label_texts(parts)
        return [_Clause(part, *labels[part][:2]) for part in parts]

    async def _label_texts(self, texts: Sequence[str]) -> dict[str, tuple[IntentLabel, float, DialogAct]]:
        keys = {text: text.strip()[-_MAX_CLAUSE_CHARACTERS:] for text in texts}
        labels = {key: self._labels[key] for key in keys.values() if key in self._labels}
        if missing := [key for key in dict.fromkeys(keys.values()) if key not in labels]:
            vectors = await self._embedder.embed([normalize_clause(key) for key in missing], urgent=True)
            for key, vector in zip(missing, vectors, strict=True):
                act = predict_act(load_weights("dialog_acts"), key, vector)
                labels[key] = self._labels[key] = *predict_label(load_weights("intents"), key, vector), act
        return {text: labels[key] for text, key in keys.items()}


def normalize_clause(text: str) -> str:
    """Return the embedder's input for `text`, which is the same whether it was typed or transcribed."""
    return " ".join(_PUNCTUATION.sub(" ", fold_case(text).replace("’", "'")).split())


def hash_ngrams(text: str, bucket_count: int = NGRAM_BUCKETS) -> list[int]:
    """Return the distinct buckets of the word n-grams and character n-grams of `text`."""
    normalized = re.sub(r"\d", "0", normalize_utterance(text))
    words = ["^", *normalized.split(), "$"]
    ngrams = [*words, *map(" ".join, pairwise(words)), f"length {min(len(normalized.encode()) // 8, 8)}"]
    for word in words[1:-1]:
        padded, sizes = f"<{word}>", (4,) if word.isascii() else (1, 2, 3)
        ngrams += [f"#{padded[start : start + size]}" for size in sizes for start in range(len(padded) - size + 1)]
    ngrams += ["?"] if re.search("[?？]", text) else []
    return sorted({zlib.crc32(ngram.encode()) % bucket_count for ngram in ngrams})


def _compute_probabilities(weights: dict[str, Floats], text: str, vector: Floats) -> Floats:
    buckets = hash_ngrams(text)
    ngram_logits = weights["ngrams"][buckets].sum(axis=0) / np.sqrt(len(buckets))
    return compute_softmax(multiply_matrices(vector, weights["embedding"]) + ngram_logits + weights["bias"])


def predict_act(weights: dict[str, Floats], text: str, vector: Floats) -> DialogAct:
    """Return the dialog act of the clause `text`, whose embedding is `vector`."""
    probabilities = _compute_probabilities(weights, text, vector)
    act = DIALOG_ACTS[int(np.argmax(probabilities))]
    if act in ("answer", "question") and probabilities[DIALOG_ACTS.index("exclusion")] >= _MIN_EXCLUSION_PROBABILITY:
        return "exclusion"
    return "answer" if act == "cancel" and probabilities.max() < _MIN_CANCEL_PROBABILITY else act


def predict_label(weights: dict[str, Floats], text: str, vector: Floats) -> tuple[IntentLabel, float]:
    """Return the label of the clause `text`, whose embedding is `vector`, and the probability that it is small talk."""
    probabilities = _compute_probabilities(weights, text, vector)
    # Taking a bare request for a message costs nothing, but the reverse loses what the customer said.
    bare, with_reason = LABELS.index("handoff"), LABELS.index("handoff_reason")
    chosen, other = (with_reason, bare) if 2 * probabilities[with_reason] > probabilities[bare] else (bare, with_reason)
    probabilities[chosen], probabilities[other] = probabilities[chosen] + probabilities[other], 0
    probabilities[chosen] *= probabilities[chosen] >= _MIN_HANDOFF_PROBABILITY
    may_bypass = probabilities[~_IS_SEARCHED].sum() >= _MIN_BYPASS_PROBABILITY
    label = LABELS[int(np.argmax(probabilities if may_bypass else probabilities * _IS_SEARCHED))]
    return label, float(probabilities[_IS_SMALL_TALK].sum())


def _keep_doubtful_clause(clause: _Clause) -> _Clause:
    is_doubtful = clause.label in SMALL_TALK_LABELS and clause.small_talk_probability < _MIN_REMOVAL_PROBABILITY
    return _Clause(clause.text, "statement") if is_doubtful else clause


def split_clauses(text: str) -> list[str]:
    """Return the clauses of `text` that have a letter or a digit, each with the punctuation and space after it."""
    offsets = [0, *(boundary.end() for boundary in _CLAUSE_BOUNDARY.finditer(text)), len(text)]
    if len(offsets) > _MAX_CLAUSES:
        del offsets[_MAX_CLAUSES // 2 : -_MAX_CLAUSES // 2]
    return [text[start:end] for start, end in pairwise(offsets) if any(map(str.isalnum, text[start:end]))]


def _split_opening(text: str) -> list[str] | None:
    match = None if _CONTENT_OPENING.match(text) else _UNPUNCTUATED_OPENING.match(text)
    return [match[1], text[match.end() :]] if match else None


def _is_question_clause(clause: _Clause) -> bool:
    """A question mark alone does not count, because a customer may give a value in a doubtful tone."""
    return clause.label == "question" or (clause.label not in ("statement", "correction") and is_question(clause.text))
