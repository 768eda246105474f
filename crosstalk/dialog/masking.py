"""Masking of the secrets in a user's turn, before the history, the store, a hook or a model receives it."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from crosstalk.dialog.dependencies import AgentDependencies
from crosstalk.dialog.history import INTERRUPTION_MARK, get_last_reply
from crosstalk.dialog.interfaces import UserMessage
from crosstalk.dialog.model import Message
from crosstalk.dialog.persistence import SessionWriter
from crosstalk.dialog.policy import DialogPolicy, TurnContext
from crosstalk.dialog.response import SpeculativeResponse
from crosstalk.dialog.session_log import SessionLog
from crosstalk.dialog.tools.executor import has_failed
from crosstalk.i18n import get_message, get_separator, list_translations
from crosstalk.store.models import ToolUse, Turn
from crosstalk.store.session_interface import SessionStore
from crosstalk.text.masking import (
    Context,
    find_card_fragments,
    find_earlier_secrets,
    find_secrets,
    has_placeholder,
    mask_text,
    remove_placeholders,
    replace_spans,
)
from crosstalk.text.masking.cues import MAX_EARLIER_MESSAGES
from crosstalk.turns.redaction import mask_words
from crosstalk.turns.transcript import join_words

_INSTRUCTION = (
    "Bracketed words such as [card] and [password] replace secrets that were removed from the customer's message."
    " The customer has just been told not to give them. Do not repeat that, ask for them, or use them as"
    " {identifier}. Answer the rest of the message."
)
_RECENT_NOTE_COUNT = 200


def create_masked_response(
    dependencies: AgentDependencies, log: SessionLog, writer: SessionWriter, policy: DialogPolicy, context: TurnContext
) -> SpeculativeResponse:
    """Return the response for `context`, whose user message is still unmasked, both there and in its request."""
    message, request, is_generative = context.message, context.request, dependencies.model.generative
    history = list(request.history[:-1])
    if not is_generative:
        history = list(map(_remove_warning, history))
    detector_context = build_context(history)
    masked_text = mask_text(message.text, detector_context)
    if not has_placeholder(masked_text):
        request = replace(request, history=(*history, request.history[-1]))
        return SpeculativeResponse(dependencies, log, writer, policy, replace(context, request=request))

    masked_message, fragments = _mask_message(message, detector_context)
    if fragments.card_text:
        history = list(map(fragments.mask_message, history))
    # A non-generative model would search for "my card is", so it gets only the rest of the message.
    keeps_whole_text = is_generative or policy.expects_verbatim_message(context.tool_context.session)
    question = masked_text if keeps_whole_text else remove_placeholders(masked_text)
    request = replace(
        request,
        history=(*history, replace(request.history[-1], content=question + INTERRUPTION_MARK * message.interrupted)),
        instructions=f"{request.instructions}\n{_INSTRUCTION.format(identifier=policy.identifier_description)}",
    )
    context = replace(context, message=masked_message, request=request)
    return _MaskedResponse(dependencies, log, writer, policy, context, fragments, has_question=bool(question))


def record_masked_message(
    dependencies: AgentDependencies, log: SessionLog, writer: SessionWriter, message: UserMessage
) -> None:
    """Add the unmasked `message` to `log` masked, with no response. Earlier parts of its card number are masked too."""
    masked_message, fragments = _mask_message(message, build_context(log.messages))
    if fragments.card_text:
        log.rewrite_history(fragments.mask_message)
        log.session.state.update(fragments.mask_value(log.session.state))
        dependencies.background.start_task(_mask_stored_fragments(dependencies.store, writer, fragments))
    log.add_user_message(masked_message)


def _mask_message(message: UserMessage, context: Context) -> tuple[UserMessage, _FragmentMasker]:
    """Return `message` masked, and the masker of the earlier messages that it shows to be secret."""
    words = mask_words(message.words, find_secrets(join_words(message.words), context))
    earlier = zip(context.earlier, find_earlier_secrets(message.text, context), strict=True)
    fragments = _FragmentMasker(" ".join(text[span.start : span.end] for text, spans in earlier for span in spans))
    return replace(message, text=mask_text(message.text, context), words=words), fragments


def mask_messages(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Return `messages` with the user's secrets masked, each message in the context of those before it."""
    masked: list[Message] = []
    for message in messages:
        content = mask_text(message.content, build_context(masked)) if message.role == "user" else message.content
        masked.append(replace(message, content=content))
    return tuple(masked)


