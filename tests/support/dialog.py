"""A scripted model, a fake retriever, and helpers that run a turn of a conversation."""

import json

from crosstalk.desk.retrieval import ExtractedAnswer, RetrievalResult
from crosstalk.dialog.interfaces import PlaybackResult, UserMessage
from crosstalk.dialog.model import ToolCall
from crosstalk.providers.registry import create_intent_classifier
from crosstalk.store.models import Source

CLASSIFIER = create_intent_classifier()
DELIVERY = Source(source="policies.md", title="Delivery", text="Delivery costs 5 dollars.")
RETURNS = Source(source="policies.md", title="Returns", text="Returns are free within 30 days.")


class FakeRetriever:
    """Treats a passage as relevant if the question contains its title."""

    async def search_passages(self, question, history, *, rerank):
        return RetrievalResult(
            [DELIVERY, RETURNS], [p for p in (DELIVERY, RETURNS) if p.title.lower() in question.lower()]
        )

    async def extract_answer(self, question, history):
        passages = (await self.search_passages(question, history, rerank=True)).relevant
        return ExtractedAnswer(passages[0].text, passages[0]) if passages else None


class ScriptedModel:
    """Answers each request with the next entry of `script`: text (one character per chunk), calls or an exception."""

    generative = True

    def __init__(self):
        self.script, self.requests = [], []

    async def reply(self, request):
        self.requests.append(request)
        entry = self.script.pop(0) if self.script else "Very well."
        if isinstance(entry, Exception):
            raise entry
        for chunk in entry if isinstance(entry, str | list) else [entry]:
            yield chunk


def build_tool_call(name, /, **arguments):
    return ToolCall("call-1", name, json.dumps(arguments))


async def read_text(response):
    return "".join([chunk async for chunk in response.stream_text()])


async def run_turn(conversation, text, played_text=None):
    """Run one turn, and return its result. With `played_text`, it is spoken and interrupted after that text."""
    response = conversation.create_response(UserMessage(text, "chat" if played_text is None else "voice"))
    response.commit()
    await read_text(response)
    return await response.finish_turn(
        None if played_text is None else PlaybackResult(played_text, (), interrupted=True)
    )


async def get_reply_text(conversation, text):
    return (await run_turn(conversation, text)).turn.text
