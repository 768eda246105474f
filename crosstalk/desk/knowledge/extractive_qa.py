"""Extractive question answering: decides from the candidates' probabilities whether to answer, ask or decline."""

from collections.abc import Sequence
from dataclasses import replace

from crosstalk.desk.knowledge.answer_features import get_subject_text
from crosstalk.desk.knowledge.candidates import Candidate
from crosstalk.desk.knowledge.excerpts import build_excerpt, is_bare_answer
from crosstalk.desk.knowledge.formatting import is_speakable, truncate_reply
from crosstalk.desk.knowledge.index import Hit
from crosstalk.desk.knowledge.query import Query, has_topic
from crosstalk.desk.knowledge.tokenizer import select_language
from crosstalk.desk.retrieval import ExtractedAnswer
from crosstalk.i18n import get_message, join_sentences

# The probabilities from which the best candidate is offered with "Do you mean ...?", quoted, and not sent for review.
_CLARIFY_PROBABILITY, _ANSWER_PROBABILITY, _CERTAIN_PROBABILITY = 0.3, 0.6, 0.8
_SECOND_READING_PROBABILITY, _BOTH_READINGS_PROBABILITY = 0.25, 0.75
_SAME_QUESTION_COVERAGE, _PARAPHRASE_COVERAGE, _PARAPHRASE_COSINE = 0.75, 0.5, 0.65


def extract_answer(query: Query, candidates: Sequence[Candidate]) -> ExtractedAnswer | None:
    """Return an excerpt that may answer `query`, or None. `candidates` is ordered best first."""
    candidates = [candidate for candidate in candidates if not is_misleading(candidate.hit)]
    if not candidates or not has_topic(query.text):
        return None
    best = candidates[0]
    probability = best.probability
    if probability < _ANSWER_PROBABILITY and (answer := _join_readings(query, candidates)):
        return answer
    clarification = "" if probability >= _ANSWER_PROBABILITY else _format_clarification(query, best.hit)
    if probability < (_CLARIFY_PROBABILITY if clarification else _ANSWER_PROBABILITY):
        return None
    is_doubtful = probability < _CERTAIN_PROBABILITY
    return ExtractedAnswer(best.text, best.hit.source, is_doubtful=is_doubtful, clarification=clarification)


def join_answers(answers: Sequence[ExtractedAnswer | None], language: str) -> ExtractedAnswer | None:
    """Return one answer for the `answers` to the questions of a message. It says so if one of them is missing."""
    if not (found := [answer for answer in answers if answer and not answer.clarification]):
        return next(filter(None, answers), None)
    is_incomplete = len(found) < len(answers)
    texts = [
        *dict.fromkeys(answer.text for answer in found),
        get_message("knowledge.rest_unknown", language) * is_incomplete,
    ]
    return replace(
        found[0],
        text=join_sentences(texts, language),
        other_sources=[answer.source for answer in found[1:] if answer.source != found[0].source],
        is_doubtful=is_incomplete or any(answer.is_doubtful for answer in found),
    )


def is_misleading(hit: Hit) -> bool:
    """Return whether `hit` is a bare yes or no to a private question that does not clearly match the query."""
    question = hit.entry.private_question
    is_paraphrase = hit.cosine >= _PARAPHRASE_COSINE and hit.passage_coverage >= _PARAPHRASE_COVERAGE
    is_same = is_paraphrase or hit.passage_coverage >= _SAME_QUESTION_COVERAGE
    return bool(question) and not is_same and is_bare_answer(question, hit.entry.passage.text)


def _join_readings(query: Query, candidates: Sequence[Candidate]) -> ExtractedAnswer | None:
    """Quote the best two `candidates` if each answers one reading of `query`, as for "I changed my mind"."""
    first, second = candidates[0], candidates[:2][-1]
    text = join_sentences([build_excerpt(query, [candidate.hit]) for candidate in (first, second)], query.language)
    is_ambiguous = first is not second and second.probability >= _SECOND_READING_PROBABILITY
    if (
        not is_ambiguous
        or first.probability + second.probability < _BOTH_READINGS_PROBABILITY
        or not is_speakable(text)
    ):
        return None
    return ExtractedAnswer(text, first.hit.source, [second.hit.source], is_doubtful=True)


def _format_clarification(query: Query, hit: Hit) -> str:
    """Return a question that names the subject of `hit`, or "" if it has none that a customer may see."""
    passage = hit.entry.passage
    if hit.entry.private_question or not (passage.kind == "pair" or passage.heading):
        return ""
    subject = select_language(get_subject_text(hit.entry), query.language)
    key = "knowledge.clarify_question" if passage.kind == "pair" else "knowledge.clarify_heading"
    return get_message(key, query.language, subject=truncate_reply(subject).rstrip("?？"))
