"""Selects and opens the providers that the settings name.

A provider's module is imported only if it is selected. Each `_load_*` function blocks, and so runs in a thread.
"""

import asyncio
import inspect
import logging
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from crosstalk.config import Settings
from crosstalk.config.providers import ProviderSettings
from crosstalk.dialog.model import Model
from crosstalk.errors import BadInputError
from crosstalk.nlu.classifier import IntentClassifier
from crosstalk.resources import import_user_object
from crosstalk.turns.prediction import Predictor
from crosstalk.voice.frontend.speakers import SpeakerEncoder
from crosstalk.voice.speech import Recogniser, Voice

if TYPE_CHECKING:
    from crosstalk.nlu.retrieval_models import Embedder, Reranker

log = logging.getLogger(__name__)

type _Loader[P] = Callable[[Settings], AbstractAsyncContextManager[P]]

_DEEPGRAM_MAX_STREAMS = {"stt": 50, "tts": 45}  # diarized streams and Aura connections on a pay-as-you-go project
_DEEPGRAM_MAX_UNDIARIZED_STREAMS = 150
_DEEPGRAM_HOST = re.compile(r"api\.(\w+\.)?deepgram\.com")
_PRIMARY_ONLY_RESETS: dict[str, dict[str, object]] = {"stt": {"streaming": None}, "llm": {"parameters": {}}}


def _load_local_stt(settings: Settings) -> AbstractAsyncContextManager[Recogniser]:
    from crosstalk.providers.local.stt.provider import load_local_stt

    if model := settings.stt.model:
        log.warning('stt.model "%s" is unused, because STT is local: set stt.provider and that service\'s key', model)
    return nullcontext(load_local_stt(settings))


def _load_deepgram_stt(settings: Settings) -> AbstractAsyncContextManager[Recogniser]:
    from crosstalk.providers.deepgram.flux import FluxSTT
    from crosstalk.providers.deepgram.stt import DeepgramSTT

    return nullcontext(FluxSTT(settings) if settings.stt.uses_flux else DeepgramSTT(settings))


def _load_openai_stt(settings: Settings) -> AbstractAsyncContextManager[Recogniser]:
    from crosstalk.providers.openai.stt import open_openai_stt

    return open_openai_stt(settings)


def _load_local_tts(settings: Settings) -> AbstractAsyncContextManager[Voice]:
    from crosstalk.providers.local.tts.provider import load_local_tts

    return nullcontext(load_local_tts(settings))


def _load_deepgram_tts(settings: Settings) -> AbstractAsyncContextManager[Voice]:
    from crosstalk.providers.deepgram.tts import DeepgramTTS

    return nullcontext(DeepgramTTS(settings))


def _load_cartesia_tts(settings: Settings) -> AbstractAsyncContextManager[Voice]:
    from crosstalk.providers.cartesia import CartesiaTTS

    return nullcontext(CartesiaTTS(settings))


def _load_elevenlabs_tts(settings: Settings) -> AbstractAsyncContextManager[Voice]:
    from crosstalk.providers.elevenlabs import ElevenLabsTTS

    return nullcontext(ElevenLabsTTS(settings))


def _load_openai_tts(settings: Settings) -> AbstractAsyncContextManager[Voice]:
    from crosstalk.providers.openai.tts import open_openai_tts

    return open_openai_tts(settings)


def _load_local_llm(settings: Settings) -> Model:
    from crosstalk.providers.local.llama.llm import load_llama_llm

    return load_llama_llm(settings)


def _load_openai_llm(settings: Settings) -> AbstractAsyncContextManager[Model]:
    from crosstalk.providers.openai.llm import open_openai_llm

    return open_openai_llm(settings)


def _load_local_predictor(settings: Settings) -> AbstractAsyncContextManager[Predictor]:
    from crosstalk.providers.local.turn_model.predictor import load_predictor

    return nullcontext(load_predictor(settings))


def _load_openai_predictor(settings: Settings) -> AbstractAsyncContextManager[Predictor]:
    from crosstalk.providers.openai.turn_model import open_openai_predictor

    return open_openai_predictor(settings)


