"""The checks of `crosstalk doctor`. Each one uses a configured component as a call would."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from typing import Literal

from crosstalk.cli.reply_checks import FirstTurns
from crosstalk.config import Secrets, Settings
from crosstalk.desk.knowledge.knowledge_base import KnowledgeBase
from crosstalk.dialog.model import Message, Model, Request
from crosstalk.dialog.tools.base import Tool
from crosstalk.dialog.tools.loading import open_tools
from crosstalk.errors import BadInputError, CrosstalkError, ProviderError
from crosstalk.factories import open_knowledge, open_responder
from crosstalk.i18n import get_message
from crosstalk.personas import load_personas
from crosstalk.providers import registry
from crosstalk.providers.errors import ServiceError
from crosstalk.server.teams.routes import check_teams_settings, import_bot_module
from crosstalk.store.expiring_sets import probe_write_access
from crosstalk.store.factory import open_store
from crosstalk.store.interface import Store
from crosstalk.text.normalization import normalize_word
from crosstalk.turns.transcript import CALLER, Word, join_words
from crosstalk.voice.speech import FRAME_BYTES, FRAME_S, LISTEN_RATE_HZ
from crosstalk.webhooks.dispatcher import create_signer

PROVIDER_TIMEOUT_S = 60  # for a response; loading a model may include a download, and has no timeout
_TOOLS_FIX = "use a model that is trained to call tools; if its server ignores them, set llm.tools_in_prompt = true"

type _ProviderCheck = Callable[[Settings], Awaitable[str]]


@dataclass(frozen=True, slots=True)
class CheckResult:
    """The outcome of one check. Its fields are the keys of `crosstalk doctor --json`."""

    check: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    fix: str = ""


class _SkippedError(Exception):
    """A check depends on an earlier one that failed."""


class _InconclusiveError(Exception):
    """A check failed in a way that may not repeat, such as by a model's choice of reply or a fallback's outage."""


class Diagnostics:
    """Checks the components that `settings` select, and passes each outcome to `on_result`."""

    def __init__(self, settings: Settings, on_result: Callable[[CheckResult], None]) -> None:
        self._providers = registry.select_providers(settings)
        # A fallback would hide the failure of the primary provider, so each is checked by itself.
        without_fallbacks = {
            section: getattr(settings, section).model_copy(update={"fallback": None}) for section in self._providers
        }
        self._settings = settings.model_copy(update=without_fallbacks)
        self._fallbacks = {section: registry.get_fallback_settings(settings, section) for section in self._providers}
        self._on_result = on_result
        self._stack = AsyncExitStack()
        self._language: str = settings.dialog.language
        self._store: Store | None = None
        self._knowledge: KnowledgeBase | None = None
        self._user_tools: Sequence[Tool] = ()
        self._model: Model | None = None
        self._first_turns: FirstTurns | None = None
        self._phrase_text = get_message("doctor.phrase", self._language)
        self._phrase_pcm = b""

    async def run_checks(self) -> None:
        """Run every check. A failure is reported, and does not stop the others."""
        url = self._settings.store.url
        store_fix = (
            "start MongoDB, or correct store.url" if url else "name a directory that you can write to with --data"
        )
        self._on_result(
            await self._run_check("settings", self._check_settings, "correct [dialog] in the settings file")
        )
        if self._settings.webhooks:
            self._on_result(
                await self._run_check("webhooks", self._check_webhooks, "set it in the environment or .env")
            )
        if self._settings.teams.client_id:
            self._on_result(await self._run_check("teams", self._check_teams, "compare [teams] with the Azure Bot"))
        speech = asyncio.create_task(self._check_speech())  # concurrently, because loading models is slow
        async with self._stack:
            self._on_result(await self._run_check("store", self._check_store, store_fix))
            self._on_result(
                await self._run_check("documents", self._check_documents, "check [knowledge] and the network")
            )
            if self._providers["llm"] != "local":  # a server on this machine would be timed while models load
                await speech
            llm_results = [await self._run_provider_check("replies", "llm", self._check_llm, self._settings)]
            if self._first_turns and self._first_turns.tools:
                llm_results.append(await self._run_check("tools", self._check_tool_calls, _TOOLS_FIX))
            llm_results += await self._check_fallback("llm", self._check_llm)
        for check_result in (*await speech, *llm_results):
            self._on_result(check_result)
        for check_result in await self._check_section("prediction", "prediction", self._check_predictor):
            self._on_result(check_result)

    async def _check_speech(self) -> list[CheckResult]:
        tts_results = await self._check_section("voice", "tts", self._check_tts)
        return tts_results + await self._check_section("recognition", "stt", self._check_stt)

    async def _check_section(self, name: str, section: str, check: _ProviderCheck) -> list[CheckResult]:
        primary_result = await self._run_provider_check(name, section, check, self._settings)
        return [primary_result, *await self._check_fallback(section, check)]

    async def _check_fallback(self, section: str, check: _ProviderCheck) -> list[CheckResult]:
        """Return the result for the fallback of `section`, if it has one.

        Invalid settings fail, because the server would not start. An outage is a warning, because calls would work.
        """

        async def check_leniently(settings: Settings) -> str:
            try:
                return await check(settings)
            except ServiceError as error:
                raise _InconclusiveError(str(error)) from None

        if not (settings := self._fallbacks[section]):
            return []
        return [await self._run_provider_check(f"{section} fallback", section, check_leniently, settings)]

    async def _run_provider_check(
        self, name: str, section: str, check: _ProviderCheck, settings: Settings
    ) -> CheckResult:
        return await self._run_check(name, partial(check, settings), self._suggest_fix(section, settings))

    async def _run_check(self, name: str, check: Callable[[], Awaitable[str]], fix: str) -> CheckResult:
        try:
            return CheckResult(name, "ok", await check())
        except _SkippedError as reason:
            return CheckResult(name, "skipped", str(reason))
        except _InconclusiveError as reason:
            return CheckResult(name, "warning", str(reason), fix)
        except TimeoutError:
            return CheckResult(name, "failed", f"no answer in {PROVIDER_TIMEOUT_S} s", fix)
        except Exception as error:  # a provider of the user's own may raise anything, and the rest are still checked
            detail = str(error) if isinstance(error, CrosstalkError) else f"unexpected {type(error).__name__}"
            return CheckResult(name, "failed", detail, fix)

    def _suggest_fix(self, section: str, settings: Settings) -> str:
        provider = registry.select_providers(settings)[section]
        if provider == "local":
            return "check [embedded]; the first start also needs huggingface.co and 3 GB of free disk"
        default_key = f"{provider}_api_key"
        key = getattr(settings, section).api_key_env or (default_key in Secrets.model_fields and default_key.upper())
        key_hint = f"{key} in the environment or .env, and " if key else ""
        if settings is not self._settings:
            return f"check {key_hint}{section}.fallback in the settings"
        return f'check {key_hint}[{section}] in the settings; or set {section}.provider = "local", which needs no key'

    async def _check_settings(self) -> str:
        personas = load_personas(self._settings.dialog)
        async with open_tools(self._settings) as tools:
            self._user_tools = tools
            keys = [name.upper() for name, value in self._settings.secrets if value]
            return f"personas: {', '.join(personas)}; own tools: {len(tools)}; keys: {', '.join(keys) or 'none'}"

    async def _check_webhooks(self) -> str:
        create_signer(self._settings)
        return f"signed for {', '.join(receiver.origin for receiver in self._settings.webhooks)}; nothing was sent"

    async def _check_teams(self) -> str:
        if not check_teams_settings(self._settings):
            raise BadInputError("teams.client_id is set, but TEAMS_CLIENT_SECRET is not")
        import_bot_module()
        from crosstalk.server.teams.credentials import check_credentials

        async with asyncio.timeout(PROVIDER_TIMEOUT_S):
            return await check_credentials(self._settings)

    async def _check_store(self) -> str:
        store = await self._stack.enter_async_context(open_store(self._settings))
        await probe_write_access(store)
        self._store = store
        return f"{'MongoDB' if self._settings.store.url else f'SQLite in {self._settings.data}'} can be written"

    async def _check_documents(self) -> str:
        if not self._store:
            raise _SkippedError("needs the store")
        self._knowledge = await self._stack.enter_async_context(open_knowledge(self._settings, self._store))
        await self._knowledge.check_models(self._language if self._providers["llm"] == "local" else None)
        count = len(await self._store.list_documents())
        return f"{count} stored" if count else "none yet; add some with: crosstalk knowledge add FILE"

    async def _check_tts(self, settings: Settings) -> str:
        async with registry.open_tts(settings) as tts:
            voice_choice = next(
                (voice_choice for voice_choice in tts.choices() if voice_choice.language == self._language), None
            )
            if not voice_choice:
                raise ProviderError(
                    f'no voice speaks "{self._language}"; Japanese with no key needs: pip install ".[ja]"'
                )
            async with asyncio.timeout(PROVIDER_TIMEOUT_S), tts.speak(voice_choice.id, LISTEN_RATE_HZ) as speaking:
                chunks = [speech async for speech in speaking.say(self._phrase_text, urgent=True)]
        if not (pcm := b"".join(speech.pcm for speech in chunks)):
            raise ProviderError("the voice gave no audio")
        self._phrase_pcm = self._phrase_pcm or pcm
        timing = "with" if any(speech.marks or speech.word_ends_s for speech in chunks) else "without"
        details = f"in {len(pcm) / FRAME_BYTES * FRAME_S:.1f} s, {timing} word timestamps"
        return f'{registry.select_providers(settings)["tts"]}: {voice_choice.name} said "{self._phrase_text}" {details}'

    async def _check_stt(self, settings: Settings) -> str:
        provider, silence = registry.select_providers(settings)["stt"], bytes(10 * FRAME_BYTES)
        pcm = silence + self._phrase_pcm + silence
        frame_offsets = range(0, len(pcm) - FRAME_BYTES + 1, FRAME_BYTES)
        words: list[Word] = []
        async with (
            registry.open_stt(settings) as stt,
            asyncio.timeout(PROVIDER_TIMEOUT_S),
            stt.listen(self._language) as listening,
        ):
            if not self._phrase_pcm:
                raise _SkippedError(f"{provider}: opened, but there is no voice to give it a phrase")
            for start in frame_offsets:
                listening.hear(pcm[start : start + FRAME_BYTES], len(silence) <= start < len(pcm) - len(silence) // 2)
                if provider != "local":  # a streaming service takes audio no faster than it is spoken
                    await asyncio.sleep(FRAME_S)
            listening.finalize()
            async for result in listening.results():
                words += result.words if result.final else ()
                if result.final and result.until >= (len(frame_offsets) - 10) * FRAME_S:
                    break
        transcript = join_words(words)
        if SequenceMatcher(None, normalize_word(transcript), normalize_word(self._phrase_text)).ratio() < 0.6:
            raise ProviderError(f'heard "{transcript}", which is not what the voice said')
        label = " ".join(filter(None, (provider, getattr(stt, "model_name", None))))
        return f'{label}: heard "{transcript}"'

    async def _check_llm(self, settings: Settings) -> str:
        if not (self._store and self._knowledge):
            raise _SkippedError("needs the documents")
        model = self._model = await self._stack.enter_async_context(open_responder(settings, self._knowledge))
        if model.generative:
            first_turns = FirstTurns(settings, model, PROVIDER_TIMEOUT_S + settings.llm.timeout_s)
            detail = await first_turns.run_first_turn(self._store, self._knowledge, self._user_tools)
            self._first_turns = first_turns
            return f"{registry.select_providers(settings)['llm']}: {detail}"
        question = Message("user", "What is the capital of France?")
        request = Request("Answer in one short sentence.", [question], sampling={"max_tokens": 32})
        async with asyncio.timeout(PROVIDER_TIMEOUT_S):
            chunks = [chunk async for chunk in model.reply(request) if isinstance(chunk, str)]
        if not (reply := " ".join("".join(chunks).split())):
            raise ProviderError("the model gave an empty reply")
        return f'{registry.select_providers(settings)["llm"]}: to "{question.content}" it said "{reply}"'

    async def _check_tool_calls(self) -> str:
        assert self._first_turns
        is_in_prompt = getattr(self._model, "has_tools_in_prompt", False)
        if detail := await self._first_turns.run_tool_turn():
            return detail + ("; the tools are described in the prompt" if is_in_prompt else "")
        if is_in_prompt:
            raise ProviderError(
                "the server has no tool support, and the model called no tool that its prompt describes"
            )
        raise _InconclusiveError(f"the model did not call {self._first_turns.tools[0].name} when it was asked to")

    async def _check_predictor(self, settings: Settings) -> str:
        question = "can you tell me where my order is"
        words = [Word(CALLER, text, 0.25 * index, 0.25 * (index + 1)) for index, text in enumerate(question.split())]
        provider = registry.select_providers(settings)["prediction"]
        async with registry.open_predictor(settings) as predictor, asyncio.timeout(PROVIDER_TIMEOUT_S):
            probability = (await predictor.open().predict(words)).p_change
        return f'{provider}: {probability:.0%} chance of a speaker change after "{question}"'
