"""Indexing of the owner's answers to unanswered questions, whose questions may be a customer's own words.

A question goes into `Entry.private_question`, which only ranking reads. It is in no `Passage`, and everything that a
customer or a hosted model receives is built from passages.
"""

from crosstalk.desk.knowledge.chunking import MAX_REPLY_BYTES, Passage, split_long_passage
from crosstalk.desk.knowledge.document_index import Entry, split_entries
from crosstalk.store.saved_answers import (
    ANSWER_PAIR,
    ANSWERS_DOCUMENT,
    QUESTION_LINE,
    find_requests,
    remove_introductions,
)
from crosstalk.text.sentences import find_sentence_spans


def build_entries(document_name: str, text: str) -> list[Entry]:
    """Split the `text` of any document into entries."""
    if document_name != ANSWERS_DOCUMENT:
        return split_entries(text)
    entries = split_entries(QUESTION_LINE.sub("", ANSWER_PAIR.sub("", text)).strip())
    for pair in ANSWER_PAIR.finditer(text):
        question = " ".join(pair["question"].split())
        # The request is also indexed alone, because an introduction around it dilutes its vector.
        variants = dict.fromkeys([remove_introductions(question), " ".join(find_requests(question)) or question])
        for passage in split_long_passage(Passage("answer", "", pair["answer"])):
            is_short = len(passage.text.encode()) <= MAX_REPLY_BYTES
            spans = [(0, len(passage.text))] if is_short else find_sentence_spans(passage.text)
            entries += [Entry(passage, "", spans, wording) for wording in variants]
    return entries


def normalize_question(question: str) -> str:
    """Return the case-folded letters and digits of `question`, as a key for comparing questions."""
    return "".join(filter(str.isalnum, question.casefold()))


def get_answer(text: str, question: str) -> str | None:
    """Return the answer that the document's `text` has for `question`."""
    key = normalize_question(question)
    pairs = ANSWER_PAIR.finditer(text)
    return next((pair["answer"] for pair in pairs if normalize_question(pair["question"]) == key), None)


def set_answer(text: str, question: str, answer: str) -> str:
    """Return the document's `text` with `answer` as its only answer to `question`."""
    key = normalize_question(question)
    others = ANSWER_PAIR.sub(lambda pair: "" if normalize_question(pair["question"]) == key else pair[0], text)
    return f"{others}\n\nQ: {question}\nA: {answer}"
