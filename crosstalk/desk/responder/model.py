"""The keyless `Model`. A small LLM invents facts, so this model only quotes, fills templates or declines."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from crosstalk.desk.responder.open_domain import stream_open_domain_reply
from crosstalk.desk.responder.small_talk import build_small_talk_reply
from crosstalk.desk.responder.tool_calls import format_tool_result, plan_tool_call
from crosstalk.desk.retrieval import ExtractedAnswer, Retriever
from crosstalk.dialog.history import INTERRUPTION_MARK, split_unanswered
from crosstalk.dialog.model import Grounds, Message, Model, Request, ToolCall
from crosstalk.i18n import get_message
from crosstalk.nlu.intents import Intent
from crosstalk.nlu.questions import is_question
from crosstalk.text.sentences import SENTENCE_TERMINATORS, ends_with_question_mark

_RETRACTIONS = frozenset({"no", "never_mind", "wrong", "correction"})  # With these, a caller replaces what they said.


class ExtractiveModel:
    """Replies with excerpts from `knowledge`. Only an ungrounded persona uses the generative `open_domain_model`."""

    generative = False

    def __init__(self, knowledge: Retriever, open_domain_model: Model) -> None:
        self._knowledge = knowledge
        self._open_domain_model = open_domain_model

    async def reply(self, request: Request) -> AsyncGenerator[str | ToolCall | Grounds]:
        """Yield a tool call, or the reply's text. `Grounds` precedes a text that results from a document search."""
        if request.dictated:  # set when this model is the fallback for a hosted LLM
            yield request.dictated
        elif request.history[-1].role == "assistant":
            for output in await self._report_tool_results(request):
                yield output
        elif tool_output := plan_tool_call(request):
            yield tool_output
        elif request.grounded:
            for output in await self._answer_message(request):
                yield output
        else:
            async with aclosing(stream_open_domain_reply(self._open_domain_model, request)) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def _report_tool_results(self, request: Request) -> Sequence[str | Grounds]:
        """A document's answer takes precedence over a tool result that is marked `unsure`."""
        tool_uses = request.history[-1].tools
        if any(isinstance(use.result, dict) and use.result.get("unsure") for use in tool_uses):
            _, history = split_unanswered(request.history[:-1])
            answer = await self._knowledge.extract_answer(request.intent.content, history)
            if answer and not answer.clarification:
                return _quote_answer(answer)
        return [" ".join(format_tool_result(use.result, request.language) for use in tool_uses)]

    async def _answer_message(self, request: Request) -> Sequence[str | Grounds]:
        user_text, history = split_unanswered(request.history)
        intent, labels = request.intent, request.intent.small_talk
        last_reply = history[-1].content if history else ""
        # A reply of which nothing was played may be absent, and then `user_text` already has both parts of the turn.
        was_interrupted = bool(history) and (last_reply.endswith(INTERRUPTION_MARK) or not last_reply)
        is_continuation = request.follows_false_start and was_interrupted and request.history[-2].role == "assistant"
        # In "when do you open ... thank you", the last words stopped a reply whose question is still unanswered.
        resumes_turn = is_continuation and labels and labels <= {"thanks", "okay", "yes", "filler"}
        if resumes_turn or (was_interrupted and labels & {"repeat", "puzzled", "there"}):
            return await self._regenerate_last_reply(history, request)
        if labels & {"yes", "no"} and (outputs := await self._resolve_clarification(history, request)):
            return outputs
        if labels:
            return [build_small_talk_reply(labels, user_text, history, request)]
        if is_continuation and request.previous_intent.content and not intent.labels & _RETRACTIONS:
            _, history = split_unanswered(history[:-1])
            intent = _join_intents(request.previous_intent, intent)
        return await self._search_answer(intent, history, request.language)

    async def _regenerate_last_reply(self, messages: Sequence[Message], request: Request) -> Sequence[str | Grounds]:
        """`messages` holds only the part of its last reply that was played, so the whole reply is built again."""
        if tool_uses := messages[-1].tools:
            return [format_tool_result(tool_uses[-1].result, request.language)]
        user_text, history = split_unanswered(messages[:-1])
        if labels := request.previous_intent.small_talk:
            return [build_small_talk_reply(labels if user_text else {"hello"}, user_text, history, request)]
        return await self._search_answer(request.previous_intent, history, request.language)

    async def _resolve_clarification(self, messages: Sequence[Message], request: Request) -> Sequence[str | Grounds]:
        """Return the reply to a yes or a no if `messages` end with "Do you mean ...?", and otherwise nothing."""
        if not (messages and request.previous_intent.content and ends_with_question_mark(messages[-1].content)):
            return []
        answer = await self._knowledge.extract_answer(
            request.previous_intent.content, split_unanswered(messages[:-1])[1]
        )
        if not (answer and answer.clarification and messages[-1].content.endswith(answer.clarification)):
            return []
        if "no" in request.intent.labels:
            return [Grounds([]), get_message("dialog.unknown", request.language)]
        return [Grounds([answer.source]), answer.text]  # The question was sent for review when it was first asked.

    async def _search_answer(
        self, intent: Intent, history: Sequence[Message], language: str
    ) -> Sequence[str | Grounds]:
        answer = await self._knowledge.extract_answer(intent.content, history)
        if "order_change" in intent.labels and not (answer and not answer.is_doubtful):
            # "I need to add an item" does not say that it is about an order, but its intent does.
            policy = await self._knowledge.extract_answer(get_message("responder.order_change_question", language), ())
            answer = policy if policy and not policy.clarification else answer
        if answer and not answer.clarification:
            return _quote_answer(answer)
        if intent.is_complaint and not intent.is_question:
            return [Grounds([]), get_message("handoff.sorry_to_hear", language)]
        apology_key = "dialog.unknown" if intent.is_question else "dialog.not_understood"
        return [Grounds([]), answer.clarification if answer else get_message(apology_key, language)]


def _quote_answer(answer: ExtractedAnswer) -> Sequence[str | Grounds]:
    return [Grounds([answer.source, *answer.other_sources], answer.is_doubtful), answer.text]


def _join_intents(first: Intent, second: Intent) -> Intent:
    """Return the intent of a turn that a false start split in two, as in "do you have the sofa" and "in green"."""
    text = first.content
    if not is_question(second.content.rstrip("?？")):  # STT ends each part as if it were a sentence.
        text = text.rstrip(SENTENCE_TERMINATORS)
    return Intent(first.labels | second.labels, f"{text} {second.content}", first.is_question or second.is_question)
