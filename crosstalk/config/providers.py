"""The settings that select and configure the STT, TTS, LLM and prediction providers, and the embedded models."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from crosstalk.config.base import SettingsSection
from crosstalk.i18n import validate_language

_CLASS_NAME = re.compile(r"[\w.]+:[\w.]+")


def _validate_base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an address that starts with http:// or https://")
    return url.rstrip("/")


BaseUrl = Annotated[str, AfterValidator(_validate_base_url)]
VariableName = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]{0,63}$")]


class ServiceSettings(SettingsSection):
    """A provider and its endpoint."""

    provider: str | None = None
    base_url: BaseUrl | None = None
    """Another URL for the service, such as a server of your own."""
    api_key_env: VariableName | None = None
    """The environment variable that holds this service's API key, if it is not the default one."""
    model: str | None = None
    """The service's name for the model. Unset: the provider's default."""

    @field_validator("provider")
    @classmethod
    def _normalize_provider_name(cls, name: str | None) -> str | None:
        return name if name is None or _CLASS_NAME.fullmatch(name) else name.lower()


def _expand_provider_name(value: object) -> object:
    return {"provider": value} if isinstance(value, str) else value


Fallback = Annotated[ServiceSettings, BeforeValidator(_expand_provider_name)]


class ProviderSettings(ServiceSettings):
    """A provider and its optional fallback. `providers` lists the built-in provider names."""

    providers: ClassVar[tuple[str, ...]]

    fallback: Fallback | None = None
    """Used if the provider fails: a provider's name, or a table of provider, base_url, api_key_env and model."""

    @model_validator(mode="after")
    def _validate_provider_names(self) -> Self:
        if self.fallback and not self.fallback.provider:
            raise ValueError("the fallback names no provider")
        for name in (self.provider, self.fallback and self.fallback.provider):
            if name and name not in self.providers and not _CLASS_NAME.fullmatch(name):
                raise ValueError(f'unknown provider "{name}": use {", ".join(self.providers)} or "module:Class"')
        return self


class STTSettings(ProviderSettings):
    """Speech-to-text (STT)."""

    providers = ("local", "deepgram", "openai")

    provider: str | None = None
    """One of "local", "deepgram", "openai", or your own "module:Class".
    Unset: Deepgram if its key is present, else local."""
    keyterms: list[str] = Field([], max_length=100)
    """Names that STT should favour. They come first in a service's limit."""
    catalog_keyterms: bool = True
    """Also favour the names of the business, its product categories and its products."""
    streaming: bool | None = None
    """OpenAI: use live transcription, and not a file for each speech segment. Unset: inferred from model and server."""
    diarize: bool = True
    """Deepgram Nova: let the service tell speakers apart. If false, a local model does."""
    endpointing_ms: int = Field(10, ge=10, le=2000)
    """Deepgram Nova: the silence after which it finalizes its words. This does not decide when the turn ends."""
    mip_opt_out: bool = True
    """Deepgram: keep callers' audio out of its model improvement programme. Opting out may raise the price."""
    max_streams: int | None = Field(None, ge=1)
    """The number of concurrent streams that your plan allows. Unset: Deepgram's pay-as-you-go limit, else no limit."""

    @property
    def uses_flux(self) -> bool:
        """Whether `model` names one of Deepgram's Flux models, which have their own endpoint."""
        return (self.model or "").startswith("flux")


class VoiceSettings(ServiceSettings):
    """A TTS provider and its voices."""

    voice: str | None = None
    """The default voice, such as "aura-2-apollo-en", Piper's "en_US-lessac-medium", or a voice ID of the service."""
    voices: dict[Annotated[str, AfterValidator(validate_language)], Annotated[str, Field(min_length=1)]] = Field({})
    """Hosted providers: the voice for a language, if it is not `voice`, such as { ja = "jf_alpha" }."""
    timeout_s: float | None = Field(None, gt=0, le=600)
    """Hosted providers: the timeout for the first audio and for each later chunk. Unset: 4 for "openai", else 1.8."""
    sample_rate_hz: int | None = Field(None, ge=8000, le=96_000)
    """Provider "openai": the rate of the server's raw PCM. Unset: the rate in its response headers, or else 24000."""


