"""The composition root: it opens the store, the providers, the desk and the agent that one process shares."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from crosstalk.config import Settings
from crosstalk.desk.knowledge.knowledge_base import KnowledgeBase
from crosstalk.desk.orders.access import OrderAccess
from crosstalk.desk.orders.api import grant_order_access
from crosstalk.desk.orders.lookup_tool import build_order_tools
from crosstalk.desk.policy import create_agent
from crosstalk.desk.speech_options import StoredSpeechOptions
from crosstalk.desk.traced_retriever import TracedRetriever
from crosstalk.desk.trial import TrialAnswer, answer_trial_question
from crosstalk.desk.turn_taking import add_dictation_cues
from crosstalk.desk.vocabulary import list_vocabulary
from crosstalk.dialog.agent import Agent
from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.hooks import Hooks
from crosstalk.dialog.masking import build_context
from crosstalk.dialog.model import Message, Model
from crosstalk.dialog.tools.base import Tool
from crosstalk.dialog.tools.loading import open_tools
from crosstalk.errors import BadInputError, CrosstalkError
from crosstalk.factories import open_knowledge, open_responder
from crosstalk.personas import Persona, load_personas
from crosstalk.providers import registry
from crosstalk.store.circuit_breaker import FailFastStore
from crosstalk.store.factory import open_store
from crosstalk.store.interface import ConversationStore, OrderReader, Store
from crosstalk.tasks import BackgroundTasks, run_in_background
from crosstalk.text.spoken.verbalizer import load_locale_data
from crosstalk.tracing import open_tracing
from crosstalk.turns.events import InterruptMode
from crosstalk.voice.audio_recorder import AudioRecorder, AudioWriters
from crosstalk.voice.pipeline import SpeechProviders
from crosstalk.voice.takeover_pipeline import TakeoverPipeline
from crosstalk.voice.transport import Transport
from crosstalk.webhooks.outbox import Outbox

_AUDIO_DRAIN_TIMEOUT_S = 10.0


@dataclass(frozen=True, slots=True)
class Runtime:
    """The open services of one process. `open_runtime` creates it."""

    settings: Settings
    store: Store
    fail_fast_store: ConversationStore
    """`store` with a timeout and a circuit breaker, for operations that a customer waits for."""
    knowledge: KnowledgeBase
    orders: OrderReader
    """The orders that the agent reads: those of `store`, or of `orders.source`."""
    agent: Agent
    model: Model
    tools: Sequence[Tool]
    _speech_providers: SpeechProviders | None
    _audio_writers: AudioWriters

    @property
    def speech_providers(self) -> SpeechProviders:
        """The STT, TTS and turn predictor."""
        assert self._speech_providers, "the runtime was opened with speech=False"
        return self._speech_providers

    async def answer_question(self, question: str, history: Sequence[Message] = ()) -> TrialAnswer:
        """Return how chat would answer `question` from the documents after `history`. Nothing is stored."""
        return await answer_trial_question(self.agent, self.knowledge, question, history)

    def has_voice(self, language: str) -> bool:
        """Return True if the TTS has a voice for `language`."""
        return bool(self._list_voice_ids(language))

    def select_voice(self, persona: Persona, language: str) -> str:
        """Return the ID of the voice of `persona`, or else the default of `language`. Raises `BadInputError`."""
        if not (voice_ids := self._list_voice_ids(language)):
            raise BadInputError(f"There is no voice for the language {language!r}.")
        return persona.voice if persona.voice in voice_ids else voice_ids[0]

    def create_pipeline(
        self,
        conversation: Conversation,
        transport: Transport,
        voice: str | None = None,
        interrupt: InterruptMode | None = None,
        greet: bool = True,
        send_predictions: bool = False,
    ) -> TakeoverPipeline:
        """Return the pipeline of a call over `transport`. Raises `BadInputError` if its language has no voice.

        `voice` and `interrupt` default to the persona's values, and then to the settings.
        """
        persona, language = conversation.persona, conversation.session.language
        default_voice = self.select_voice(persona, language)
        audio_recorder = None
        if self.settings.store.keep_audio:
            audio_recorder = AudioRecorder(transport.sample_rate, self._open_audio_sink(conversation))
        conversation.mark_as_call()
        return TakeoverPipeline(
            self.speech_providers,
            conversation,
            transport,
            add_dictation_cues(self.settings.turns.build_turn_options(interrupt or persona.interrupt)),
            voice or default_voice,
            greet=greet,
            send_predictions=send_predictions,
            audio_recorder=audio_recorder,
            context=build_context(conversation.history),
            load_vocabulary=lambda: self._list_vocabulary(persona.grounded, language),
        )

    async def _list_vocabulary(self, is_grounded: bool, language: str) -> list[str]:
        uses_catalog = is_grounded and self.settings.stt.catalog_keyterms
        shop_names = await list_vocabulary(self.fail_fast_store, self.knowledge, language) if uses_catalog else []
        return [*self.settings.stt.keyterms, *shop_names]

    def _list_voice_ids(self, language: str) -> list[str]:
        return [voice.id for voice in self.speech_providers.tts.choices() if voice.language == language]

    def _open_audio_sink(self, conversation: Conversation) -> Callable[[bytes], None]:
        session_id = conversation.session.id

        async def append_audio(pcm: bytes) -> None:
            if conversation.loss_reason == "deleted":
                raise CrosstalkError("the audio is not stored: the session was deleted")
            await self.store.add_audio(session_id, pcm)

        return self._audio_writers.open_sink(
            conversation,
            append_audio,
            lambda: self.store.get_audio_size(session_id),
            lambda: conversation.loss_reason == "replaced",
        )


@asynccontextmanager
async def open_runtime(
    settings: Settings,
    speech: bool = True,
    tools: Sequence[Tool] = (),
    hooks: Hooks | None = None,
    *,
    store: Store | None = None,
    wrap_tool: Callable[[Tool], Tool] = lambda tool: tool,
) -> AsyncIterator[Runtime]:
    """Open the services that `settings` select. If `speech` is False, no STT, TTS or turn predictor is loaded.

    `store` replaces the store of `settings`, and `wrap_tool` is applied to every tool. Scenarios use both.
    """
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        await enter(open_tracing(include_text=settings.traces.include_text))
        store = store or await enter(open_store(settings))
        knowledge = await enter(open_knowledge(settings, store))
        classifier = registry.create_intent_classifier()
        await enter(run_in_background(classifier.warm_up()))
        language, preloads_retrieval = settings.dialog.language, _has_grounded_default(settings)
        if preloads_retrieval:  # concurrently with the other models; the second call below raises any error
            is_local_llm = registry.select_providers(settings)["llm"] == "local"
            await enter(run_in_background(knowledge.warm_up(language if is_local_llm else None)))
        retriever = TracedRetriever(knowledge)
        model = await enter(open_responder(settings, retriever))
        fail_fast_store = FailFastStore(store, Outbox(store, settings.webhooks) if settings.webhooks else None)
        order_access = OrderAccess(store, settings, fail_fast_store)
        order_tools = build_order_tools(order_access, knowledge.is_product_code)
        user_tools = [grant_order_access(tool, order_access) for tool in (*await enter(open_tools(settings)), *tools)]
        all_tools = [wrap_tool(tool) for tool in (*order_tools, *user_tools)]
        agent = await enter(create_agent(settings, fail_fast_store, model, retriever, classifier, all_tools, hooks))
        speech_providers = None
        if speech:
            stt, tts = await enter(registry.open_stt(settings)), await enter(registry.open_tts(settings))
            predictor = await enter(registry.open_predictor(settings))
            speaker_encoder = await asyncio.to_thread(registry.load_speaker_encoder, settings)
            load_options = StoredSpeechOptions(store).load_options
            await asyncio.gather(load_options(), asyncio.to_thread(load_locale_data))
            speech_providers = SpeechProviders(
                stt, tts, predictor, speaker_encoder=speaker_encoder, load_speech_options=load_options
            )
        await classifier.warm_up()
        if preloads_retrieval:
            await knowledge.warm_up(None if model.generative else language)
        audio_tasks = BackgroundTasks()
        stack.push_async_callback(audio_tasks.drain_tasks, _AUDIO_DRAIN_TIMEOUT_S)
        audio_writers = AudioWriters(audio_tasks.start_task)
        yield Runtime(
            settings,
            store,
            fail_fast_store,
            knowledge,
            order_access.source,
            agent,
            model,
            all_tools,
            speech_providers,
            audio_writers,
        )


def _has_grounded_default(settings: Settings) -> bool:
    """Return True if a session that names no persona, on any channel, searches the documents."""
    default_names = settings.dialog.persona, settings.teams.persona
    return any(persona.grounded for name, persona in load_personas(settings.dialog).items() if name in default_names)
