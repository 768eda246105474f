"""Tool execution: timeouts, error results, and the tasks for which shutdown waits."""

import asyncio
import json
import logging
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

from crosstalk.dialog.tools.base import Tool, ToolContext
from crosstalk.errors import BadInputError, ProviderError
from crosstalk.tasks import BackgroundTasks, log_error
from crosstalk.tracing import Step, record_step

logger = logging.getLogger(__name__)

# These results are stored, so their wording must remain true whatever happens after their turn.
RUNNING_RESULT = {"status": "started; the outcome is unknown, as no result has been recorded"}
AWAITING_CONFIRMATION_RESULT = {
    "status": "proposed to the customer; if they confirm it, its run is a separate call in a later turn"
}
INCOMPLETE_RESULT = {"status": "not run: the customer was asked for a missing or invalid value of this request"}
REFUSED_RESULT = {"status": "not run: the tool's check refused it, and the customer was told why"}

RESULT_WRITE_TIMEOUT_S = 15.0
"""The time, beyond a confirmed tool's deadline, for storing its start and its result."""
RESULT_REPLY_TIMEOUT_S = 20.0
"""The time, after a confirmed tool's result, for generating and playing the reply that reports it."""
_MAX_RESULT_CHARACTERS = 8000


def build_failure(cause: str) -> dict[str, Any]:
    """Return the result of a call that failed because of `cause`."""
    return {"failed": True, "error": cause}


def was_run(result: Any) -> bool:
    """Return False if `result` is that of a call that lacked a value or consent, or that its check refused."""
    statuses = [other["status"] for other in (AWAITING_CONFIRMATION_RESULT, INCOMPLETE_RESULT, REFUSED_RESULT)]
    return not (isinstance(result, dict) and result.get("status") in statuses)


def has_failed(result: Any) -> bool:
    """Return True if the tool result `result` has the `failed` flag."""
    return isinstance(result, dict) and bool(result.get("failed"))


def is_outcome_unknown(result: Any) -> bool:
    """Return True if `result` leaves open whether the tool's side effects occurred."""
    return bool(result == RUNNING_RESULT) or (has_failed(result) and result.get("outcome") == "unknown")


def parse_arguments(arguments_json: str) -> dict[str, Any] | None:
    """Return the arguments of a tool call, or None if `arguments_json` is neither empty nor a JSON object."""
    try:
        arguments = json.loads(arguments_json or "{}")
    except ValueError, RecursionError:
        return None
    return arguments if isinstance(arguments, dict) else None


async def run_tool(tool: Tool, context: ToolContext, arguments: dict[str, Any]) -> Any:
    """Return the JSON result of `tool`. An exception becomes a failure result, which the model can explain or retry."""
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool.name,
        "gen_ai.tool.type": "function",
    }
    with record_step(Step(f"execute_tool {tool.name}", attributes, {"gen_ai.tool.call.arguments": arguments})) as step:
        result = step.content["gen_ai.tool.call.result"] = await _call_tool(tool, context, arguments)
        step.attributes["error.type"] = "tool_error" if has_failed(result) else None
    return result


async def _call_tool(tool: Tool, context: ToolContext, arguments: dict[str, Any]) -> Any:
    try:
        async with asyncio.timeout(tool.deadline_s):
            result = to_jsonable_python(await tool.run(context, arguments), inf_nan_mode="null")
    except BadInputError as error:
        return build_failure(str(error))
    except (TimeoutError, ConnectionError, ProviderError) as error:
        log_error(f"The tool {tool.name}", error)
        cause = "It took too long" if isinstance(error, TimeoutError) else "The connection failed"
        if tool.read_only:
            return build_failure(f"{cause}.")
        return build_failure(f"{cause}, and it may or may not be done.") | {"outcome": "unknown"}
    except Exception as error:
        log_error(f"The tool {tool.name}", error)
        return build_failure("The tool broke.")
    result_json = json.dumps(result, ensure_ascii=False)
    if tool.is_user_defined and len(result_json) > _MAX_RESULT_CHARACTERS:
        return {"start": result_json[:_MAX_RESULT_CHARACTERS]}
    return result


class ConfirmedToolTasks:
    """One worker's running confirmed tools. Shutdown waits for each of them up to its own deadline."""

    def __init__(self, background: BackgroundTasks) -> None:
        self._background = background
        self._tasks_and_deadlines: dict[tuple[str, ...], tuple[asyncio.Task[None], float]] = {}
        self._reply_waiters: set[asyncio.Task[None]] = set()
        self.accepts_runs = True
        """False once shutdown has begun, so that a series of confirmations cannot delay it."""

    def start_run(
        self,
        run_ids: tuple[str, ...],
        coroutine: Coroutine[Any, Any, None],
        timeout_s: float,
        reply_finished: asyncio.Event,
    ) -> asyncio.Task[None]:
        """Run `coroutine`, which executes `run_ids`, in a task. The reply with the results sets `reply_finished`."""
        task = self._background.start_task(coroutine)
        self._tasks_and_deadlines[run_ids] = task, time.monotonic() + timeout_s + RESULT_WRITE_TIMEOUT_S
        task.add_done_callback(lambda _: self._tasks_and_deadlines.pop(run_ids))

        async def wait_for_reply() -> None:
            await asyncio.wait([task])
            with suppress(TimeoutError):
                await asyncio.wait_for(reply_finished.wait(), RESULT_REPLY_TIMEOUT_S)

        waiter = asyncio.create_task(wait_for_reply())
        self._reply_waiters.add(waiter)
        waiter.add_done_callback(self._reply_waiters.discard)
        return task

    def is_running(self, run_id: str) -> bool:
        """Return True if the run `run_id` is in progress on this worker."""
        return any(run_id in run_ids for run_ids in self._tasks_and_deadlines)

    async def drain_replies(self) -> None:
        """Accept no more runs, and wait for those in progress and for the replies that report their results."""
        await self._drain_runs()
        if self._reply_waiters:
            await asyncio.wait(self._reply_waiters, timeout=RESULT_REPLY_TIMEOUT_S)

    async def close(self) -> None:
        """Accept no more runs, and wait for those in progress but not for their replies."""
        await self._drain_runs()
        for waiter in self._reply_waiters:
            waiter.cancel()

    async def _drain_runs(self) -> None:
        self.accepts_runs = False
        if self._tasks_and_deadlines:
            tasks, deadlines = zip(*self._tasks_and_deadlines.values(), strict=True)
            logger.info("Waiting for %d confirmed tool(s) to finish", len(tasks))
            await asyncio.wait(tasks, timeout=max(deadlines) - time.monotonic())
