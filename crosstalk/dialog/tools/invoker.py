"""The tool calls of one response: validation, deduplication, checks, execution and progress messages."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from crosstalk.dialog.dependencies import AgentDependencies
from crosstalk.dialog.forms.open_forms import OpenForms
from crosstalk.dialog.forms.tool_form import ToolForm
from crosstalk.dialog.model import ToolCall
from crosstalk.dialog.persistence import SessionWriter
from crosstalk.dialog.policy import TurnContext
from crosstalk.dialog.session_log import SessionLog
from crosstalk.dialog.state import PendingCall
from crosstalk.dialog.tools import executor
from crosstalk.dialog.tools.base import Tool
from crosstalk.dialog.tools.confirmation import Confirmation, describe_action
from crosstalk.dialog.tools.runs import ConfirmedCall, ToolRun, UnresolvedRuns, classify_result
from crosstalk.i18n import get_message, get_separator, join_sentences
from crosstalk.store.models import ToolUse, Turn

FILLER_DELAY_S = 1.5
"""The time for which a tool may be silent before the agent says a filler message."""
_FILLER_DELAY_SCALE_AFTER_TEXT = 3
_MAX_CALLS_PER_REQUEST = 8


class ToolInvoker:
    """Passes each call through a form. It runs a read-only tool once the form is complete, and any other tool when
    the response that confirms it is committed.
    """

    def __init__(
        self,
        dependencies: AgentDependencies,
        log: SessionLog,
        writer: SessionWriter,
        context: TurnContext,
        confirmation: Confirmation,
        unresolved_runs: UnresolvedRuns,
    ) -> None:
        self.forms = OpenForms(context.request, context.tool_context)
        self._dependencies, self._log, self._writer = dependencies, log, writer
        self._confirmation, self._unresolved_runs = confirmation, unresolved_runs
        self._context, self._transaction = context.tool_context, context.transaction
        self._tools = {tool.name: tool for tool in context.request.tools}
        self._uses: list[ToolUse] = []
        self._use_by_form: dict[ToolForm, ToolUse] = {}
        self._ends_turn = False
        self._read_only_task: asyncio.Task[None] | None = None
        self._confirmed_run: ToolRun | None = None
        self._confirmed_task: asyncio.Task[None] | None = None

    @property
    def uses(self) -> tuple[ToolUse, ...]:
        """The calls made so far, with their results."""
        return tuple(self._uses)

    @property
    def ends_turn(self) -> bool:
        """True if the reply is complete: it asks a question, refuses a call, or reports an unknown outcome."""
        return self._ends_turn

    @property
    def hang_up_requested(self) -> bool:
        return self._context.hang_up_requested

    async def invoke_tools(self, calls: Sequence[ToolCall], *, has_text: bool) -> AsyncGenerator[str]:
        """Handle the `calls` of one model request, and yield the messages for the user.

        `has_text` is True if the reply is not empty so far. An invalid call gets a failure as its result, and a
        duplicate gets the result of the earlier call.
        """
        has_form = [self._add_call(call, is_excess=index >= _MAX_CALLS_PER_REQUEST) for index, call in enumerate(calls)]
        if any(has_form):
            async with aclosing(self.advance_forms(has_text=has_text)) as messages:
                async for message in messages:
                    yield message

    async def advance_forms(self, *, has_text: bool) -> AsyncGenerator[str]:
        """Check the active forms. Then ask for a missing value, or run the read-only tools and ask for consent."""
        forms, language = [], self._context.language
        for form in self.forms.active_forms:
            form.reject_invalid_values()
            refusal = self._unresolved_runs.get_refusal(form.tool.name, form.arguments, language)
            if refusal is not None:
                self._uses = [use for use in self._uses if use is not self._use_by_form.get(form)]
            elif form.tool.check and (arguments := form.get_unchecked_arguments()) is not None:
                check = ToolUse(id="", name=form.tool.check.name, arguments=arguments, result=None)
                async with aclosing(self._run_read_only_tool(form.tool.check, check, has_text=has_text)) as messages:
                    async for message in messages:
                        yield message
                refusal = form.apply_check_result(arguments, check.result) or None
                if form.record.checked_arguments != arguments:
                    self._record_form(form, executor.REFUSED_RESULT | {"check": check.result})
            if refusal is None:
                forms.append(form)
            else:
                self.forms.suspend_forms([form])
                self._ends_turn = True
                yield refusal
        if incomplete := next((form for form in forms if form.filler.next_field), None):
            self._ends_turn = True
            yield self._add_read_back(forms, self.forms.ask_question(incomplete))
            return
        for form in [form for form in forms if form.tool.read_only]:
            is_collected = form not in self._use_by_form  # otherwise the result itself answers the request
            self.forms.remove_forms([form])
            use = self._record_form(form, executor.RUNNING_RESULT)
            if is_collected and (read_back := form.filler.build_read_back()):
                yield read_back + get_separator(language)
            async with aclosing(self._run_read_only_tool(form.tool, use, has_text=has_text)) as messages:
                async for message in messages:
                    yield message
        if forms := [form for form in forms if not form.tool.read_only]:
            self._ends_turn = True
            yield self._request_consent(forms)

    def start_confirmed_tools(self, *, is_consent_unused: bool) -> None:
        """Start the tools that the user's message confirms, if any. Call it once, directly after the commit.

        One consent permits one run: `is_consent_unused` is False if another response has already used it.
        """
        result: Any = executor.RUNNING_RESULT
        if not is_consent_unused:
            result = executor.build_failure("It was not run this time.")
        elif not self._dependencies.confirmed_tools.accepts_runs:
            cause = "It was not run, because the server is restarting. Please ask again shortly."
            result = executor.build_failure(cause)
        calls = [
            ConfirmedCall(self._tools[call.name], self._add_use(None, call.name, call.arguments, result), call.action)
            for call in self._confirmation.confirmed_calls
        ]
        if calls and result == executor.RUNNING_RESULT:
            run = self._confirmed_run = ToolRun(self._log, self._writer, self._context, calls)
            self._confirmed_task = run.start_tools(self._dependencies.confirmed_tools, self._transaction)

    async def wait_for_confirmed_tools(self) -> AsyncGenerator[str]:
        """Wait for the commit and then for the confirmed tools, and yield the messages for the user."""
        language, is_spoken = self._context.language, self._context.spoken
        if is_spoken:  # a spoken response is committed only once it has audio
            yield get_message("dialog.one_moment", language) + " "
        await self._transaction.wait_for_commit()
        if self._confirmed_task:
            async for message in self._stream_progress(self._confirmed_task, has_text=is_spoken):
                yield message
        if any(executor.is_outcome_unknown(use.result) for use in self._uses):
            self._ends_turn = True
            for call, use in zip(self._confirmation.confirmed_calls, self._uses, strict=True):
                outcome = classify_result(use.result)
                self._unresolved_runs.include_in_report(use.id, outcome)
                yield get_message(f"dialog.outcome_{outcome}", language, action=call.action)

    def attach_turn(self, turn: Turn) -> None:
        """Make a tool that is still running store its result in the finished `turn`."""

        def save_late_result(_: object) -> None:
            self._writer.add_turn(turn.model_copy())
            self._writer.start_flush()

        if self._confirmed_run:
            self._confirmed_run.attach_reply(turn)
        if self._read_only_task and not self._read_only_task.done():
            self._read_only_task.add_done_callback(save_late_result)

    def mark_reply_finished(self) -> None:
        """Let a shutdown that waits for the report of the confirmed tools continue."""
        if self._confirmed_run:
            self._confirmed_run.mark_reply_finished()

    def _add_call(self, call: ToolCall, *, is_excess: bool) -> bool:
        """Record `call`. Return True if it opened a form, and False if it already has its result."""
        tool, arguments = self._tools.get(call.name), executor.parse_arguments(call.arguments)
        if tool is None or arguments is None or is_excess:
            cause = "The arguments are not a JSON object." if tool else "There is no such tool."
            cause = f"It was not run: a reply may make {_MAX_CALLS_PER_REQUEST} calls." if is_excess else cause
            self._add_use(call, call.name, arguments or {}, executor.build_failure(cause))
            return False
        form = self.forms.build_form(tool, arguments, call.request_text if tool.fields else None)
        form.record.is_keyless = call.request_text is not None
        duplicate = next((use for use in self._uses if (use.name, use.arguments) == (tool.name, form.arguments)), None)
        if errors := form.reject_invalid_values():
            self._add_use(call, tool.name, arguments, executor.build_failure(errors))
        elif duplicate is None:
            self.forms.add_form(form)
            self._use_by_form[form] = self._add_use(call, tool.name, form.arguments, executor.INCOMPLETE_RESULT)
            return True
        elif duplicate.result != executor.INCOMPLETE_RESULT:
            self._add_use(call, tool.name, form.arguments, duplicate.result)
        return False

    def _add_use(self, call: ToolCall | None, name: str, arguments: dict[str, Any], result: Any) -> ToolUse:
        """Record a use of the tool `name`. `call` is None if the model did not request it in this turn."""
        use = ToolUse(id=secrets.token_hex(8), name=name, arguments=arguments, result=None)
        if call and call.id and all(other.id != call.id for other in self._uses):
            use.id = call.id
        use.result, use.provider_state = result, call and call.provider_state
        self._uses.append(use)
        return use

    def _record_form(self, form: ToolForm, result: Any) -> ToolUse:
        """Give the call of `form` its `result`. A form that an earlier turn opened is recorded as a new call."""
        use = self._use_by_form.get(form) or self._add_use(None, form.tool.name, {}, None)
        use.arguments, use.result = form.arguments, result
        return use

    def _request_consent(self, forms: Sequence[ToolForm]) -> str:
        calls = []
        for form in forms:
            self._record_form(form, executor.AWAITING_CONFIRMATION_RESULT)
            action = describe_action(form.tool, form.arguments, self._context)
            calls.append(PendingCall(form.tool.name, form.arguments, action))
        self.forms.suspend_forms(forms)
        return self._add_read_back(forms, self._confirmation.request_consent(calls))

    def _add_read_back(self, forms: Sequence[ToolForm], question: str) -> str:
        return join_sentences(
            (*(form.filler.build_read_back(question) for form in forms), question), self._context.language
        )

    async def _run_read_only_tool(self, tool: Tool, use: ToolUse, *, has_text: bool) -> AsyncGenerator[str]:
        """Assign the result of `tool` to `use`, and yield its progress messages."""

        async def store_result() -> None:
            use.result = await executor.run_tool(tool, self._context, use.arguments)
            await self._transaction.apply_tool_effects()

        task = self._read_only_task = self._dependencies.background.start_task(store_result())
        try:
            async for message in self._stream_progress(task, has_text=has_text):
                yield message
        finally:
            if not self._transaction.is_committed:  # after the commit, the tool outlives a cancelled consumer
                task.cancel()

    async def _stream_progress(self, task: asyncio.Task[None], *, has_text: bool) -> AsyncGenerator[str]:
        """Yield the progress messages of the tool in `task`, or one filler message if it is slow and silent."""
        queue = self._context.progress_messages
        timeout_s: float | None = FILLER_DELAY_S * (_FILLER_DELAY_SCALE_AFTER_TEXT if has_text else 1)
        while not task.done() or not queue.empty():
            next_message = asyncio.create_task(queue.get())
            try:
                await asyncio.wait((task, next_message), timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
            finally:
                next_message.cancel()
            if next_message.done():
                yield next_message.result() + " "
            elif not task.done():
                key = "dialog.still_working" if has_text else "dialog.one_moment"
                yield get_message(key, self._context.language) + " "
            timeout_s = None
        task.result()
