"""The execution of scenarios, one at a time, on a runtime over a sandbox store."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from datetime import datetime
from difflib import get_close_matches
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from zoneinfo import ZoneInfo

import time_machine

from crosstalk.config import Settings
from crosstalk.desk.sample_data import install_sample
from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.tools.base import Tool
from crosstalk.errors import BadInputError, CrosstalkError, ProviderError
from crosstalk.i18n import list_translations
from crosstalk.nlu.embedding_cache import EmbeddingCache
from crosstalk.runtime import Runtime, open_runtime
from crosstalk.scenarios.assertions import find_failures, format_call
from crosstalk.scenarios.chat_client import ChatClient
from crosstalk.scenarios.customer_voice import CustomerVoice, create_customer_voice
from crosstalk.scenarios.matching import contains_text
from crosstalk.scenarios.results import Failure, ScenarioResult
from crosstalk.scenarios.sandbox import SandboxStore, open_sandbox
from crosstalk.scenarios.schema import CustomerTurn, Scenario, escape_pauses
from crosstalk.scenarios.simulation import generate_customer_turn, judge_conversation
from crosstalk.scenarios.stubs import ToolInterceptor
from crosstalk.scenarios.voice_client import VoiceClient


class ScenarioExecutor:
    """Runs scenarios on `runtime`: by voice if `voice` is given, and otherwise in chat."""

    def __init__(
        self, runtime: Runtime, store: SandboxStore, interceptor: ToolInterceptor, voice: CustomerVoice | None
    ) -> None:
        self._runtime, self._store, self._interceptor, self._voice = runtime, store, interceptor, voice
        self._run_count = 0

    async def run_scenario(self, scenario: Scenario, file: str) -> ScenarioResult:
        """Run `scenario`, which was loaded from `file`. A `CrosstalkError` becomes the result's `error`."""
        result = ScenarioResult(scenario.name, file, "voice" if self._voice else "chat")
        start_time = monotonic()
        self._store.restore_checkpoint()
        self._interceptor.start_scenario(scenario.stubs)
        try:
            self._validate_scenario(scenario)
            with _set_clock(scenario.now, (await self._store.get_shop()).time_zone):
                await self._run_conversation(scenario, result)
            await self._evaluate_assertions(scenario, result)
            _check_llm_answered(result)
        except CrosstalkError as error:
            result.error = str(error)
        except TimeoutError:
            result.error = f"no reply within timeout_s = {scenario.timeout_s:g}"
        result.duration_s = round(monotonic() - start_time, 3)
        return result

    def _validate_scenario(self, scenario: Scenario) -> None:
        """Refuse a mistyped tool, whose `not_called` would always hold and whose stub would let the real one run."""
        names = [tool.name for tool in self._runtime.tools]
        for name in scenario.iterate_tool_names():
            if name not in names:
                hints = [f"did you mean {match}?" for match in get_close_matches(name, names, n=1)]
                hint = hints[0] if hints else f"the agent has {', '.join(names)}"
                raise BadInputError(f"unknown tool {name!r}: {hint}")
        if scenario.needs_llm and not self._runtime.model.generative:
            raise BadInputError("goal and judge need a hosted LLM: set OPENAI_API_KEY, or [llm] in the settings")

    async def _run_conversation(self, scenario: Scenario, result: ScenarioResult) -> None:
        self._run_count += 1
        conversation = await self._runtime.agent.start_conversation(
            channel=scenario.channel,
            mode="voice" if scenario.spoken else result.mode,
            client=scenario.caller_number if scenario.channel == "phone" else f"scenario-{self._run_count}",
            language=scenario.language,
            inquiry=scenario.inquiry,
            persona=scenario.persona,
        )
        try:
            if self._voice:
                client = VoiceClient(self._runtime, self._voice, conversation, scenario, result)
                async with client.open_call():
                    await self._run_turns(scenario, client, conversation, result)
            else:
                await self._run_turns(scenario, ChatClient(conversation, scenario, result), conversation, result)
        finally:
            for turn in result.turns:
                turn.calls = self._interceptor.select_runs(turn.calls)
            result.tool_exceptions = self._interceptor.exceptions

    async def _run_turns(
        self, scenario: Scenario, client: ChatClient | VoiceClient, conversation: Conversation, result: ScenarioResult
    ) -> None:
        async def run_turn(turn: CustomerTurn, next_turn: CustomerTurn | None = None) -> None:
            self._interceptor.add_stubs(turn.stubs)
            await client.run_turn(turn, next_turn)
            result.turns[-1].messages = await self._store.list_messages(conversation.session.id)

        turns = scenario.select_turns(result.mode)
        await client.receive_greeting(turns[0] if turns else None)
        for turn, next_turn in zip_longest(turns, turns[1:]):
            if client.has_ended:
                expected = f"the customer says {turn.text!r}"
                result.final_failures.append(Failure("turns", expected, "the agent had ended the session"))
                return
            await run_turn(turn, next_turn)
        remaining_count = scenario.max_turns
        while scenario.goal and not client.has_ended:
            text, is_last = await generate_customer_turn(self._runtime.model, scenario.goal, result)
            if text and not remaining_count:
                expected = f"the simulated customer finishes within {scenario.max_turns} turns"
                result.final_failures.append(Failure("max_turns", expected, f"they would go on with {text!r}"))
                return
            if text:
                remaining_count -= 1
                await run_turn(CustomerTurn(say=escape_pauses(text)))
            if is_last:
                return

    async def _evaluate_assertions(self, scenario: Scenario, result: ScenarioResult) -> None:
        async def find_judged_failures(criteria: Sequence[str], turn_index: int | None) -> list[Failure]:
            model = self._runtime.model
            return list(filter(None, [await judge_conversation(model, text, result, turn_index) for text in criteria]))

        for index, (expected, turn) in enumerate(zip(scenario.select_turns(result.mode), result.turns, strict=False)):
            turn.failures += find_failures(expected, [turn])
            turn.failures += await find_judged_failures(expected.judge, index)
            for call in turn.calls:
                if (call.name, call.arguments) in self._interceptor.unmatched_calls:
                    actual = format_call(call.name, call.arguments)
                    turn.failures.append(Failure("stubs", f"a stub of {call.name} has the call's arguments", actual))
        result.final_failures += find_failures(scenario.expect, result.turns)
        result.final_failures += await find_judged_failures(scenario.expect.judge, None)


