"""The implementations of `Response`: fixed text, a command's output, and a speculatively generated answer."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from crosstalk.dialog.cards import get_card_text
from crosstalk.dialog.dependencies import AgentDependencies
from crosstalk.dialog.interfaces import Ending, PlaybackResult, ResponseResult, WaitingNotice
from crosstalk.dialog.orchestrator import TurnOrchestrator
from crosstalk.dialog.persistence import SessionWriter
from crosstalk.dialog.policy import DialogPolicy, TurnContext
from crosstalk.dialog.session_log import SessionLog
from crosstalk.dialog.spans import ResponseTrace
from crosstalk.dialog.state import DialogState
from crosstalk.dialog.tools.confirmation import Confirmation, require_reconfirmation
from crosstalk.dialog.tools.invoker import ToolInvoker
from crosstalk.dialog.tools.runs import UnresolvedRuns
from crosstalk.dialog.waiting_notice import stream_with_notice
from crosstalk.i18n import get_separator
from crosstalk.store.models import Mode, Session, Timings, Turn
from crosstalk.turns.transcript import AGENT


class FixedResponse:
    """A `Response` with a known `text`, such as the greeting."""

    is_fixed = True
    is_cancellable = True

    def __init__(self, log: SessionLog, writer: SessionWriter, text: str, mode: Mode) -> None:
        self._log, self._writer, self._text, self._mode = log, writer, text, mode

    async def apply_message(self) -> None:
        """Do nothing, because a fixed response answers no message."""

    async def stream_text(self) -> AsyncGenerator[str]:
        if self._text:
            yield self._text

    def commit(self) -> None:
        """Do nothing, because a fixed response has no side effects."""

    def finish_turn(self, playback: PlaybackResult | None = None) -> Awaitable[ResponseResult]:
        turn = _build_turn(self._text, self._mode, playback)
        self._record_turn(turn)
        return asyncio.create_task(self._save_turn(turn))

    def _record_turn(self, turn: Turn) -> None:
        if turn.text:
            require_reconfirmation(self._log.state)  # a "yes" to "Are you still there?" confirms nothing
        self._log.add_turn(turn)

    async def _save_turn(self, turn: Turn) -> ResponseResult:
        return ResponseResult(turn, stored=await self._writer.try_flush())


class CommandResponse(FixedResponse):
    """The output of a slash command. `commit` calls `action`, if one is given."""

    is_fixed = False

    def __init__(
        self, log: SessionLog, writer: SessionWriter, text: str, mode: Mode, action: Callable[[], None] | None = None
    ) -> None:
        super().__init__(log, writer, text, mode)
        self._action = action

    def commit(self) -> None:
        if self._action:
            self._action()

    def _record_turn(self, turn: Turn) -> None:
        """Do nothing: a command's output is in neither the history nor the transcript."""


