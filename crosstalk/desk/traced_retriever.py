"""A `Retriever` that adds its work to the trace of the current turn."""

from collections.abc import Sequence
from dataclasses import dataclass

from crosstalk.desk.retrieval import ExtractedAnswer, RetrievalResult, Retriever
from crosstalk.dialog.model import Message
from crosstalk.tracing import Step, record_step


@dataclass(frozen=True, slots=True)
class TracedRetriever:
    """Implements `Retriever` by delegating to `retriever`."""

    retriever: Retriever

    async def search_passages(self, question: str, history: Sequence[Message], *, rerank: bool) -> RetrievalResult:
        attributes = {"gen_ai.operation.name": "retrieval", "gen_ai.data_source.id": "documents"}
        with record_step(Step("retrieval documents", attributes, {"gen_ai.retrieval.query.text": question})) as step:
            result = await self.retriever.search_passages(question, history, rerank=rerank)
            step.attributes["crosstalk.retrieval.passage_count"] = len(result.relevant)
        return result

    async def extract_answer(self, question: str, history: Sequence[Message]) -> ExtractedAnswer | None:
        with record_step(Step("extract_answer")) as step:
            answer = await self.retriever.extract_answer(question, history)
            step.attributes["crosstalk.retrieval.has_answer"] = answer is not None
        return answer
