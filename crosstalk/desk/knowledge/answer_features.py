"""The features by which `answer_ranking` judges whether a statement answers a query."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from crosstalk.desk.knowledge.chunking import split_pair
from crosstalk.desk.knowledge.document_index import Entry
from crosstalk.desk.knowledge.entities import mask_entity
from crosstalk.desk.knowledge.index import Hit
from crosstalk.desk.knowledge.query import Query, extract_topic_words
from crosstalk.desk.knowledge.tokenizer import normalize_text
from crosstalk.desk.products.fields import parse_fields
from crosstalk.nlu.embedding_cache import EmbeddingCache
from crosstalk.nlu.network import Floats, multiply_matrices
from crosstalk.nlu.retrieval_models import Encoding, Reranker

_MAX_ENGLISH_CANDIDATES, _MAX_MULTILINGUAL_CANDIDATES = 8, 10
# The weight of each of the four cosines and of the retrieval score, in the selection of the English candidates.
_COSINE_WEIGHTS, _RETRIEVAL_WEIGHT = np.array([0.5, 0.5, 0.15, 0.3]), 0.15
_MAX_RECORD_CHARACTERS = 160

BACK_REFERENCE = re.compile(
    r"(?:He|She|They|It|This|These|Such|His|Her|Its|Their|However|But|Otherwise|After that)\b|[こそ][のれ]|同|また"
)
"""The start of a sentence that cannot be understood without the one before it."""

NEGATION = re.compile(r"\b(?:not|no|never|cannot|without|except|closed)\b|n['’]t|ません")
# Each pair is a question's request for a type of value, and the form of such a value.
_ANSWER_TYPES = [
    (re.compile(question), re.compile(answer))
    for question, answer in (
        (
            r"how much(?! \w+ (?:do|does|did|was|were)\b)|いくら",
            r"[$€£¥%]|\d ?(?:円|ドル|[a-z]{3})|free|charge|cost|無料",
        ),
        (r"how (?:long|soon|often)|何日", r"\b(?:minute|hour|day|week|month|year)s?\b|\d ?(?:営業日|日|週|時間|分|年)"),
        (r"what time|何時", r"\d ?[ap]\.?m\b|\d[:.]\d\d|\d時|noon|midnight"),
    )
]


@dataclass(frozen=True, slots=True)
class EnglishFeatures:
    """The inputs of the English ranker. `values` and `statement_vectors` have a row for each of `hits`."""

    hits: Sequence[Hit]
    values: Floats
    question_vector: Floats
    statement_vectors: Floats

    @property
    def context_cosines(self) -> Floats:
        """Each statement's cosine with the query's context, less the mean."""
        return self.values[:, 3]


def get_statement_text(entry: Entry, index: int) -> str:
    """Return statement `index` of `entry` for a model, after the sentence to which it refers, if any."""
    if entry.passage.kind == "record":
        return entry.get_statement(index).replace("\n", ", ")[:_MAX_RECORD_CHARACTERS]
    statement = entry.passage.text[slice(*entry.spans[index])].strip()
    if index and entry.passage.kind == "prose" and BACK_REFERENCE.match(statement):
        return f"{entry.get_statement(index - 1)} {statement}"
    return entry.get_statement(index)


def get_subject_text(entry: Entry) -> str:
    """Return what `entry` is about: its question if it has one, or else its heading."""
    if entry.passage.kind == "pair":
        return mask_entity(split_pair(entry.passage)[0], entry.entity)
    return entry.private_question or entry.passage.heading or "Information"


async def preload_encodings(entries: Iterable[Entry], reranker: Reranker, cache: EmbeddingCache) -> None:
    """Have `reranker` load, through `cache`, the encodings that `compute_english_features` needs for `entries`."""
    texts = [_list_texts(entry, index) for entry in entries for index in range(len(entry.spans))]
    await reranker.preload_english([text for group in texts for text in group], "similarity", cache)
    await reranker.preload_english([group[0] for group in texts], "passage", cache)


async def compute_english_features(query: Query, hits: Sequence[Hit], reranker: Reranker) -> EnglishFeatures:
    """Return the features of the most promising of `hits`."""
    texts = [_list_texts(hit.entry, hit.statement_index) for hit in hits]
    (question, context), [search_question], encodings = await asyncio.gather(
        reranker.encode_english([query.text, query.context or query.text], "similarity", urgent=True),
        reranker.encode_english([query.text], "query", urgent=True),
        reranker.encode_english([text for group in texts for text in group], "similarity", urgent=True),
    )
    vectors = np.stack([encoding.vector for encoding in encodings]).reshape(len(hits), len(texts[0]), -1)
    context_cosines = np.vecdot(vectors[:, 0], context.vector) * bool(query.context)
    cosines = np.column_stack([np.vecdot(vectors, question.vector), context_cosines - context_cosines.mean()])
    scores = np.vecdot(cosines, _COSINE_WEIGHTS) + _RETRIEVAL_WEIGHT * np.array([hit.score for hit in hits])
    rows = np.argsort(-scores)[:_MAX_ENGLISH_CANDIDATES]
    passages = await reranker.encode_english([texts[row][0] for row in rows], "passage", urgent=True)
    values = [
        [
            *cosines[row],
            np.vecdot(search_question.vector, passage.vector),
            *_align_tokens(search_question, passage),
            *_align_tokens(question, encodings[row * len(texts[0])]),
            *_describe_hit(query, hits[row], texts[row][0]),
            hits[row].entry.passage.kind == "record",
            hits[row].has_all_words,
        ]
        for row, passage in zip(rows, passages, strict=True)
    ]
    statement_vectors = vectors[rows, :2].mean(axis=1)
    return EnglishFeatures(
        [hits[row] for row in rows], np.array(values, np.float32), question.vector, statement_vectors
    )


async def compute_multilingual_features(
    query: Query, hits: Sequence[Hit], reranker: Reranker
) -> tuple[Sequence[Hit], Floats]:
    """Return the leading `hits`, and a row of features for each."""
    hits = hits[:_MAX_MULTILINGUAL_CANDIDATES]
    texts = [get_statement_text(hit.entry, hit.statement_index) for hit in hits]
    relevances = await reranker.score_relevance(query.text, texts, "multilingual")
    rows = [_describe_hit(query, hit, text) for hit, text in zip(hits, texts, strict=True)]
    return hits, np.column_stack([relevances, rows]).astype(np.float32)


def _align_tokens(question: Encoding, statement: Encoding) -> list[float]:
    """Summarize each question token's best cosine in `statement`. A near miss leaves one word without a match."""
    similarities = multiply_matrices(question.tokens.astype(np.float32), statement.tokens.T.astype(np.float32))
    cosines = np.sort(similarities.max(axis=1))
    return list(map(float, (cosines.mean(), cosines[0], cosines[-1], cosines[: max(1, len(cosines) // 3)].mean())))


def _list_texts(entry: Entry, index: int) -> tuple[str, str, str]:
    """Return a statement with its heading, the statement alone, and its subject.

    A heading can supply a statement's topic, or distract from it. Labels and amounts distract from a record's topic.
    """
    statement = entry.passage.text[slice(*entry.spans[index])].rpartition("\nA: ")[2].strip()
    if entry.passage.kind == "pair":
        statement = mask_entity(statement, entry.entity)
    elif entry.passage.kind == "record":
        names = [value for value in parse_fields(statement).values() if not re.search(r"\d", value)]
        statement = (", ".join(names) or statement)[:_MAX_RECORD_CHARACTERS]
    return get_statement_text(entry, index), statement, get_subject_text(entry)


def _describe_hit(query: Query, hit: Hit, text: str) -> list[float]:
    question, statement = normalize_text(query.text), normalize_text(text)
    type_matches = [bool(value.search(statement)) for request, value in _ANSWER_TYPES if request.search(question)]
    passage, last_sentence = hit.entry.passage, query.previous_reply[-40:]
    is_same_passage = query.is_follow_up and bool(last_sentence) and last_sentence in passage.text
    names_entity = query.entities and hit.entry.entity and passage.kind == "pair"
    return [
        hit.cosine,
        bool(NEGATION.search(statement)) and not NEGATION.search(question),
        hit.lexical_score,
        hit.coverage,
        hit.passage_coverage,
        hit.unknown_fraction,
        np.log1p(min(len(extract_topic_words(query.text)), 6)),
        1 - query.entities.get(hit.entry.entity, 0) if names_entity else 0,
        passage.kind in ("pair", "answer"),
        passage.kind == "prose" and hit.statement_index == 0,
        any(type_matches),
        not all(type_matches),
        query.is_follow_up,
        is_same_passage,
        is_same_passage and last_sentence in text,
    ]
