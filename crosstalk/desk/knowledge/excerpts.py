"""Excerpt selection: the verbatim part of a passage that answers a query and fits in a spoken reply."""

import re
from collections.abc import Sequence
from itertools import takewhile

from crosstalk.desk.knowledge.answer_features import BACK_REFERENCE, NEGATION
from crosstalk.desk.knowledge.chunking import BULLET, split_pair
from crosstalk.desk.knowledge.entities import mask_entity
from crosstalk.desk.knowledge.formatting import format_rows, format_similar_question, is_speakable, truncate_reply
from crosstalk.desk.knowledge.index import Hit
from crosstalk.desk.knowledge.query import Query, extract_topic_words
from crosstalk.desk.knowledge.tokenizer import extract_index_terms, join_tokens, select_language
from crosstalk.text.scripts import detect_script_language

_SAME_QUESTION_COVERAGE = 0.75  # A value of `Hit.coverage`.

_YES_OR_NO = re.compile(r"(?:yes|no|sure|of course|certainly)\b|はい|いいえ", re.I)
_CLAUSE_END = re.compile(r"(?<=[,;:)] )|(?<=[、；）])|(?= [(–—])")
_FOOTNOTE = re.compile(r"\[(?:\d{1,3}|[a-z ]{1,25})\]")
# A Japanese sentence without this particle has its heading as its topic.
_TOPIC_PARTICLE = re.compile(r"[^でにと]は")


def build_excerpt(query: Query, ranked_hits: Sequence[Hit], answer_text: str = "") -> str:
    """Return the reply text for `query`.

    `ranked_hits` holds the statements of one passage to quote, best first. An overlong one keeps `answer_text`.
    """
    entry = ranked_hits[0].entry
    passage, heading = entry.passage, entry.passage.heading
    if passage.kind in ("record", "list"):
        return format_rows(heading, _select_lines(query, ranked_hits[0]), query.language)
    statements = [passage.text[a:b].strip() for a, b in entry.spans]
    if passage.kind == "pair":
        return _build_pair_excerpt(query, ranked_hits[0], statements)
    if passage.kind == "answer":
        return _join_speakable(query, statements[ranked_hits[0].statement_index :])
    selected: list[int] = []
    for index in dict.fromkeys(_rank_sentences(query, ranked_hits, statements)):
        extended = sorted([*selected, index])
        if not selected or (
            statements[index] not in query.previous_reply
            and is_speakable(_join_statements(query, [statements[i] for i in extended]))
        ):
            selected = extended
    text = _trim_to_clauses(query, _join_statements(query, [statements[i] for i in selected]), answer_text)
    omits_topic = heading not in text and not _compute_coverage(query.text, heading)
    if detect_script_language(text) == "ja" and omits_topic and not _TOPIC_PARTICLE.search(text):
        return with_topic if is_speakable(with_topic := f"{heading}については、{text.removeprefix('は')}") else text
    return text


def is_bare_answer(question: str, answer: str) -> bool:
    """Return whether `answer` is a yes or a no that does not restate the topic of `question`."""
    return bool(_YES_OR_NO.match(answer)) and _compute_coverage(question, answer) < 0.5


def _join_speakable(query: Query, statements: Sequence[str]) -> str:
    """Join as many of the leading `statements` as fit in a spoken reply."""
    prefixes = (_join_statements(query, statements[:end]) for end in range(1, len(statements) + 1))
    return [_trim_to_clauses(query, _join_statements(query, statements[:1])), *takewhile(is_speakable, prefixes)][-1]


