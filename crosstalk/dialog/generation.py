"""The LLM and tool-call loop of one response."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace

from crosstalk.dialog.cards import Card
from crosstalk.dialog.control_tags import ControlTagFilter
from crosstalk.dialog.model import Grounds, Message, Model, Request, ToolCall
from crosstalk.dialog.policy import GeneratedAnswer
from crosstalk.dialog.spans import record_model_stream
from crosstalk.dialog.tools.invoker import ToolInvoker
from crosstalk.errors import ProviderError
from crosstalk.tasks import log_error

_MAX_REQUESTS_PER_TURN = 5  # bounds the cost of a model that only ever calls tools

type TextStream = AsyncGenerator[str]


@dataclass(slots=True)
class ReplyBuffer:
    """The text that one response has output so far."""

    text: str = ""

    def add_separator(self, segment: str) -> str:
        """Return `segment`, preceded by a space if it needs one to follow `text`."""
        return f" {segment}" if self.text[-1:].strip().strip("。？！") and segment[:1].strip() else segment


class ResponseGenerator:
    """Calls `model` and the tools that it requests. The consumer appends all output to `buffer`, which is read here."""

    def __init__(self, model: Model, tools: ToolInvoker, buffer: ReplyBuffer, *, parse_cards: bool) -> None:
        self._model, self._tools, self._buffer = model, tools, buffer
        self._filter = ControlTagFilter(parse_tags=model.generative, parse_cards=parse_cards)
        self._grounds: Grounds | None = None
        self._answer: GeneratedAnswer | None = None

    @property
    def card(self) -> Card | None:
        """The Adaptive Card that the model wrote as JSON, if any."""
        return self._filter.card

    @property
    def answer(self) -> GeneratedAnswer | None:
        """The result of `generate_answer`. It is None if a tool call ended the turn, such as to ask for consent."""
        return self._answer

    async def generate_answer(self, request: Request) -> AsyncGenerator[str | TextStream]:
        """Yield each model stream and each message of a tool, until the model requests no more tools.

        The consumer must exhaust each stream before it continues. Streams are yielded whole, so that a token does not
        pass through this generator. Raises `ProviderError` if the model's last reply is empty.
        """
        for _ in range(_MAX_REQUESTS_PER_TURN):
            results = [Message("assistant", "", self._tools.uses)] if self._tools.uses else []
            calls: list[ToolCall] = []
            initial_length = len(self._buffer.text)
            yield self._stream_model(replace(request, history=[*request.history, *results]), calls)
            if not calls:
                break
            async with aclosing(self._tools.invoke_tools(calls, has_text=bool(self._buffer.text))) as messages:
                async for message in messages:
                    yield message
            if self._tools.ends_turn:
                return
        has_output = len(self._buffer.text) > initial_length or self._filter.tags or self.card
        if not (has_output or self._tools.hang_up_requested):
            raise ProviderError("the model gave no reply")
        self._answer = GeneratedAnswer(request, self._buffer.text, self._filter.tags, self._tools.uses, self._grounds)

    async def stream_paraphrase(self, request: Request, text: str) -> TextStream:
        """Yield `text` as a generative model rewords it. Yield it verbatim if there is no such model, or it fails."""
        initial_length = len(self._buffer.text)
        if self._model.generative:
            instruction = f'For this turn, say only this, in the customer\'s language: "{text}"'
            request = replace(request, instructions=f"{request.instructions}\n{instruction}", dictated=text)
            try:
                async with aclosing(self._stream_model(request, [])) as chunks:
                    async for chunk in chunks:
                        yield chunk
            except ProviderError as error:
                log_error("The reply", error)
                yield self._buffer.add_separator(text)
        if len(self._buffer.text) == initial_length:
            yield self._buffer.add_separator(text)

    async def _stream_model(self, request: Request, calls: list[ToolCall]) -> TextStream:
        """Yield the model's text without control tags or cards, and append its tool calls to `calls`."""
        is_first_chunk = True
        async with aclosing(record_model_stream(self._model, request)) as stream:
            async for item in stream:
                if isinstance(item, ToolCall):
                    calls.append(item)
                elif isinstance(item, Grounds):
                    self._grounds = item
                elif chunk := self._filter.filter_chunk(item):
                    yield self._buffer.add_separator(chunk) if is_first_chunk else chunk
                    is_first_chunk = False
        yield self._filter.flush_text()
