"""Reranking and the answerability check: small networks over the outputs of pretrained models.

The first ranks a few statements against each other and against "no answer". The second verifies the best English ones
with a slower model that reads the question and the statement together. `training.desk.answers` fits both.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from crosstalk.desk.knowledge.answer_features import (
    NEGATION,
    EnglishFeatures,
    compute_english_features,
    compute_multilingual_features,
    get_statement_text,
)
from crosstalk.desk.knowledge.candidates import Candidate, get_model_language
from crosstalk.desk.knowledge.chunking import Passage
from crosstalk.desk.knowledge.excerpts import build_excerpt
from crosstalk.desk.knowledge.index import Hit
from crosstalk.desk.knowledge.query import Query
from crosstalk.nlu.network import Floats, compute_softmax, load_weights, multiply_matrices
from crosstalk.nlu.retrieval_models import VERIFIER_OUTPUT_SIZE, Reranker

# Verification takes longer than all other steps together, so it is skipped where it cannot change the outcome.
_MIN_VERIFIED_PROBABILITY, _MAX_VERIFIED_PROBABILITY = 0.04, 0.93
_MIN_VERIFIED_RATIOS = np.array([0, 0.2, 0.5])  # For the first three statements, relative to the most probable.
_COVERAGE_PRIOR_WEIGHT = 3.0
_EXCLUDED_LOGIT, _COMPARISON_WEIGHT = -10.0, 30.0
_TIE_LOGIT_GAP, _TIE_BREAK_WEIGHT = 2.5, 10.0
_MIN_COMPANION_RATIO = 0.06  # A statement this probable, relative to the best of its passage, is quoted with it.
_MIN_EXCEPTION_COMPANION_RATIO = 0.4  # Beside an exception that answers the query, the general rule would mislead.


class AnswerRanker:
    """Ranks and verifies statements with `reranker` and with `weights`, which are by default the shipped ones."""

    def __init__(self, reranker: Reranker, weights: dict[str, Floats] | None = None) -> None:
        self._reranker, self._weights = reranker, weights or load_weights("answers")

    async def rank_hits(self, query: Query, hits: Sequence[Hit]) -> list[Candidate]:
        """Return the replies that the most promising of `hits` give, best first."""
        if not hits:
            return []
        is_english = get_model_language(query, hits[0]) == "en"
        hits, logits = await (self._score_english if is_english else self._score_multilingual)(query, hits)
        return _build_candidates(query, hits, compute_probabilities(logits))

    async def _score_english(self, query: Query, hits: Sequence[Hit]) -> tuple[Sequence[Hit], Floats]:
        features = await compute_english_features(query, hits, self._reranker)
        logits = compute_english_logits(self._weights, features)
        if query.comparison:
            logits = await self._prefer_alternatives(query, features, logits)
        if (inputs := await compute_verification_features(query, features.hits, logits, self._reranker)) is not None:
            logits = np.vecdot(inputs, self._weights["verify"]) + self._weights["verify_bias"]
        if query.is_follow_up and not query.comparison:
            # "And on Sunday?" fits opening hours and deliveries alike, so the earlier question decides between them.
            context_gains = features.context_cosines - features.context_cosines[logits.argmax()]
            logits += _TIE_BREAK_WEIGHT * context_gains * (logits > logits.max() - _TIE_LOGIT_GAP)
        return features.hits, logits

    async def _prefer_alternatives(self, query: Query, features: EnglishFeatures, logits: Floats) -> Floats:
        """Return `logits` without the earlier answer, and with a gain for resembling `query.comparison`."""
        is_earlier = np.array([query.previous_reply.startswith(hit.statement) for hit in features.hits])
        is_earlier[features.context_cosines.argmax()] = True
        is_earlier &= np.array([hit.entry.passage.kind == "prose" for hit in features.hits])  # A pair may have both.
        [comparison] = await self._reranker.encode_english([query.comparison], "similarity", urgent=True)
        logits = np.where(is_earlier, np.float32(_EXCLUDED_LOGIT), logits)
        cosines = np.vecdot(features.statement_vectors, comparison.vector)
        gains: Floats = _COMPARISON_WEIGHT * (cosines - cosines[logits.argmax()])
        return logits + gains * (logits > logits.max() - _TIE_LOGIT_GAP)

    async def _score_multilingual(self, query: Query, hits: Sequence[Hit]) -> tuple[Sequence[Hit], Floats]:
        hits, features = await compute_multilingual_features(query, hits, self._reranker)
        logits = np.vecdot(features, self._weights["multilingual"]) + self._weights["multilingual_bias"]
        # This model has few training questions, so it gets a prior for matching the words.
        is_full_match = np.array([hit.has_all_words for hit in hits])
        logits += _COVERAGE_PRIOR_WEIGHT * (is_full_match & ~is_full_match[logits.argmax()])
        coverages = np.array([hit.coverage for hit in hits], np.float32)
        return hits, logits + _COVERAGE_PRIOR_WEIGHT * (coverages - coverages[logits.argmax()])


def compute_probabilities(logits: Floats) -> Floats:
    """Return the probability that each statement is the answer. The remainder is that of "no answer"."""
    return compute_softmax(np.append(logits, np.float32(0)))[:-1]


def project_vectors(weights: dict[str, Floats], vectors: Floats) -> Floats:
    """Return the unit vectors of the principal components of the sentence embeddings `vectors`."""
    components = multiply_matrices(vectors - weights["vector_mean"], weights["projection"])
    unit: Floats = components / np.linalg.norm(components, axis=-1, keepdims=True)
    return unit


def compute_english_logits(weights: dict[str, Floats], features: EnglishFeatures) -> Floats:
    """Return each statement's log-odds against "no answer".

    One term is a network over the scalar features. The other is a bilinear form of the two embeddings, which learns
    which topics answer which questions, such as instalments for "can I spread the cost?".
    """
    values = (features.values - weights["feature_mean"]) / weights["feature_scale"]
    hidden = np.tanh(multiply_matrices(values, weights["hidden"]) + weights["hidden_bias"])
    question = multiply_matrices(project_vectors(weights, features.question_vector), weights["bilinear"])
    affinities = np.vecdot(project_vectors(weights, features.statement_vectors), question)
    logits: Floats = np.vecdot(values, weights["linear"]) + np.vecdot(hidden, weights["output"]) + affinities
    return logits + weights["bias"]


async def compute_verification_features(
    query: Query, hits: Sequence[Hit], logits: Floats, reranker: Reranker
) -> Floats | None:
    """Return a row for each of `hits`, or None if their `logits` are decisive.

    A row has the logit, the log-probability, whether the hit was verified, and the verifier's output or zeros.
    """
    probabilities = compute_probabilities(logits)
    if not _MIN_VERIFIED_PROBABILITY < probabilities.max() < _MAX_VERIFIED_PROBABILITY:
        return None
    rows = np.argsort(-logits)[: len(_MIN_VERIFIED_RATIOS)]
    rows = rows[probabilities[rows] > _MIN_VERIFIED_RATIOS[: len(rows)] * probabilities.max()]
    texts = [get_statement_text(hits[row].entry, hits[row].statement_index) for row in rows]
    outputs = np.zeros((len(hits), 1 + VERIFIER_OUTPUT_SIZE), np.float32)
    outputs[rows, 0] = 1
    outputs[rows, 1:] = await asyncio.gather(*(reranker.verify_answer(query.text, text) for text in texts))
    return np.column_stack([logits, np.log(probabilities + 1e-6), outputs]).astype(np.float32)


def _build_candidates(query: Query, hits: Sequence[Hit], probabilities: Floats) -> list[Candidate]:
    """Return a candidate for each passage of `hits`, best first. Its probability is that of its quoted statements."""
    rows_by_passage: dict[Passage, list[int]] = defaultdict(list)
    for row in np.argsort(-probabilities):
        rows_by_passage[hits[row].entry.passage].append(row)
    candidates = []
    for rows in rows_by_passage.values():
        best = hits[rows[0]]
        min_ratio = _MIN_EXCEPTION_COMPANION_RATIO if NEGATION.search(best.statement) else _MIN_COMPANION_RATIO
        rows = [row for row in rows if probabilities[row] >= min_ratio * probabilities[rows[0]]]
        if best.has_all_words:  # "Express delivery" needs no sentence on other deliveries.
            rows = [row for row in rows if hits[row].has_all_words]
        text = build_excerpt(query, [hits[row] for row in rows])
        quoted_rows = [rows[0], *(row for row in rows[1:] if hits[row].statement.lstrip("-*• ").rstrip(".") in text)]
        candidates.append(Candidate(best, text, float(probabilities[quoted_rows].sum())))
    return sorted(candidates, key=lambda candidate: -candidate.probability)
