"""Sentence and clause segmentation for English and Japanese.

There are three segmenters because their inputs differ. A document is complete and edited, so a capital letter confirms
a boundary. An LLM's stream has no following word yet. A customer's message is too short to need an abbreviation list.
"""

import re

SENTENCE_TERMINATORS = ".?!。？！"

_TITLE_ABBREVIATIONS = ("Dr", "Mr", "Mrs", "Ms", "Prof", "St", "Mt", "vs", "approx")
_DOCUMENT_ABBREVIATIONS = (*_TITLE_ABBREVIATIONS, *"No Rev Gen Inc Ltd Co v c ca al e.g i.e".split())
_STREAM_ABBREVIATIONS = (*_TITLE_ABBREVIATIONS, "Jr", "Sr", "Ave")
_MAX_ABBREVIATION_LENGTH = 7

_DOCUMENT_BOUNDARY = re.compile(r"\n|[。！？](?![」』）)])|[.!?][\"”’')\]]*(?:\[[\w ]+\])* (?=[\"“‘(\[]?[A-Z0-9¥$€£])")
_DOCUMENT_ABBREVIATION = re.compile(rf"\b(?:[A-Z]|{'|'.join(map(re.escape, _DOCUMENT_ABBREVIATIONS))})\.$")
_MESSAGE_BOUNDARY = re.compile(r"(?<=[.!?])\s+(?=[A-Z])|(?<=[。！？])(?=.)")
_WORD_OR_CLAUSE = re.compile(r"[^\s、。！？]+[、。！？]*")

_NOT_AFTER_ABBREVIATION = r"(?<!\b[A-Z])(?<!\b[a-z]\.[a-z])" + "".join(
    rf"(?<!\b{abbreviation})" for abbreviation in _STREAM_ABBREVIATIONS
)
_CLOSING_MARKS = r"[\"'”’)\]*_」』）]*"
STREAM_SENTENCE_END = re.compile(
    rf"(?:{_NOT_AFTER_ABBREVIATION}(?<!^\d)(?<!\n\d)(?<!\bNo)\.+|[?!]+){_CLOSING_MARKS}(?=\s)"
    rf"|No\.(?=\s+\D)|[。？！][”’)\]」』）]*|\n"
)
"""A sentence's end in incomplete text. A final period does not match, because it may be a decimal point."""
STREAM_CLAUSE_END = re.compile(
    rf"{STREAM_SENTENCE_END.pattern}|(?<=[^\W\d]),|[,;:]{_CLOSING_MARKS}(?=\s)|[、；：]|\s[–—](?=\s)"
)
"""A clause's or a sentence's end in incomplete text."""


def find_sentence_spans(document: str) -> list[tuple[int, int]]:
    """Return the start and end index of each non-blank sentence in `document`. A line break also ends a sentence."""
    spans, start = [], 0
    for boundary in _DOCUMENT_BOUNDARY.finditer(document):
        window_start = max(start, boundary.start() - _MAX_ABBREVIATION_LENGTH)
        if boundary[0] == "\n" or not _DOCUMENT_ABBREVIATION.search(document, window_start, boundary.start() + 1):
            spans.append((start, boundary.end()))
            start = boundary.end()
    spans.append((start, len(document)))
    return [(start, end) for start, end in spans if document[start:end].strip()]


def split_sentences(message: str) -> list[str]:
    """Return the sentences of a customer's `message`. The result has at least one element."""
    return _MESSAGE_BOUNDARY.split(message)


def split_words(text: str) -> list[str]:
    """Split `text` at whitespace. Japanese has no spaces, so each of its clauses counts as one word."""
    return _WORD_OR_CLAUSE.findall(text)


def ends_with_terminator(text: str) -> bool:
    """Return whether the last character of `text` is one of `SENTENCE_TERMINATORS`."""
    return bool(text) and text[-1] in SENTENCE_TERMINATORS


def ends_with_question_mark(text: str) -> bool:
    """Return whether the last character of `text` is an ASCII or a full-width question mark."""
    return text.endswith(("?", "？"))