def _check_llm_answered(result: ScenarioResult) -> None:
    """The agent apologizes for a failed LLM, and that reply would satisfy any `not_reply` and `not_called`."""
    for number, turn in enumerate(result.turns, 1):
        if any(contains_text(turn.reply, apology) for apology in list_translations("dialog.cannot_answer")):
            raise ProviderError(f"the agent could not generate its reply to turn {number}; the log names the cause")


def _set_clock(now: datetime | None, time_zone: str) -> AbstractContextManager[object]:
    """Move the wall clock of this process, and so that of the user's tools too. The monotonic clock is unchanged."""
    if now is None:
        return nullcontext()
    return time_machine.travel((now if now.tzinfo else now.replace(tzinfo=ZoneInfo(time_zone))).timestamp())


@asynccontextmanager
async def open_executor(
    settings: Settings, tools: Sequence[Tool] = (), *, voice: bool = False, sample: bool = False
) -> AsyncIterator[ScenarioExecutor]:
    """Open the agent of `settings` with `tools`, over a sandbox. With `sample`, the sandbox has the sample shop."""
    async with AsyncExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="crosstalk-test-")))
        store = await stack.enter_async_context(open_sandbox(settings, directory))
        EmbeddingCache(settings.data).copy_files(directory)
        # The data directory also holds the spool, whose files belong to the real store.
        sandbox_settings = settings.model_copy(
            update={"data": directory, "store": type(settings.store)(), "webhooks": []}
        )
        interceptor = ToolInterceptor()
        runtime = await stack.enter_async_context(
            open_runtime(sandbox_settings, voice, tools, store=store, wrap_tool=interceptor.wrap_tool)
        )
        if sample:
            await install_sample(store, runtime.knowledge)
            store.save_checkpoint()
        customer_voice = create_customer_voice(settings, runtime.speech_providers.tts) if voice else None
        yield ScenarioExecutor(runtime, store, interceptor, customer_voice)
