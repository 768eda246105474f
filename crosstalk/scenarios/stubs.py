"""The interception of tool calls, to replace them with a scenario's stubs and to record which ones ran."""

import asyncio
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from crosstalk.dialog.tools.base import Tool, ToolContext
from crosstalk.dialog.tools.executor import was_run
from crosstalk.errors import BadInputError
from crosstalk.scenarios.matching import has_arguments
from crosstalk.scenarios.schema import Stub
from crosstalk.store.models import ToolUse


class ToolInterceptor:
    """Wraps the tools of one runtime, whose scenarios run one at a time."""

    def __init__(self) -> None:
        self.unmatched_calls: list[tuple[str, dict[str, Any]]] = []
        """The calls of a stubbed tool whose arguments no stub has."""
        self.exceptions: list[str] = []
        self._stubs: list[Stub] = []
        self._runs: list[tuple[str, dict[str, Any]]] = []

    def start_scenario(self, stubs: Sequence[Stub]) -> None:
        """Forget the previous scenario's stubs and calls."""
        self._stubs, self._runs, self.unmatched_calls, self.exceptions = list(stubs), [], [], []

    def add_stubs(self, stubs: Sequence[Stub]) -> None:
        """Add `stubs`, which take precedence over the earlier ones."""
        self._stubs[:0] = stubs

    def select_runs(self, uses: Iterable[ToolUse]) -> list[ToolUse]:
        """Return the `uses` that reached the tool or its stub, and not those that were only proposed or refused."""
        return [use for use in uses if (use.name, use.arguments) in self._runs and was_run(use.result)]

    def wrap_tool(self, tool: Tool) -> Tool:
        """Return `tool` with its function behind the stubs. A stubbed tool's own function never runs."""

        async def run_tool(context: ToolContext, arguments: dict[str, Any]) -> Any:
            self._runs.append((tool.name, arguments))
            if all(stub.tool != tool.name for stub in self._stubs):
                with self._record_exception(tool.name):
                    return await tool.run(context, arguments)
            if not (stubs := self._find_stubs(tool.name, arguments)):
                self.unmatched_calls.append((tool.name, arguments))
                raise BadInputError("No stub has these arguments.")
            stub = next((stub for stub in stubs if stub.has_outcome), stubs[0])
            await asyncio.sleep(stub.delay_s)
            if stub.error:
                raise BadInputError(stub.error)
            return stub.result

        return replace(tool, run=run_tool, check=tool.check and self._wrap_check(tool.name, tool.check))

    def _wrap_check(self, name: str, check: Tool) -> Tool:
        async def run_check(context: ToolContext, arguments: dict[str, Any]) -> Any:
            for stub in self._stubs:  # a check has only some of the tool's parameters
                expected = {key: value for key, value in stub.arguments.items() if key in arguments}
                if stub.tool == name and stub.check is not None and has_arguments(arguments, expected):
                    return stub.check
            with self._record_exception(check.name):
                return await check.run(context, arguments)

        return replace(check, run=run_check)

    @contextmanager
    def _record_exception(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            self.exceptions.append(f"{name}: {error!r} at {frame.filename}:{frame.lineno}")
            raise

    def _find_stubs(self, name: str, arguments: dict[str, Any]) -> list[Stub]:
        return [stub for stub in self._stubs if stub.tool == name and has_arguments(arguments, stub.arguments)]
