"""The order of the steps that produce one response's text.

1. If tool calls await confirmation, the user's message may confirm or postpone them.
2. Otherwise an open form may take the message: as a value, a correction, or a cancellation.
3. Otherwise the policy may intercept the message.
4. Otherwise, and after a tool that step 1 or 2 ran, the policy prepares the request, the LLM and tool-call loop runs,
   and the policy reviews the answer. An open form then repeats its question.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from crosstalk.dialog.cards import Card
from crosstalk.dialog.control_tags import DONE_TAG
from crosstalk.dialog.dependencies import AgentDependencies
from crosstalk.dialog.forms.interpreter import FormInterpreter, FormStep
from crosstalk.dialog.generation import ReplyBuffer, ResponseGenerator, TextStream
from crosstalk.dialog.history import INTERRUPTION_MARK, get_last_reply, split_unanswered
from crosstalk.dialog.model import Message, QueueFullError, Request
from crosstalk.dialog.policy import Paraphrase, Segment, TurnPolicy
from crosstalk.dialog.tools.confirmation import Confirmation
from crosstalk.dialog.tools.invoker import ToolInvoker
from crosstalk.i18n import get_message
from crosstalk.nlu.intents import Intent
from crosstalk.tasks import log_error
from crosstalk.text.sentences import ends_with_question_mark

type _Segments = AsyncGenerator[Segment | TextStream]


class TurnOrchestrator:
    """Runs the steps of the response to `request`, and joins their segments into one text stream."""

    def __init__(
        self,
        dependencies: AgentDependencies,
        request: Request,
        policy: TurnPolicy,
        confirmation: Confirmation,
        tools: ToolInvoker,
    ) -> None:
        self._request, self._policy, self._confirmation, self._tools = request, policy, confirmation, tools
        self._classifier, self._buffer = dependencies.classifier, ReplyBuffer()
        parse_cards = request.persona is not None and request.persona.writes_cards
        self._generator = ResponseGenerator(dependencies.model, tools, self._buffer, parse_cards=parse_cards)
        self._segments: _Segments | None = None
        self._is_user_finished = self._has_form_step = False

    @property
    def text(self) -> str:
        """The concatenation of all that `stream_text` has yielded."""
        return self._buffer.text

    @property
    def card(self) -> Card | None:
        """The Adaptive Card that the model wrote, if any."""
        return self._generator.card

    @property
    def is_user_finished(self) -> bool:
        """True if the model or the user's message indicates that the user needs nothing more."""
        return self._is_user_finished

    @property
    def has_form_step(self) -> bool:
        """True if a form has taken the message, which must therefore not be answered again."""
        return self._has_form_step

    async def route_message(self) -> _Segments:
        """Classify the message and apply it to the forms and the policy, once. Return the steps of the reply."""
        if self._segments is None:
            try:
                self._segments = await self._select_segments()
            except Exception as error:  # reported by `stream_text`, as that of any other step
                self._segments = _raise_error(error)
        return self._segments

    async def stream_text(self) -> TextStream:
        """Yield the response in non-empty chunks. If a step raises an exception, yield an apology."""
        buffer = self._buffer
        try:
            async with aclosing(await self.route_message()) as segments:
                async for segment in segments:
                    async with aclosing(self._open_stream(segment)) as chunks:
                        async for chunk in chunks:
                            if chunk := chunk if buffer.text else chunk.lstrip():
                                buffer.text += chunk
                                yield chunk
        except Exception as error:  # a user-defined model may raise any exception
            log_error("The reply", error)
            key = "dialog.overloaded" if isinstance(error, QueueFullError) else "dialog.cannot_answer"
            sentences = get_message(key, self._request.language), self._policy.handle_failure()
            apology = buffer.add_separator(" ".join(filter(None, sentences)))
            buffer.text += apology
            yield apology

    async def _select_segments(self) -> _Segments:
        # A model answers all messages since the last reply, whereas a form has already seen the earlier ones.
        history, forms = self._request.history, self._tools.forms
        interpreter = FormInterpreter(forms, self._request, await self._classify_text(history[-1].content))
        intent = interpreter.intent
        unanswered_text, earlier_messages = split_unanswered(history)
        self._request = replace(
            self._request,
            intent=intent if unanswered_text == history[-1].content else await self._classify_text(unanswered_text),
            previous_intent=await self._classify_text(split_unanswered(earlier_messages[:-1])[0]),
        )
        self._policy.observe_intent(intent)
        if self._confirmation.confirmed_calls:
            return self._report_confirmed_tools()
        if segment := self._confirmation.repeat_question(intent):
            forms.keep_dormant_forms()
            return _yield_once(segment)
        awaits_consent = self._confirmation.is_pending
        if step := interpreter.handle_message(awaits_consent=awaits_consent, is_contested=self._policy.claims_message):
            self._has_form_step = True
            return self._continue_forms(step)
        if awaits_consent and (intent.is_refusal or (intent.is_negated and not interpreter.requests_other_tool)):
            return _yield_once(Paraphrase(get_message("dialog.not_done", self._request.language)))
        return self._policy.intercept_message() or self._answer_and_resume(self._request)

    async def _classify_text(self, text: str) -> Intent:
        return await self._classifier.classify_message(text.removesuffix(INTERRUPTION_MARK))

    def _open_stream(self, segment: Segment | TextStream) -> TextStream:
        match segment:
            case str():
                return _yield_once(self._buffer.add_separator(segment))
            case Paraphrase(text):
                return self._generator.stream_paraphrase(self._request, text)
        return segment

    async def _report_confirmed_tools(self) -> _Segments:
        async with aclosing(self._tools.wait_for_confirmed_tools()) as messages:
            async for message in messages:
                yield message
        if not self._tools.ends_turn:
            async with aclosing(self._answer_and_resume(self._request)) as segments:
                async for segment in segments:
                    yield segment

    async def _continue_forms(self, step: FormStep) -> _Segments:
        yield step.text
        if step.side_question:
            history = (*self._request.history[:-1], Message("user", step.side_question))
            request = replace(self._request, history=history, intent=await self._classify_text(step.side_question))
            async with aclosing(self._generate_answer(request)) as segments:
                async for segment in segments:
                    yield segment
        if not step.continues or self._tools.ends_turn:
            return
        use_count = len(self._tools.uses)
        async with aclosing(self._tools.advance_forms(has_text=bool(self.text))) as messages:
            async for message in messages:
                yield message
        if len(self._tools.uses) > use_count and not self._tools.ends_turn:  # a read-only tool has run
            async with aclosing(self._answer_and_resume(self._request)) as segments:
                async for segment in segments:
                    yield segment

    async def _answer_and_resume(self, request: Request) -> _Segments:
        async with aclosing(self._generate_answer(request)) as segments:
            async for segment in segments:
                yield segment
        has_asked = self._tools.ends_turn or ends_with_question_mark(self.text.rstrip())
        if not (has_asked or self._is_user_finished or self._tools.hang_up_requested):
            async with aclosing(self._tools.advance_forms(has_text=True)) as messages:
                async for message in messages:
                    yield message

    async def _generate_answer(self, request: Request) -> _Segments:
        request = await self._policy.prepare_request(request, has_tool_result=bool(self._tools.uses))
        async with aclosing(self._generator.generate_answer(request)) as output:
            async for item in output:
                yield item
        if self._tools.ends_turn or not (answer := self._generator.answer):
            return
        is_closing = not answer.tool_uses and request.intent.is_closing(get_last_reply(request.history))
        self._is_user_finished = DONE_TAG in answer.tags or is_closing
        if segments := self._policy.review_answer(answer):
            async with aclosing(segments):
                async for segment in segments:
                    yield segment


async def _raise_error(error: Exception) -> _Segments:
    yield ""
    raise error


async def _yield_once[T](value: T) -> AsyncGenerator[T]:
    yield value
