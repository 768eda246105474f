"""Evaluation of the quoted replies to one business's questions, with the shipped weights."""

from dataclasses import dataclass

from crosstalk.desk.knowledge.search import DocumentSearch
from crosstalk.desk.products.search import TableSearch
from crosstalk.desk.retrieval import ExtractedAnswer
from crosstalk.nlu.classifier import IntentClassifier
from crosstalk.nlu.retrieval_models import Embedder, Reranker
from crosstalk.store.desk_models import Shop
from training.desk.answers import build_index
from training.desk.businesses import Business, Question


@dataclass(frozen=True, slots=True)
class Outcome:
    question: Question
    answer: ExtractedAnswer | None

    @property
    def is_right(self) -> bool:
        return bool(self.answer and not self.answer.clarification and self.question.is_answered_by(self.answer.text))

    @property
    def is_wrong(self) -> bool:
        return bool(self.answer and not self.answer.clarification) and not self.is_right

    @property
    def is_right_after_clarification(self) -> bool:
        return bool(self.answer and self.answer.clarification and self.question.is_answered_by(self.answer.text))


async def evaluate_business(business: Business, embedder: Embedder, reranker: Reranker) -> list[Outcome]:
    """Answer each question of `business`. One that the classifier routes away from the documents has no answer."""
    index, classifier = await build_index(business, embedder), IntentClassifier(embedder)
    search, outcomes = DocumentSearch(index, embedder, reranker, TableSearch(embedder)), []
    for question in business.questions:
        intent = await classifier.classify_message(question.text)
        is_searched = intent.content and not intent.is_handoff_request
        answer = await search.extract_answer(intent.content, question.history, Shop()) if is_searched else None
        outcomes.append(Outcome(question, answer))
    return outcomes
