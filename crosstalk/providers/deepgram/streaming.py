"""What Deepgram's streaming STT providers, Nova and Flux, share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, ClassVar

from crosstalk.config import Settings
from crosstalk.providers.deepgram.client import create_client
from crosstalk.providers.deepgram.keyterms import warn_of_unused_keyterms
from crosstalk.voice.speech import LISTEN_RATE_HZ, Listening


class DeepgramStreamingSTT(ABC):
    """Implements `Recogniser` and `BiasableRecogniser` with one WebSocket for each call."""

    default_model: ClassVar[str]
    api_version: ClassVar[str]

    def __init__(self, settings: Settings) -> None:
        self._settings = settings.stt
        self._api = getattr(create_client(settings.stt, settings.secrets).listen, self.api_version)
        self.model_name = settings.stt.model or self.default_model
        warn_of_unused_keyterms(self.model_name, settings.stt)

    def listen(self, language: str) -> AbstractAsyncContextManager[Listening]:
        return self.listen_for_phrases(language, ())

    @abstractmethod
    def listen_for_phrases(self, language: str, phrases: Sequence[str]) -> AbstractAsyncContextManager[Listening]:
        """Open a stream for speech in `language` that favours `phrases`."""

    def _create_request(self, keyterms: list[str] | None, **options: Any) -> AbstractAsyncContextManager[object]:
        """Return the SDK's connection request, with the `options` of one endpoint added to those of both."""
        request: AbstractAsyncContextManager[object] = self._api.connect(
            encoding="linear16",
            sample_rate=LISTEN_RATE_HZ,
            keyterm=keyterms,
            mip_opt_out=str(self._settings.mip_opt_out).lower(),
            **options,
        )
        return request
