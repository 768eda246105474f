"""The `Retriever` protocol, through which the desk's policy and the keyless responder search the documents."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from crosstalk.dialog.model import Message
from crosstalk.store.models import Source


@dataclass(frozen=True, slots=True)
class RetrievalResult:
    """The passages found for one question."""

    ranked: Sequence[Source]
    """Up to ten passages in descending order of score, with no threshold."""
    relevant: Sequence[Source]
    """The passages that score high enough to be given to a model."""


@dataclass(frozen=True, slots=True)
class ExtractedAnswer:
    """An answer that is quoted from `source`."""

    text: str
    """The sentence or record that holds the fact, as speakable text."""
    source: Source
    other_sources: Sequence[Source] = ()
    """The sources of the answers to a message's other questions."""
    is_doubtful: bool = False
    """True if `text` may not answer the whole question, so that the owner should review it."""
    clarification: str = ""
    """If not empty, the question to ask in place of `text`, which is given only if the customer says yes to it."""


class Retriever(Protocol):
    """A search over documents. `history` holds the messages before `question`."""

    async def search_passages(self, question: str, history: Sequence[Message], *, rerank: bool) -> RetrievalResult:
        """Return the passages for `question`. `rerank` spends more time on their order, for a model that quotes."""

    async def extract_answer(self, question: str, history: Sequence[Message]) -> ExtractedAnswer | None:
        """Return the answer to `question`, or None if the documents hold none."""