@dataclass(frozen=True, slots=True)
class _ProviderKind[P]:
    """The providers of one settings section, all of which implement the protocol `P`."""

    section: Literal["stt", "tts", "llm", "prediction"]
    loaders: dict[str, _Loader[P]]
    """The built-in providers, by name."""
    required_members: tuple[str, ...]
    """The attributes that a user's provider class must have."""
    create_fallback: Callable[[P, P], P]


def select_providers(settings: Settings) -> dict[str, str]:
    """Return the selected provider's name for each of "stt", "tts", "llm" and "prediction"."""

    def select_provider(section: ProviderSettings, hosted_name: str, api_key: object) -> str:
        return section.provider or (hosted_name if api_key or section.base_url or section.api_key_env else "local")

    return {
        "stt": select_provider(settings.stt, "deepgram", settings.secrets.deepgram_api_key),
        "tts": select_provider(settings.tts, "deepgram", settings.secrets.deepgram_api_key),
        "llm": select_provider(settings.llm, "openai", settings.secrets.openai_api_key),
        "prediction": settings.prediction.provider,
    }


def get_fallback_settings(settings: Settings, section_name: str) -> Settings | None:
    """Return `settings` with the fallback of the section `section_name` as its provider, or None if it has none."""
    section: ProviderSettings = getattr(settings, section_name)
    if not section.fallback:
        return None
    changes = dict(section.fallback) | _PRIMARY_ONLY_RESETS.get(section_name, {}) | {"fallback": None}
    return settings.model_copy(update={section_name: section.model_copy(update=changes)})


def get_stream_quota(settings: Settings) -> int | None:
    """Return how many concurrent calls the STT and TTS providers allow over all workers, or None for no limit."""
    providers = select_providers(settings)
    limits = _DEEPGRAM_MAX_STREAMS | ({} if _has_diarization(settings) else {"stt": _DEEPGRAM_MAX_UNDIARIZED_STREAMS})
    quotas = [
        section.max_streams or (limits[name] if providers[name] == "deepgram" and _is_deepgram_cloud(section) else 0)
        for name, section in (("stt", settings.stt), ("tts", settings.tts))
    ]
    return min(filter(None, quotas), default=None)


def _has_diarization(settings: Settings) -> bool:
    """Return whether the STT provider tells speakers apart itself."""
    return select_providers(settings)["stt"] == "deepgram" and settings.stt.diarize and not settings.stt.uses_flux


def _is_deepgram_cloud(section: ProviderSettings) -> bool:
    """Return whether `section` uses Deepgram's shared service, at its default or a regional address."""
    return not section.base_url or bool(_DEEPGRAM_HOST.fullmatch(urlsplit(section.base_url).hostname or ""))


def open_stt(settings: Settings) -> AbstractAsyncContextManager[Recogniser]:
    """Open the STT provider, with its fallback if one is configured."""
    from crosstalk.providers.fallback import FallbackSTT

    loaders: dict[str, _Loader[Recogniser]]
    loaders = {"local": _load_local_stt, "deepgram": _load_deepgram_stt, "openai": _load_openai_stt}
    return _open_provider(settings, _ProviderKind("stt", loaders, ("listen", "lag_s"), FallbackSTT))


def load_speaker_encoder(settings: Settings) -> SpeakerEncoder | None:
    """Return the speaker encoder, or None if the STT provider and any fallback have their own diarization. Blocks."""
    from crosstalk.providers.local.speaker_encoder import LocalSpeakerEncoder

    fallback = get_fallback_settings(settings, "stt")
    return None if _has_diarization(settings) and _has_diarization(fallback or settings) else LocalSpeakerEncoder()


def open_tts(settings: Settings) -> AbstractAsyncContextManager[Voice]:
    """Open the TTS provider, with its fallback if one is configured."""
    from crosstalk.providers.fallback import FallbackTTS

    loaders: dict[str, _Loader[Voice]] = {
        "local": _load_local_tts,
        "deepgram": _load_deepgram_tts,
        "cartesia": _load_cartesia_tts,
        "elevenlabs": _load_elevenlabs_tts,
        "openai": _load_openai_tts,
    }
    return _open_provider(settings, _ProviderKind("tts", loaders, ("speak", "choices"), FallbackTTS))


