"""User-defined callbacks for each turn and for the end of a session."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crosstalk.dialog.report import SessionReport
from crosstalk.nlu.sentiment import classify_sentiment
from crosstalk.store.models import Session, Turn
from crosstalk.tasks import BackgroundTasks


@dataclass(frozen=True, slots=True)
class Hooks:
    """Synchronous or async callbacks. They run in the background on copies, and their exceptions are only logged."""

    on_turn: Callable[[Session, Turn], object] | None = None
    on_end: Callable[[SessionReport], object] | None = None


class HookRunner:
    """Runs the `hooks` of one session sequentially, so that they receive its turns in order."""

    def __init__(self, hooks: Hooks, background: BackgroundTasks) -> None:
        self._hooks, self._background = hooks, background
        self._last_task: asyncio.Task[None] | None = None

    def run_turn_hook(self, session: Session, turn: Turn) -> None:
        """Schedule `on_turn` with copies of `session` and `turn`."""
        if hook := self._hooks.on_turn:
            sentiment = classify_sentiment(turn.text) if turn.role == "user" else None
            self._schedule_hook(hook, session, turn.model_copy(update={"sentiment": sentiment}, deep=True))

    def run_end_hook(self, report: SessionReport) -> None:
        """Schedule `on_end` with a copy of `report`."""
        if hook := self._hooks.on_end:
            self._schedule_hook(hook, report)

    def _schedule_hook(self, hook: Callable[..., object], session: Session, *arguments: object) -> None:
        previous_task, session_copy = self._last_task, session.model_copy(deep=True)

        async def run_hook() -> None:
            if previous_task:
                await asyncio.wait([previous_task])
            await call_user_function(hook, session_copy, *arguments)

        self._last_task = self._background.start_task(run_hook())


async def call_user_function(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Return the result of `function`. A synchronous function may block, so it runs in a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    result = await asyncio.to_thread(function, *args, **kwargs)
    return await result if inspect.isawaitable(result) else result
