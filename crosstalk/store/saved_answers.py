"""The stored form of the owner's answers to unanswered questions, whose questions may be a customer's own words."""

import re
from itertools import accumulate
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crosstalk.store.models import Turn

ANSWERS_DOCUMENT = "Your answers.txt"
"""The document that holds the owner's answers to unanswered questions."""

_QUESTION_LABEL = r"^(?:Q\d*|Question|質問|問) ?[:：.．] ?"
QUESTION_LINE = re.compile(rf"{_QUESTION_LABEL}.*", re.I | re.M)
ANSWER_PAIR = re.compile(
    rf"{_QUESTION_LABEL}(?P<question>\S.*(?:\n(?!{_QUESTION_LABEL}).+)*?)\n+"
    rf"(?:A\d*|Answer|回答|答え?) ?[:：.．]\s?(?P<answer>\S.*(?:\n(?!{_QUESTION_LABEL}).+)*)",
    re.I | re.M,
)
IDENTIFIER = re.compile(r"\S+@\S+|[+(]?\d[\d ().-]{3,}\d|\b(?:(?:\d+\w?|[A-Z][\w'’.-]+),? )+[A-Z][\w'’-]+")
"""An email address, a long number, or a run of capitalized words such as a full name or a street."""

_REQUEST = re.compile(
    r"\b(?:wh(?:at|o|ich|en|ere|y)|how|i(?: need| want|(?:['’]d| would) like|(?:['’]m| am) looking)"
    r"|(?:do|does|did|can|could|is|are|will|would|may|should|have|has) "
    r"(?:you|your|i|we|it|there|they|the|this|that|these|a|an))\b(?:(?! my name| i am | i['’]m ).)*",
    re.I,
)
_QUESTION = re.compile(r"^.+(?:[?？]|か。?)$")
_CLAUSE_BOUNDARY = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|[,;]\s|、")
_MAX_INTRODUCTION_WORDS = 4  # Besides the identifier, as in "my phone number is".
_UNSPACED_SCRIPT = re.compile("[\u3040-\u9fff]")
_CITED_QUESTION = re.compile(r"\AQ: .*\nA: ")
_REPEATED_QUESTION = re.compile(
    r'If you mean "(?:.*": ?|.*)|「(?:.*」というご質問でしたら、|[^」]*(?:」[とい].{0,9})?$)'
)


def find_requests(question: str) -> list[str]:
    """Return the clauses of `question` that ask for something, without the introduction around them."""
    clauses = _CLAUSE_BOUNDARY.split(question)
    return [match[0].strip() for clause in clauses if (match := _REQUEST.search(clause) or _QUESTION.search(clause))]


def remove_introductions(question: str) -> str:
    """Return `question` without the clauses that only give an identifier, which would match "What is your address?"."""

    def is_introduction(clause: str) -> bool:
        rest, identifier_count = IDENTIFIER.subn("", clause)
        word_count = len(re.findall(r"[\w'’]+", rest))
        is_short = not _UNSPACED_SCRIPT.search(clause) and word_count <= _MAX_INTRODUCTION_WORDS
        return identifier_count > 0 and is_short and not find_requests(clause)

    return " ".join(clause for clause in _CLAUSE_BOUNDARY.split(question) if not is_introduction(clause)) or question


def redact_cited_questions(turn: Turn) -> None:
    """Remove another customer's question from the `sources`, `text` and `words` of a format 1 `turn`, in place."""
    for source in turn.sources:
        if source.source != ANSWERS_DOCUMENT or not (cited := _CITED_QUESTION.match(source.text)):
            continue
        source.text = source.text[cited.end() :]
        if repeated := _REPEATED_QUESTION.match(turn.text):
            turn.text = turn.text[repeated.end() :]
            removed_length = _count_characters(repeated[0])
            starts = accumulate((_count_characters(word.text) for word in turn.words), initial=0)
            turn.words = [word for word, start in zip(turn.words, starts, strict=False) if start >= removed_length]


def _count_characters(text: str) -> int:
    return len("".join(text.split()))
