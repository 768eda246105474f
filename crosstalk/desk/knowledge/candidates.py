"""A possible reply to a query, which either ranker produces."""

from dataclasses import dataclass

from crosstalk.desk.knowledge.index import Hit
from crosstalk.desk.knowledge.query import Query


@dataclass(frozen=True, slots=True)
class Candidate:
    """The best statement of one passage, with those of its other statements that may be needed."""

    hit: Hit
    text: str
    probability: float
    """The probability that `text` answers the query."""


def get_model_language(query: Query, hit: Hit) -> str:
    """Return "en" if the English models can compare `query` with `hit`, and otherwise "multilingual"."""
    return "en" if query.language == "en" and hit.is_same_language else "multilingual"
