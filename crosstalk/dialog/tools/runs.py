"""Runs of confirmed tools, which are stored before they start and never repeated while their outcome is unknown.

Three records are written before the tool starts, each worded as if the worker had crashed: an entry in the dialog's
state, an assistant turn, and an inbox note. The result replaces or deletes them, so a crash needs no recovery step.
The note is dated `NOTE_LEASE_S` ahead and renewed while the tool runs; the inbox lists it only once that date passes.
"""

import asyncio
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from crosstalk.dialog.dependencies import AgentDependencies
from crosstalk.dialog.persistence import SessionWriter
from crosstalk.dialog.session_log import SessionLog
from crosstalk.dialog.state import DialogState, RunOutcome, UnresolvedRun
from crosstalk.dialog.tools import executor
from crosstalk.dialog.tools.base import Tool, ToolContext
from crosstalk.dialog.transaction import TurnTransaction
from crosstalk.errors import StoreError
from crosstalk.i18n import get_message
from crosstalk.store.models import Mode, Note, ToolUse, Turn, get_utc_now
from crosstalk.turns.transcript import AGENT

NOTE_LEASE_S = 6.0
NOTE_RENEWAL_INTERVAL_S = 2.0
RERUN_BLOCK_DURATION_S = 24 * 3600
"""An attached conversation lasts indefinitely, so an unknown outcome blocks its action only for this long."""
_MAX_SEARCHED_TURNS = 50


@dataclass(frozen=True, slots=True)
class ConfirmedCall:
    """A call of `tool` that the user confirmed as `action`. Its result is assigned to `use`."""

    tool: Tool
    use: ToolUse
    action: str


class ToolRun:
    """The sequential execution of the `calls` that one consent confirmed."""

    def __init__(
        self, log: SessionLog, writer: SessionWriter, context: ToolContext, calls: Sequence[ConfirmedCall]
    ) -> None:
        self._log, self._writer, self._context, self._calls = log, writer, context, calls
        mode: Mode = "voice" if context.spoken else "chat"
        text, uses = self._describe_unknown_outcomes(), [call.use for call in calls]
        self._placeholder = Turn(index=-1, role="assistant", speaker=AGENT, text=text, mode=mode, tools=uses)
        self._turn = self._placeholder
        self._reply_finished = asyncio.Event()

    def start_tools(self, tasks: executor.ConfirmedToolTasks, transaction: TurnTransaction) -> asyncio.Task[None]:
        """Run the tools in one of `tasks`, which no consumer can cancel. `transaction` applies their side effects."""
        runs = {
            call.use.id: UnresolvedRun(call.use.id, call.use.name, call.use.arguments, call.action, time.time())
            for call in self._calls
        }
        self._log.state.unresolved_runs = {**self._log.state.unresolved_runs, **runs}
        self._log.reserve_turn(self._placeholder)
        self._renew_notes()
        timeout_s = sum(call.tool.deadline_s for call in self._calls)
        return tasks.start_run(tuple(runs), self._execute_tools(transaction), timeout_s, self._reply_finished)

    def attach_reply(self, turn: Turn) -> None:
        """Give the finished `turn` the index of the placeholder turn, which it replaces."""
        turn.index, self._turn = self._placeholder.index, turn
        if all(call.use.result != executor.RUNNING_RESULT for call in self._calls):  # or else the next reply reports
            for call in self._calls:
                if not executor.is_outcome_unknown(call.use.result):
                    _remove_run(self._log.state, call.use.id)

    def mark_reply_finished(self) -> None:
        """Signal that the reply that reports the results is stored."""
        self._reply_finished.set()

    async def _execute_tools(self, transaction: TurnTransaction) -> None:
        is_start_stored = await self._writer.try_flush()
        errors = []
        for call in self._calls:
            try:
                await self._execute_tool(call, transaction, is_start_stored)
            except Exception as error:  # a failed write of one tool must not leave the next one unresolved
                errors.append(error)
        if errors:
            raise errors[0]

    async def _execute_tool(self, call: ConfirmedCall, transaction: TurnTransaction, is_start_stored: bool) -> None:
        if is_start_stored:
            task = asyncio.create_task(executor.run_tool(call.tool, self._context, call.use.arguments))
            while not (await asyncio.wait([task], timeout=NOTE_RENEWAL_INTERVAL_S))[0]:
                self._renew_notes()
                await self._writer.try_flush()
            call.use.result = task.result()
        else:
            call.use.result = executor.build_failure("It was not run, because its start could not be stored.")
        try:
            await transaction.apply_tool_effects()
        finally:
            await self._store_result(call)

    async def _store_result(self, call: ConfirmedCall) -> None:
        outcome = classify_result(call.use.result)
        self._renew_notes()
        if outcome == "unknown":
            self._add_note(call, 0)
        else:
            self._placeholder.text = self._describe_unknown_outcomes()
            _update_run(self._log.state, call.use.id, outcome=outcome)
        await self._writer.save_tool_result(self._turn.model_copy(), None if outcome == "unknown" else call.use.id)

    def _describe_unknown_outcomes(self) -> str:
        actions = (call.action for call in self._calls if executor.is_outcome_unknown(call.use.result))
        return " ".join(get_message("dialog.outcome_unknown", self._context.language, action=item) for item in actions)

    def _renew_notes(self) -> None:
        for call in self._calls:
            if call.use.result == executor.RUNNING_RESULT:
                self._add_note(call, NOTE_LEASE_S)

    def _add_note(self, call: ConfirmedCall, delay_s: float) -> None:
        invocation = f"{call.use.name} {json.dumps(call.use.arguments, ensure_ascii=False)}"
        text = get_message("dialog.check_outcome", self._context.language, action=call.action, call=invocation)
        listed_at = get_utc_now() + timedelta(seconds=delay_s)
        note = Note(id=call.use.id, kind="message", session=self._context.session.id, text=text, at=listed_at)
        self._writer.add_note(note)