class SpeculativeResponse:
    """A `Response` to the user message of `context`. It changes the session only in `commit` and `finish_turn`."""

    is_fixed = False

    def __init__(
        self,
        dependencies: AgentDependencies,
        log: SessionLog,
        writer: SessionWriter,
        policy: DialogPolicy,
        context: TurnContext,
    ) -> None:
        request, tool_context = context.request, context.tool_context
        self._log, self._writer, self._tool_context = log, writer, tool_context
        self._message, self._language, self._transaction = context.message, request.language, context.transaction
        self._sends_waiting_notice = policy.sends_waiting_notice
        self.turn_policy = policy.start_turn(context)
        self._confirmation = Confirmation(DialogState(tool_context.session), request)
        self._unresolved_runs = UnresolvedRuns(dependencies, log)
        self._tools = ToolInvoker(dependencies, log, writer, context, self._confirmation, self._unresolved_runs)
        self._orchestrator = TurnOrchestrator(dependencies, request, self.turn_policy, self._confirmation, self._tools)
        self._run_report = self._card_description = ""
        self._first_chunk_ms: float | None = None
        self._was_delayed = False
        self._trace = ResponseTrace(context.message)

    @property
    def is_cancellable(self) -> bool:
        has_effects = self._confirmation.confirmed_calls or self._orchestrator.has_form_step
        return not has_effects and self.turn_policy.is_cancellable

    @property
    def draft_session(self) -> Session:
        """The snapshot of the session, with this response's uncommitted changes."""
        return self._tool_context.session

    async def apply_message(self) -> None:
        await self._orchestrator.route_message()
        await self._transaction.apply_tool_effects()

    async def stream_text(self) -> AsyncGenerator[str]:
        start_time = time.perf_counter()
        self._trace.activate()
        await self._orchestrator.route_message()
        chunks, separator = self._orchestrator.stream_text(), get_separator(self._language)
        if self._sends_waiting_notice:
            chunks = stream_with_notice(chunks, self._language, is_spoken=self._message.mode == "voice")
        async with aclosing(chunks):
            if report := await self._unresolved_runs.build_report(self._language):
                self._run_report = report + separator
                yield self._run_report
            async for chunk in chunks:
                if isinstance(chunk, WaitingNotice):
                    self._was_delayed = True
                elif not self._first_chunk_ms:
                    self._first_chunk_ms = round((time.perf_counter() - start_time) * 1000, 1)
                yield chunk
        self._card_description = self._describe_card()
        if self._card_description:
            yield self._card_description

    def commit(self) -> None:
        if self._transaction.is_committed:
            return
        self._trace.mark_committed()
        is_consent_unused = self._log.state.pending_confirmation is not None
        self._log.add_user_message(self._message)
        self._transaction.commit()
        self._tools.start_confirmed_tools(is_consent_unused=is_consent_unused)
        self._writer.start_flush()

    def finish_turn(self, playback: PlaybackResult | None = None) -> Awaitable[ResponseResult]:
        self.commit()
        generated_text = self._get_generated_text()
        turn = _build_turn(self._run_report + generated_text, self._message.mode, playback)
        turn.tools, turn.card = list(self._tools.uses), self._orchestrator.card
        if self._was_delayed or not turn.timings:  # a call's timings would measure the notice, not the answer
            turn.timings = Timings(model_ms=self._first_chunk_ms)
        ending = self.turn_policy.finish_turn(turn, generated_text, is_transcript=playback is not None)
        is_truncated = turn.cut or turn.aborted
        self._confirmation.record_delivery(turn.text if is_truncated else generated_text)
        self._transaction.commit()
        if not is_truncated:
            self._unresolved_runs.mark_reported()
        self._tools.attach_turn(turn)
        self._log.add_turn(turn)
        self._trace.finish_turn(self._log.session, turn, playback.timings if playback else None)
        return asyncio.create_task(self._save_turn(turn, ending))

    async def _save_turn(self, turn: Turn, ending: Ending | None) -> ResponseResult:
        is_stored = await self._writer.try_flush()
        await self._transaction.wait_for_writes()
        self._tools.mark_reply_finished()
        if self._tool_context.hang_up_requested:
            ending = "hang_up"
        offer_close = not ending and self._orchestrator.is_user_finished
        return ResponseResult(turn, offer_close=offer_close, ending=ending, stored=is_stored)

    def _get_generated_text(self) -> str:
        return self._orchestrator.text + self._card_description

    def _describe_card(self) -> str:
        """Return the text for the model's card: all of it in voice, and its title in an empty chat reply."""
        is_spoken = self._message.mode == "voice"
        if not (card := self._orchestrator.card) or (self._orchestrator.text and not is_spoken):
            return ""
        lines = get_card_text(card).splitlines()
        return " " + (" ".join(f"{line.rstrip('.')}." for line in lines) if is_spoken else "".join(lines[:1]))


def _build_turn(text: str, mode: Mode, playback: PlaybackResult | None) -> Turn:
    """Return an agent turn without an index. It holds the text of `playback` if that is given, or else `text`."""
    turn = Turn(index=-1, role="assistant", speaker=AGENT, text=text.strip(), mode=mode)
    if playback:
        turn.text, turn.words, turn.timings = playback.text.strip(), list(playback.words), playback.timings
        turn.cut = playback.interrupted and not playback.aborted
        turn.aborted = playback.interrupted and playback.aborted
    return turn
