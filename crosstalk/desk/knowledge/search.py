"""The search for one message: splits it into questions, and answers each from the tables or from prose."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cachetools import LRUCache

from crosstalk.desk.knowledge import extractive_qa
from crosstalk.desk.knowledge.answer_features import get_statement_text
from crosstalk.desk.knowledge.answer_ranking import AnswerRanker
from crosstalk.desk.knowledge.candidates import Candidate
from crosstalk.desk.knowledge.index import Hit, SearchIndex
from crosstalk.desk.knowledge.long_documents import find_word_match, recalibrate_candidate
from crosstalk.desk.knowledge.query import (
    MAX_HISTORY_MESSAGES,
    Query,
    build_query,
    generalize_purchase,
    split_questions,
)
from crosstalk.desk.products.search import TableAnswer, TableSearch
from crosstalk.desk.retrieval import ExtractedAnswer, RetrievalResult
from crosstalk.dialog.model import Message
from crosstalk.errors import ProviderError
from crosstalk.nlu.retrieval_models import Embedder, Reranker, Vectors
from crosstalk.store.desk_models import Shop
from crosstalk.store.models import Source

log = logging.getLogger(__name__)

_MAX_PASSAGES = 10
_CACHE_SIZE = 64
_MIN_LEADING_PROBABILITY = 0.3  # A less probable candidate keeps the position that retrieval gave it.
# Rows resemble each other more than sentences do, so a row that the question does not name needs more confidence.
_CLARIFY_ROW_PROBABILITY, _ANSWER_ROW_PROBABILITY, _MAX_RIVAL_PROBABILITY = 0.5, 0.68, 0.1
# An LLM gets a passage that reaches the minimum cosine or coverage, and scores close to the best hit.
_MIN_COSINE, _MIN_COVERAGE, _MAX_SCORE_GAP = 0.35, 0.35, 0.6


@dataclass(frozen=True, slots=True)
class _Result:
    """What was found for one question."""

    query: Query
    hits: Sequence[Hit]
    table_answer: TableAnswer | None
    candidates: Sequence[Candidate] = ()
    answer: ExtractedAnswer | None = None

    def get_provisional_reply(self) -> str:
        """Return the probable answer, to which the next question of the same message may refer."""
        if answer := self.answer or (self.table_answer and self.table_answer.answer):
            return answer.text
        return get_statement_text(self.hits[0].entry, self.hits[0].statement_index)

    def list_relevant_hits(self) -> list[Hit]:
        similar_hits = [
            hit
            for hit in self.hits
            if (hit.cosine >= _MIN_COSINE or hit.passage_coverage >= _MIN_COVERAGE)
            and hit.score >= self.hits[0].score - _MAX_SCORE_GAP
        ]
        hits = [*(candidate.hit for candidate in self.candidates), *similar_hits]
        return [hit for hit in hits if not extractive_qa.is_misleading(hit)]


class DocumentSearch:
    """Searches one `index`. Results are cached, because speculative generation and the responder repeat a search."""

    def __init__(self, index: SearchIndex, embedder: Embedder, reranker: Reranker, tables: TableSearch) -> None:
        self.index = index
        self._embedder, self._reranker, self._tables = embedder, reranker, tables
        self._ranker = AnswerRanker(reranker)
        self._is_embedder_failing = False
        self._vectors: LRUCache[str, Vectors] = LRUCache(_CACHE_SIZE)
        self._results: LRUCache[tuple[str, ...], _Result] = LRUCache(_CACHE_SIZE)

    async def search_passages(
        self, message: str, history: Sequence[Message], shop: Shop, *, rerank: bool
    ) -> RetrievalResult:
        """Return the passages for the questions in `message`."""
        ranked, relevant = [], []
        for result in await self._search_message(message, history, shop, rerank=rerank):
            rows = result.table_answer.sources if result.table_answer else []
            leading_hits = [c.hit for c in result.candidates if c.probability >= _MIN_LEADING_PROBABILITY]
            ranked.append(_collect_sources(rows, [*leading_hits, *result.hits]))
            relevant.append(_collect_sources(rows, result.list_relevant_hits()))
        return RetrievalResult(_interleave_sources(ranked), _interleave_sources(relevant))

    async def extract_answer(self, message: str, history: Sequence[Message], shop: Shop) -> ExtractedAnswer | None:
        """Return the answer to the questions in `message`, or None if there is none to any of them."""
        results = await self._search_message(message, history, shop, rerank=True)
        return extractive_qa.join_answers([result.answer for result in results], results[0].query.language)

    async def embed_query(self, text: str) -> Vectors | None:
        """Return the embedding of `text`, or None if the embedder fails, which leaves the search lexical only."""
        if text in self._vectors:
            return self._vectors[text]
        try:
            vector: Vectors = (await self._embedder.embed([text or "?"], urgent=True))[0]
        except ProviderError as error:
            if not self._is_embedder_failing:
                log.warning("The embedder failed, so the search is lexical only: %s", error)
            self._is_embedder_failing = True
            return None
        self._is_embedder_failing = False
        self._vectors[text] = vector
        return vector

    async def _search_message(
        self, message: str, history: Sequence[Message], shop: Shop, *, rerank: bool
    ) -> list[_Result]:
        results = []
        for question in split_questions(message):
            key = (question, shop.currency, *(earlier.content for earlier in history[-MAX_HISTORY_MESSAGES:]))
            result = (rerank and self._results.get(key)) or await self._search_question(question, history, shop, rerank)
            if rerank:
                self._results[key] = result
            results.append(result)
            history = (*history, Message("user", question), Message("assistant", result.get_provisional_reply()))
        return results

    async def _search_question(self, question: str, history: Sequence[Message], shop: Shop, rerank: bool) -> _Result:
        index = self.index
        query, table_answer = await asyncio.gather(
            asyncio.to_thread(build_query, question, history, index.entity_matcher, index.spelling_corrector),
            self._tables.answer_question(question, history, index.catalog, shop),
        )
        query = generalize_purchase(query, index.product_terms)
        is_answered = table_answer is not None and table_answer.is_exact
        hits = await asyncio.to_thread(index.search, query, None if is_answered else await self.embed_query(query.text))
        if is_answered or not rerank:
            return _Result(query, hits, table_answer, (), table_answer.answer if table_answer else None)
        candidates = await self._rank_hits(query, hits)
        return _Result(
            query, hits, table_answer, candidates, await self._select_answer(query, candidates, table_answer, shop)
        )

    async def _rank_hits(self, query: Query, hits: Sequence[Hit]) -> list[Candidate]:
        index = self.index
        if index.is_small:
            return await self._ranker.rank_hits(query, index.select_shortlist(query, hits))
        if match := await find_word_match(query, index.select_prose_hits(hits), self._reranker):
            return [match]
        candidates = await self._ranker.rank_hits(query, index.select_shortlist(query, hits))
        return [recalibrate_candidate(query, candidate, hits[0]) for candidate in candidates]

    async def _select_answer(
        self, query: Query, candidates: Sequence[Candidate], table_answer: TableAnswer | None, shop: Shop
    ) -> ExtractedAnswer | None:
        """Return an answer from prose, or else the inexact `table_answer`, or else one about the best row."""
        catalog = self.index.catalog
        prose_candidates = [candidate for candidate in candidates if not catalog.get_row(candidate.hit.entry.passage)]
        answer = extractive_qa.extract_answer(query, prose_candidates)
        if answer and not answer.clarification:
            return answer
        rows = [(candidate, row) for candidate in candidates if (row := catalog.get_row(candidate.hit.entry.passage))]
        prose_probability = sum(candidate.probability for candidate in prose_candidates)
        if answer and rows and prose_probability > sum(candidate.probability for candidate, _ in rows):
            return answer
        if table_answer or not rows or query.is_follow_up:  # A follow-up has the name of a row only as its topic.
            return table_answer.answer if table_answer else answer
        probability, row = rows[0][0].probability, rows[0][1]
        row_answer = probability >= _CLARIFY_ROW_PROBABILITY and await self._tables.describe_row(
            query.text, row, catalog, shop
        )
        if row_answer and probability >= _ANSWER_ROW_PROBABILITY and prose_probability < _MAX_RIVAL_PROBABILITY:
            return replace(row_answer, clarification="")
        return row_answer or answer


def _collect_sources(leading_sources: Sequence[Source], hits: Sequence[Hit]) -> list[Source]:
    passages = {(hit.document, hit.entry.passage): hit for hit in hits}
    return [*leading_sources, *(hit.source for hit in list(passages.values())[:_MAX_PASSAGES])]


def _interleave_sources(rankings: Sequence[Sequence[Source]]) -> list[Source]:
    """Return the distinct sources of `rankings`: the first of each, then the second of each, and so on."""
    sources: list[Source] = []
    for rank in range(_MAX_PASSAGES):
        for ranking in rankings:
            sources += [source for source in ranking[rank : rank + 1] if source not in sources]
    return sources[:_MAX_PASSAGES]