def build_context(history: Sequence[Message]) -> Context:
    """Return the context in which the detector reads the message that follows `history`."""
    recent = history[-2 * MAX_EARLIER_MESSAGES :]
    earlier: list[str] = []
    for message in recent:
        if message.role == "user":
            earlier.append(message.content)
        elif any(not has_failed(use.result) for use in message.tools):
            earlier.append(message.content)  # a number that a tool accepted is not the start of a card number
    return Context(earlier, get_last_reply(list(map(_remove_warning, recent))))


def _remove_warning(message: Message) -> Message:
    """Return `message` without the masking warning. A question that the agent asked before it is still open."""
    if message.role == "assistant":
        for warning in list_translations("dialog.no_secrets"):
            if message.content.startswith(warning):
                return replace(message, content=message.content.removeprefix(warning).strip())
    return message


class _FragmentMasker:
    """Masks each copy of `card_text`: the groups of a card number that earlier turns gave as ordinary numbers."""

    def __init__(self, card_text: str) -> None:
        self.card_text = card_text

    def mask_value(self, value: Any) -> Any:
        """Return a copy of the JSON `value` with its strings masked."""
        match value:
            case str():
                return replace_spans(value, find_card_fragments(value, self.card_text))
            case dict():
                return {key: self.mask_value(item) for key, item in value.items()}
            case list():
                return [self.mask_value(item) for item in value]
        return value

    def mask_message(self, message: Message) -> Message:
        return replace(message, content=self.mask_value(message.content), tools=self._mask_tools(message.tools))

    def mask_turn(self, turn: Turn) -> Turn:
        words = mask_words(turn.words, find_card_fragments(join_words(turn.words), self.card_text))
        update = {"text": self.mask_value(turn.text), "words": words, "tools": self._mask_tools(turn.tools)}
        return turn.model_copy(update=update)

    def _mask_tools(self, uses: Sequence[ToolUse]) -> list[ToolUse]:
        return [
            use.model_copy(update={"arguments": self.mask_value(use.arguments), "result": self.mask_value(use.result)})
            for use in uses
        ]


class _MaskedResponse(SpeculativeResponse):
    """Warns the user, then answers the rest of the message. Its commit also masks `fragments` in earlier turns."""

    def __init__(
        self,
        dependencies: AgentDependencies,
        log: SessionLog,
        writer: SessionWriter,
        policy: DialogPolicy,
        context: TurnContext,
        fragments: _FragmentMasker,
        *,
        has_question: bool,
    ) -> None:
        if fragments.card_text:  # in place, because the request, the tools and the policy share this dictionary
            state = context.tool_context.state
            state.update(fragments.mask_value(state))
        super().__init__(dependencies, log, writer, policy, context)
        self._store, self._background = dependencies.store, dependencies.background
        self._fragments, self._has_question = fragments, has_question
        self._warning = get_message("dialog.no_secrets", self._language) + get_separator(self._language)

    async def stream_text(self) -> AsyncGenerator[str]:
        yield self._warning
        if self._has_question:
            async with aclosing(super().stream_text()) as chunks:
                async for chunk in chunks:
                    yield chunk

    def commit(self) -> None:
        if self._fragments.card_text and not self._transaction.is_committed:
            self._log.rewrite_history(self._fragments.mask_message)
            self._background.start_task(_mask_stored_fragments(self._store, self._writer, self._fragments))
        super().commit()

    def _get_generated_text(self) -> str:
        return self._warning + super()._get_generated_text()


async def _mask_stored_fragments(store: SessionStore, writer: SessionWriter, fragments: _FragmentMasker) -> None:
    if not await writer.try_flush():
        await writer.wait_for_retry()
    for turn in (await writer.list_turns())[-2 * MAX_EARLIER_MESSAGES - 2 :]:
        if (masked := fragments.mask_turn(turn)) != turn:
            writer.add_turn(masked)
    for note in (await store.list_notes(limit=_RECENT_NOTE_COUNT)).items:
        if note.session == writer.session.id:
            fields = {"text": note.text, "contact": note.contact}
            if (masked_fields := fragments.mask_value(fields)) != fields:
                writer.add_note(note.model_copy(update=masked_fields))
    await writer.try_flush()