def open_predictor(settings: Settings) -> AbstractAsyncContextManager[Predictor]:
    """Open the end-of-turn predictor, with its fallback if one is configured."""
    from crosstalk.providers.fallback import FallbackPredictor

    loaders: dict[str, _Loader[Predictor]] = {"local": _load_local_predictor, "openai": _load_openai_predictor}
    members = ("open", "knows", "predict_all")
    return _open_provider(settings, _ProviderKind("prediction", loaders, members, FallbackPredictor))


def open_llm(
    settings: Settings, wrap_local: Callable[[Model], Model] = lambda llm: llm
) -> AbstractAsyncContextManager[Model]:
    """Open the LLM, with its fallback if one is configured.

    `wrap_local` is applied to the local LLM, whether it is the primary provider or the fallback.
    """
    from crosstalk.providers.fallback import FallbackLLM

    loaders: dict[str, _Loader[Model]] = {
        "local": lambda settings: nullcontext(wrap_local(_load_local_llm(settings))),
        "openai": _load_openai_llm,
    }
    members = ("reply", "generative")
    return _open_provider(settings, _ProviderKind("llm", loaders, members, FallbackLLM))


def open_embedder(settings: Settings) -> AbstractAsyncContextManager[Embedder]:
    """Open the embedding model. A local one loads its weights on first use."""
    if settings.knowledge.embeddings == "openai":
        from crosstalk.providers.openai.embeddings import open_openai_embedder

        return open_openai_embedder(settings)
    from crosstalk.providers.local.retrieval import DEFAULT_EMBEDDER, LocalEmbedder

    return nullcontext(LocalEmbedder(settings.knowledge.embeddings_model or DEFAULT_EMBEDDER))


def create_intent_classifier() -> IntentClassifier:
    """Return the intent classifier. It always uses the local embedder for which its weights were trained."""
    from crosstalk.providers.local.retrieval import LocalEmbedder

    return IntentClassifier(LocalEmbedder())


def create_reranker() -> Reranker:
    """Return the reranker, which loads its weights on first use."""
    from crosstalk.providers.local.retrieval import LocalReranker

    return LocalReranker()


@asynccontextmanager
async def _open_provider[P](settings: Settings, kind: _ProviderKind[P]) -> AsyncIterator[P]:
    primary: ProviderSettings = getattr(settings, kind.section).model_copy(
        update={"provider": select_providers(settings)[kind.section]}
    )
    async with AsyncExitStack() as stack:

        async def enter_provider(section: ProviderSettings) -> P:
            name, provider_settings = str(section.provider), settings.model_copy(update={kind.section: section})
            if loader := kind.loaders.get(name):
                return await stack.enter_async_context(await asyncio.to_thread(loader, provider_settings))
            return await stack.enter_async_context(_open_user_provider(provider_settings, kind, name))

        provider = await enter_provider(primary)
        if fallback := get_fallback_settings(settings, kind.section):
            provider = kind.create_fallback(provider, await enter_provider(getattr(fallback, kind.section)))
        yield provider


@asynccontextmanager
async def _open_user_provider[P](settings: Settings, kind: _ProviderKind[P], name: str) -> AsyncIterator[P]:
    """Instantiate the "module:Class" in `name`, and enter it if it is an async context manager."""

    def create_provider() -> Any:
        try:
            factory = import_user_object(name)
            inspect.signature(factory).bind(settings)
        except (ImportError, AttributeError, ValueError, TypeError, SyntaxError) as error:
            raise BadInputError(f"{kind.section}.provider: cannot load {name}(settings): {error}") from None
        return factory(settings)

    async with AsyncExitStack() as stack:
        provider = await asyncio.to_thread(create_provider)
        if isinstance(provider, AbstractAsyncContextManager):
            entered = await stack.enter_async_context(provider)
            provider = provider if entered is None else entered
        if missing := [member for member in kind.required_members if not hasattr(provider, member)]:
            raise BadInputError(f"{kind.section}.provider: {name} lacks {', '.join(missing)}")
        yield provider