class UnresolvedRuns:
    """A session's runs that crashed, timed out, outlasted their reply or are in progress, as of one response."""

    def __init__(self, dependencies: AgentDependencies, log: SessionLog) -> None:
        self._store, self._log = dependencies.store, log
        self._runs = {
            run.id: run
            for run in log.state.unresolved_runs.values()
            if not run.reported or time.time() - run.started < RERUN_BLOCK_DURATION_S
        }
        self._running_ids = set(filter(dependencies.confirmed_tools.is_running, self._runs))
        self._reported_outcomes: dict[str, RunOutcome] = {}

    async def build_report(self, language: str) -> str:
        """Return what the user has not yet been told about these runs, or an empty string."""
        await self._load_results()
        stopped_runs = (run for run in self._runs.values() if run.id not in self._running_ids)
        return " ".join(self._report_run(run, language) for run in stopped_runs if not run.reported)

    def get_refusal(self, name: str, arguments: dict[str, Any], language: str) -> str | None:
        """Return why this call must not run again (empty if the report has said so), or None if it may run."""
        for run in self._runs.values():
            if run.name == name and _normalize_arguments(run.arguments) == _normalize_arguments(arguments):
                if run.id in self._running_ids:
                    return get_message("dialog.still_working", language)
                return "" if run.id in self._reported_outcomes else self._report_run(run, language)
        return None

    def include_in_report(self, run_id: str, outcome: RunOutcome = "unknown") -> None:
        """Record that this response reports `outcome` for the run `run_id`."""
        self._reported_outcomes[run_id] = outcome

    def mark_reported(self) -> None:
        """Record that the user received the report in full."""
        for run_id, outcome in self._reported_outcomes.items():
            if outcome == "unknown":
                _update_run(self._log.state, run_id, reported=True)
            else:
                _remove_run(self._log.state, run_id)

    def _report_run(self, run: UnresolvedRun, language: str) -> str:
        self.include_in_report(run.id, run.outcome)
        return get_message(f"dialog.outcome_{run.outcome}", language, action=run.action)

    async def _load_results(self) -> None:
        """Read results from the stored turns, the only record that a worker updates after it has lost the session."""
        run_ids = {run.id for run in self._runs.values() if run.outcome == "unknown"} - self._running_ids
        if not run_ids:
            return
        try:
            turns = await self._store.list_turns(self._log.session.id, last_count=_MAX_SEARCHED_TURNS)
        except StoreError:
            return
        results = {use.id: use.result for turn in turns for use in turn.tools if use.id in run_ids}
        for run_id, result in results.items():
            if (outcome := classify_result(result)) != "unknown":
                self._runs[run_id] = replace(self._runs[run_id], outcome=outcome, reported=False)
        for message in self._log.messages:
            for use in message.tools:
                if use.result == executor.RUNNING_RESULT:
                    use.result = results.get(use.id, use.result)


def _update_run(state: DialogState, run_id: str, **changes: Any) -> None:
    if run := state.unresolved_runs.get(run_id):
        state.unresolved_runs = {**state.unresolved_runs, run_id: replace(run, **changes)}


def _remove_run(state: DialogState, run_id: str) -> None:
    state.unresolved_runs = {run.id: run for run in state.unresolved_runs.values() if run.id != run_id}


def classify_result(result: Any) -> RunOutcome:
    """Return the outcome of the run that has `result`."""
    if executor.is_outcome_unknown(result):
        return "unknown"
    return "failed" if executor.has_failed(result) else "completed"


def _normalize_arguments(arguments: dict[str, Any]) -> dict[str, str]:
    """Return `arguments` in a comparable form: a repeated request may give 7 as "7", or change the case of a name."""
    return {name: " ".join(str(value).casefold().split()) for name, value in arguments.items()}
