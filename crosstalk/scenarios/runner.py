"""`ScenarioRunner`, the synchronous interface to scenarios for pytest and for `crosstalk test`."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from os import PathLike, fspath
from typing import Self

from anyio.from_thread import start_blocking_portal

from crosstalk.config import Settings, load_settings
from crosstalk.dialog.tools.base import Tool
from crosstalk.errors import BadInputError
from crosstalk.scenarios.executor import open_executor
from crosstalk.scenarios.reports import format_diff
from crosstalk.scenarios.results import ScenarioResult
from crosstalk.scenarios.schema import load_scenario


class ScenarioRunner:
    """A context manager that loads an agent once and runs scenario files against it, without writing to its store.

    `settings` and `tools` are those of `Crosstalk`. With `voice`, the turns are spoken through the voice pipeline. With
    `sample`, the agent also sees the sample shop. The agent runs on an event loop in a thread of its own.
    """

    def __init__(
        self, settings: Settings | None = None, *, tools: Sequence[Tool] = (), voice: bool = False, sample: bool = False
    ) -> None:
        if not all(isinstance(tool, Tool) for tool in tools):
            raise BadInputError("each of the tools needs the decorator @crosstalk.tool")
        self._open_executor = partial(open_executor, settings or load_settings(), tools, voice=voice, sample=sample)
        self._stack = ExitStack()
        self._is_open = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._portal = stack.enter_context(start_blocking_portal())
            self._executor = stack.enter_context(self._portal.wrap_async_context_manager(self._open_executor()))
            self._stack = stack.pop_all()
        self._is_open = True
        return self

    def __exit__(self, *_: object) -> None:
        self._is_open = False
        self._stack.close()

    def run_scenario(self, file: str | PathLike[str]) -> ScenarioResult:
        """Run the scenario in `file`, and return its result. Raises `BadInputError` if the file is invalid."""
        if not self._is_open:
            raise BadInputError("the runner is not open: use it as `with ScenarioRunner() as runner:`")
        future = self._portal.start_task_soon(self._executor.run_scenario, load_scenario(file), fspath(file))
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    def assert_passes(self, file: str | PathLike[str]) -> ScenarioResult:
        """Do as `run_scenario`, but raise `AssertionError` with the conversation's diff unless the scenario passes."""
        __tracebackhide__ = True  # pytest then shows the caller's line
        result = self.run_scenario(file)
        if not result.passed:
            raise AssertionError(format_diff(result))
        return result
