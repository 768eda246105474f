"""Answers from long documents, where a question that shares most of its words with a passage is about that passage.

The trained ranker would have to embed each statement while the customer waits, and in long prose some sentence is
always on a similar topic. Here word overlap and a cross-encoder select the passage, and a reader selects the sentence.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crosstalk.desk.knowledge.candidates import Candidate, get_model_language
from crosstalk.desk.knowledge.excerpts import build_excerpt
from crosstalk.desk.knowledge.formatting import is_speakable
from crosstalk.desk.knowledge.index import Hit
from crosstalk.desk.knowledge.query import Query
from crosstalk.nlu.retrieval_models import Reranker

_MAX_STATEMENTS, _MAX_PASSAGES = 8, 4
_MAX_SCORE_GAP = 0.7  # A hit this far behind the best is not reranked.
_STATEMENT_WEIGHT, _PASSAGE_WEIGHT = 0.06, 0.15  # Of the cross-encoder's log-odds, beside `Hit.score`.
# A statement answers if it has most of the question's words, or if the cross-encoder makes up for those it lacks.
_SUFFICIENT_COVERAGE, _COVERAGE_WEIGHT, _MIN_EVIDENCE = 0.75, 10.0, 2.5
_SAME_QUESTION_COSINE = 0.55  # Among the few pairs about one entity, this similarity is enough.
_MIN_PROBABILITY = 0.65
_MIN_PARAPHRASE_PROBABILITY, _OFFERED_PROBABILITY = 0.95, 0.35
_MIN_SPAN_MARGIN = -8.0  # With lower log-odds, the reader's span is no better than the cross-encoder's sentence.


async def find_word_match(query: Query, hits: Sequence[Hit], reranker: Reranker) -> Candidate | None:
    """Return the reply from the best of `hits`, or None if it shares too little with `query` to be relied on."""
    hits = [hit for hit in hits if hit.score > hits[0].score - _MAX_SCORE_GAP]
    if not hits:
        return None
    language = get_model_language(query, hits[0])
    best, relevance = await _select_hit(query, hits, language, reranker)
    evidence = relevance + _COVERAGE_WEIGHT * best.passage_coverage - _MIN_EVIDENCE
    is_about_entity = best.entry.passage.kind == "pair" and best.entry.entity in query.entities
    if (
        evidence < 0
        and best.coverage < _SUFFICIENT_COVERAGE
        and not (is_about_entity and best.cosine >= _SAME_QUESTION_COSINE)
    ):
        return None
    passage, quoted_hits, answer_text = best.entry.passage, [best], ""
    is_evident = best.has_all_words and is_speakable(best.statement)
    if language == "en" and passage.kind == "prose" and not is_evident:
        span = await reranker.locate_answer(query.text, passage.text)
        if span.margin > _MIN_SPAN_MARGIN:
            index = next((i for i, (_, end) in enumerate(best.entry.spans) if span.start < end), best.statement_index)
            quoted_hits, answer_text = [replace(best, statement_index=index), best], passage.text[span.start : span.end]
    quoted_hits += [hit for hit in hits if hit.entry is best.entry and hit.coverage > best.coverage][:1]
    probability = max(_MIN_PROBABILITY, float(1 / (1 + np.exp(-evidence / 2))))
    return Candidate(best, build_excerpt(query, quoted_hits, answer_text), probability)


def recalibrate_candidate(query: Query, candidate: Candidate, first_hit: Hit) -> Candidate:
    """Return `candidate`, from the ranker that was trained on short documents, with its probability in a long one.

    Prose that shares few words with `query` is only offered. A pair about a named entity gains if retrieval agrees.
    """
    entry, probability = candidate.hit.entry, candidate.probability
    if entry.passage.kind == "prose" and probability < _MIN_PARAPHRASE_PROBABILITY:
        probability = min(probability, _OFFERED_PROBABILITY)
    elif entry is first_hit.entry and entry.entity in query.entities:
        probability = 2 * probability / (1 + probability)  # This doubles the odds.
    return replace(candidate, probability=probability)


async def _select_hit(query: Query, hits: Sequence[Hit], language: str, reranker: Reranker) -> tuple[Hit, float]:
    """Return the best of `hits` and its relevance. A sentence may depend on others, so passages are read too."""
    leaders = list({hit.entry.passage: hit for hit in reversed(hits)}.values())
    leaders = sorted(leaders, key=lambda hit: -hit.score)[:_MAX_PASSAGES]
    candidates = [*hits[:_MAX_STATEMENTS], *(hit for hit in leaders if hit not in hits[:_MAX_STATEMENTS])]
    reads_passages = language == "en" and hits[0].entry.passage.kind == "prose"
    passages = [hit.entry.passage for hit in leaders if reads_passages and hit.entry.passage.kind == "prose"]
    statement_logits, passage_logits = await asyncio.gather(
        reranker.score_relevance(query.text, [h.entry.get_statement(h.statement_index) for h in candidates], language),
        reranker.score_relevance(query.text, [f"{passage.title}: {passage.text}" for passage in passages], language),
    )
    logits_by_passage = dict(zip(passages, passage_logits, strict=True))
    results = []
    for hit, logit in zip(candidates, statement_logits, strict=True):
        passage_logit = logits_by_passage.get(hit.entry.passage, logit)
        score = hit.score + _STATEMENT_WEIGHT * logit + reads_passages * _PASSAGE_WEIGHT * passage_logit
        results.append((score, hit, (logit + passage_logit) / 2))
    return max(results, key=lambda result: result[0])[1:]
