"""Transcription and diarization of a whole recording with Deepgram's prerecorded API."""

import asyncio
from typing import Any

import httpx
from deepgram.core.api_error import ApiError
from deepgram.core.parse_error import ParsingError

from crosstalk.config import Settings
from crosstalk.providers.deepgram.client import KEY_HINT, create_client
from crosstalk.providers.deepgram.keyterms import REQUEST_HINT, select_model_keyterms
from crosstalk.providers.deepgram.stt import DEFAULT_MODEL
from crosstalk.providers.errors import ServiceError, create_http_error

SERVICE = "Deepgram"
TIMEOUT_S = 600  # the service itself gives up after ten minutes


async def transcribe_recording(recording: bytes, channels: int, language: str, settings: Settings) -> dict[str, Any]:
    """Return Deepgram's JSON result for `recording`, the bytes of an audio file. Raises `ServiceError`."""
    client = await asyncio.to_thread(create_client, settings.stt, settings.secrets)
    model = DEFAULT_MODEL if settings.stt.uses_flux else settings.stt.model or DEFAULT_MODEL  # Flux only streams
    try:
        response = await client.listen.v1.media.transcribe_file(
            request=recording,
            model=model,
            language=language,
            diarize_model="latest",
            multichannel=channels > 1,
            punctuate=True,
            filler_words=language == "en",
            keyterm=select_model_keyterms(model, settings.stt) or None,
            mip_opt_out=settings.stt.mip_opt_out,
            request_options={"timeout_in_seconds": TIMEOUT_S},
        )
    except ParsingError:
        raise ServiceError(SERVICE, "nonsense") from None
    except ApiError as error:
        if (status := error.status_code or 0) < 400:
            raise ServiceError(SERVICE, "nonsense") from None
        raise create_http_error(SERVICE, status, KEY_HINT, REQUEST_HINT) from None
    except httpx.TimeoutException:
        raise ServiceError(SERVICE, "timeout") from None
    except httpx.HTTPError as error:
        raise ServiceError(SERVICE, "unreachable" if isinstance(error, httpx.ConnectError) else "dropped") from None
    result = response.dict() if hasattr(response, "dict") else {}
    if not result.get("results"):
        raise ServiceError(SERVICE, "nonsense")
    return result
