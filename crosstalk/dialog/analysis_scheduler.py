"""Scheduling of the post-call analysis, which is stored without taking ownership of the session."""

import asyncio
import random
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from crosstalk.dialog.dependencies import AgentDependencies
from crosstalk.dialog.hooks import HookRunner
from crosstalk.dialog.policy import PolicyProvider
from crosstalk.dialog.report import MAX_REPORTED_TURNS, build_report
from crosstalk.dialog.session_log import SessionLog, mark_ended
from crosstalk.dialog.state import DialogState, get_last_activity_time
from crosstalk.errors import StoreError
from crosstalk.personas import Persona
from crosstalk.store.models import Analysis, Session, Turn, get_utc_now
from crosstalk.tasks import log_error

RESUME_GRACE_PERIOD_S = 30.0
"""The delay from a disconnection to the analysis. A session that is resumed later is analyzed again."""
SWEEP_INTERVAL_S = 15.0
ABANDONED_AFTER = timedelta(minutes=10)
"""The idle time after which any worker analyzes a session, in case its own worker has crashed."""
_SWEEP_BATCH_SIZE = 200
_MAX_CONCURRENT_ANALYSES = 4
_MAX_ANALYZED_TURNS = 400
_MAX_ATTEMPTS = 2


class AnalysisScheduler:
    """Runs `policies.analyze_session`. `get_session_log` finds a session that this worker has in memory, by its id."""

    def __init__(
        self,
        dependencies: AgentDependencies,
        policies: PolicyProvider,
        get_persona: Callable[[str], Persona],
        get_session_log: Callable[[str], SessionLog | None],
    ) -> None:
        self._store, self._background, self._hooks = dependencies.store, dependencies.background, dependencies.hooks
        self._policies, self._get_persona, self._get_session_log = policies, get_persona, get_session_log
        self._timers: dict[str, tuple[asyncio.TimerHandle, float]] = {}  # each with the time of its request
        self._semaphore = asyncio.Semaphore(_MAX_CONCURRENT_ANALYSES)

    def schedule_analysis(self, session_id: str, *, immediately: bool) -> None:
        """Analyze `session_id` now or after `RESUME_GRACE_PERIOD_S`, unless it has had activity by then."""
        self.cancel_analysis(session_id)
        request_time = time.time()

        def start_analysis() -> None:
            self._timers.pop(session_id, None)
            self._background.start_task(self._analyze_session(session_id, idle_since=request_time))

        if immediately:
            start_analysis()
        else:
            timer = asyncio.get_running_loop().call_later(RESUME_GRACE_PERIOD_S, start_analysis)
            self._timers[session_id] = timer, request_time

    def cancel_analysis(self, session_id: str) -> None:
        """Cancel the delayed analysis of `session_id`, if it has not started."""
        if session_id in self._timers:
            self._timers.pop(session_id)[0].cancel()

    def defer_pending_analyses(self) -> None:
        """At shutdown, cancel every delayed analysis, and mark its session for the sweep of any worker."""
        while self._timers:
            session_id, (timer, request_time) = self._timers.popitem()
            timer.cancel()
            self._background.start_task(self._store.update_session(session_id, partial(_mark_shutdown, request_time)))

    async def sweep_abandoned_sessions(self) -> None:
        """Periodically analyze the sessions that their own worker has not analyzed, until cancelled."""
        while True:
            # With jitter, or workers that started together would each pay for the same analysis.
            await asyncio.sleep(SWEEP_INTERVAL_S * random.uniform(0.5, 1))
            cutoff = get_utc_now() - min(ABANDONED_AFTER, timedelta(seconds=RESUME_GRACE_PERIOD_S))
            try:
                for session_id in await self._store.list_unanalyzed_session_ids(cutoff, _SWEEP_BATCH_SIZE):
                    if (session := await self._store.get_session(session_id)) and _is_abandoned(session):
                        await self._analyze_session(session_id, idle_since=get_last_activity_time(session))
            except StoreError as error:
                log_error("The analysis of dropped sessions", error)

    async def _analyze_session(self, session_id: str, idle_since: float) -> None:
        """Analyze and update the session. A rating that arrives during the analysis causes a second attempt."""
        async with self._semaphore:
            for _ in range(_MAX_ATTEMPTS):
                session, turns, _ = await self._store.load_session(session_id, MAX_REPORTED_TURNS)
                if not session or session.analysis or get_last_activity_time(session) > idle_since:
                    return
                persona = self._get_persona(session.persona)
                analysis = await self._policies.analyze_session(session, turns[-_MAX_ANALYZED_TURNS:], persona)
                if updated := await self._store.update_session(session_id, partial(_set_analysis, session, analysis)):
                    self._publish_result(updated, turns, DialogState(session).reported_end)
                    return

    def _publish_result(self, updated: Session, turns: list[Turn], last_reported_end: float | None) -> None:
        """Copy the analysis to the session in memory, if that is the same version. Run `on_end` once for each end."""
        log, end_time = self._get_session_log(updated.id), DialogState(updated).reported_end
        if log:
            log.state.reported_end = end_time
        if log and _is_same_version(log.session, updated):
            log.session.analysis, log.session.ended = updated.analysis, updated.ended
        if self._hooks.on_end and end_time != last_reported_end:
            run_hook = log.notify_session_ended if log else HookRunner(self._hooks, self._background).run_end_hook
            run_hook(build_report(updated, turns, self._policies.collect_fields(updated)))


def _is_abandoned(session: Session) -> bool:
    """Return whether `session` was closed, was not resumed after a shutdown, or has been idle for `ABANDONED_AFTER`."""
    state, last_activity_time, now = DialogState(session), get_last_activity_time(session), time.time()
    was_not_resumed = last_activity_time <= state.shutdown_time <= now - RESUME_GRACE_PERIOD_S
    return state.is_closed or was_not_resumed or now - last_activity_time >= ABANDONED_AFTER.total_seconds()


def _mark_shutdown(disconnection_time: float, stored: Session) -> bool:
    DialogState(stored).shutdown_time = disconnection_time
    return get_last_activity_time(stored) <= disconnection_time


def _is_same_version(first: Session, second: Session) -> bool:
    return (get_last_activity_time(first), first.rating) == (get_last_activity_time(second), second.rating)


def _set_analysis(analyzed: Session, analysis: Analysis, stored: Session) -> bool:
    if stored.analysis or not _is_same_version(stored, analyzed):
        return False
    stored.analysis = analysis
    mark_ended(stored)
    DialogState(stored).reported_end = stored.ended.timestamp() if stored.ended else None
    return True