class TTSSettings(VoiceSettings, ProviderSettings):
    """Text-to-speech (TTS)."""

    providers = ("local", "deepgram", "cartesia", "elevenlabs", "openai")

    provider: str | None = None
    """One of "local", "deepgram", "cartesia", "elevenlabs", "openai" (a compatible server), or your own "module:Class".
    Unset: Deepgram if its key is present."""
    fallback: Annotated[VoiceSettings, BeforeValidator(_expand_provider_name)] | None = None
    """Used if the provider fails: a provider's name, or a table of provider, base_url, api_key_env, model, voice,
    voices, timeout_s and sample_rate_hz."""
    mip_opt_out: bool = True
    """Deepgram: keep the agent's words out of its model improvement programme. Deepgram may charge more for this."""
    max_streams: int | None = Field(None, ge=1)
    """The number of concurrent streams that your plan allows. Unset: 45 on Deepgram's own service, else no limit."""


class LLMSettings(ProviderSettings):
    """The language model (LLM) that generates replies."""

    providers = ("local", "openai")

    provider: str | None = None
    """One of "local", "openai" (any compatible server), or your own "module:Class". Unset: OpenAI if it has a key."""
    timeout_s: float = Field(3.5, gt=0, le=600)
    """The timeout for the first token and for each later one. Raise it for a slow server of your own."""
    thinking_timeout_s: float = Field(10, gt=0, le=600)
    """The time for which a model may think before it writes a word or calls a tool."""
    tools_in_prompt: bool = False
    """Describe the tools in the system prompt, for a server that silently ignores them in a request."""
    parameters: dict[str, Any] = Field({})
    """Added to every request to the server, such as { reasoning_effort = "low" }."""
    log_prompts: bool = False
    """Log each rendered prompt. The prompts contain customers' messages."""


class PredictionSettings(ProviderSettings):
    """End-of-turn prediction."""

    providers = ("local", "openai")

    provider: str = "local"
    """One of "local", "openai" (any compatible server), or your own "module:Class"."""
    timeout_s: float = Field(2, gt=0, le=600)
    """The timeout for one prediction from a server."""


VOICE_NAME_PATTERN = r"^[a-z]{2,3}_[A-Z]{2}-\w+-(x_low|low|medium|high)$"
VoiceName = Annotated[str, Field(pattern=VOICE_NAME_PATTERN)]


class EmbeddedSettings(SettingsSection):
    """The local models, which need no API key."""

    english_stt: Literal["auto", "parakeet", "whisper"] = "auto"
    """The STT model for English. "auto": Parakeet, unless the machine has under 4 GB or `whisper` is changed."""
    parakeet: str = Field("nvidia/parakeet-ctc-0.6b", min_length=1)
    """A Parakeet CTC model as safetensors: its name on the Hugging Face hub, or a directory."""
    whisper: str = Field("openai/whisper-base", min_length=1)
    """A multilingual Whisper model as safetensors: its name on the Hugging Face hub, or a directory."""
    voices: tuple[VoiceName, ...] = Field(("en_US-ljspeech-medium", "en_US-john-medium"), min_length=1)
    """The Piper voices to offer. A language's first voice is its default. All but the first are downloaded on use."""
    voice_source: str = Field("rhasspy/piper-voices", min_length=1)
    """The source of those voices: a repository on the hub, or a directory with the same layout."""
    model: str = Field("auto", min_length=1)
    """For open conversation: a GGUF file, "owner/name/file.gguf" on the hub, or a SmolLM2 model's name or directory.
    "auto": SmolLM2-360M, replaced by SmolLM2-1.7B if this machine runs that at speaking speed."""
    context_tokens: int = Field(2048, ge=512, le=131_072)
    """The context size of that model. The oldest turns are dropped from a prompt that would exceed it."""