def _build_pair_excerpt(query: Query, hit: Hit, statements: Sequence[str]) -> str:
    """Return the answer of a question-answer pair.

    It is prefixed with the pair's question or entity where a bare "yes" to a merely similar question, or an answer
    about another branch, would mislead.
    """
    text = _join_speakable(query, [statements[0].partition("\nA: ")[2], *statements[1:]][hit.statement_index :])
    question, entity = split_pair(hit.entry.passage)[0], hit.entry.entity
    if hit.coverage < _SAME_QUESTION_COVERAGE and is_bare_answer(mask_entity(question, entity), text):
        text = format_similar_question(question, text, query.language)
    is_entity_uncertain = (
        entity and query.entities.get(entity, 0) < 0.5 and join_tokens(entity) not in join_tokens(text)
    )
    return f"{entity}: {text}" if is_entity_uncertain else text


def _select_lines(query: Query, hit: Hit) -> list[str]:
    """Return the lines of a list that best match the query's words, apart from those of its heading.

    For a list of fees, that is the fee of the region in the query, or every fee if the query names no region.
    """
    passage = hit.entry.passage
    terms = set(extract_index_terms(query.text)) - set(extract_index_terms(passage.heading))
    lines = passage.text.split("\n")
    scores = [len(terms.intersection(extract_index_terms(line))) for line in lines]
    if not any(scores) and not is_speakable(passage.text):  # Only the start would fit, so the best line is chosen.
        return passage.text[hit.entry.spans[hit.statement_index][0] :].split("\n")
    return [
        line for line, score in zip(lines, scores, strict=True) if score == max(scores) or line.endswith((":", "："))
    ]


def _rank_sentences(query: Query, ranked_hits: Sequence[Hit], statements: Sequence[str]) -> list[int]:
    """Return the indexes of the sentences to quote, in order of priority."""
    best_index, *other_indexes = (hit.statement_index for hit in ranked_hits)
    indexes = [best_index]
    if best_index and BACK_REFERENCE.match(statements[best_index]):
        indexes.append(best_index - 1)
    indexes += other_indexes
    # A detail of a broad topic is quoted with its rule, which precedes it, unless the query asks for an exception.
    if len(extract_topic_words(query.text)) < 2 and not NEGATION.search(query.text):
        coverages = [_compute_coverage(query.text, statement) for statement in statements]
        indexes += [
            next((i for i, coverage in enumerate(coverages) if 0 < coverage >= coverages[best_index]), best_index)
        ]
    for following in statements[best_index + 1 : best_index + 2]:
        context = f"{ranked_hits[0].entry.passage.title} {statements[best_index]}"
        adds_coverage = _compute_coverage(query.text, f"{context} {following}") > _compute_coverage(query.text, context)
        if adds_coverage or BACK_REFERENCE.match(following):
            indexes.append(best_index + 1)
    return indexes


def _compute_coverage(question: str, text: str) -> float:
    """Return the fraction of the index terms of the topic of `question` that `text` has."""
    terms = set(extract_index_terms(" ".join(extract_topic_words(question))))
    return len(terms.intersection(extract_index_terms(text))) / (len(terms) or 1)


def _join_statements(query: Query, statements: Sequence[str]) -> str:
    """Join `statements` without bullets, footnote markers or the other half of a bilingual line."""
    lines = [BULLET.sub("", line) for part in statements for line in _FOOTNOTE.sub("", part).split("\n")]
    text = " ".join(select_language(line, query.language) for line in lines)
    return text.replace("。 ", "。")


def _trim_to_clauses(query: Query, text: str, answer_text: str = "") -> str:
    """Trim an overlong `text` to the run of clauses that has `answer_text` and covers the most of `query`."""
    if is_speakable(text):
        return text
    clauses = _CLAUSE_END.split(text)

    def build_run(start: int) -> str:
        ends = range(start + 1, len(clauses) + 1)
        texts = (
            "…" * (start > 0) + "".join(clauses[start:end]).strip(" ,;:、") + "…" * (end < len(clauses)) for end in ends
        )
        return [truncate_reply(next(texts)), *takewhile(is_speakable, texts)][-1]

    runs = map(build_run, range(len(clauses)))
    return max(runs, key=lambda run: (answer_text in run, _compute_coverage(query.text, run)))
