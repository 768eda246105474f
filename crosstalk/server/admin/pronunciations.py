"""Admin routes for the pronunciation list, and for hearing a text with a list that is not saved yet."""

import asyncio
import io
import unicodedata
import wave
from functools import partial
from typing import Annotated

from fastapi import Response
from pydantic import AfterValidator, BaseModel, Field

from crosstalk.desk.speech_options import build_speech_options
from crosstalk.errors import BadInputError, ProviderError
from crosstalk.i18n import validate_language
from crosstalk.server.admin.preconditions import IfMatch, check_precondition, compute_etag, retry_on_conflict
from crosstalk.server.admin.routing import RuntimeDependency, create_api_router
from crosstalk.server.admin.validation import RequestBody
from crosstalk.store.desk_models import PronunciationEntry
from crosstalk.tasks import run_in_background
from crosstalk.text.markup import strip_markup
from crosstalk.text.scripts import detect_script_language
from crosstalk.text.spoken.pronunciations import get_match_key
from crosstalk.text.spoken.verbalizer import verbalize_text
from crosstalk.voice.tts_session import TTSSession, create_tts_cache

routes = create_api_router()

MAX_ENTRY_COUNT, MAX_WRITTEN_LENGTH, MAX_SPOKEN_LENGTH = 500, 100, 200
MAX_PREVIEW_LENGTH, MAX_SPOKEN_PREVIEW_LENGTH = 300, 1000
_PREVIEW_RATE_HZ = 24_000
_PREVIEW_TIMEOUT_S = 60.0  # a local voice may have to be loaded first


def _clean_text(text: str) -> str:
    """Return `text` in NFC on one line, without the invisible characters that pasted text can have."""
    characters = (char for char in " ".join(text.split()) if unicodedata.category(char) not in ("Cc", "Cf"))
    if not (text := unicodedata.normalize("NFC", "".join(characters)).strip()):
        raise ValueError("must not be empty")
    return text


def _require_speakable(text: str) -> str:
    if not any(map(str.isalnum, text)):
        raise ValueError(f"{text!r} has no letter or digit to say")
    return text


Language = Annotated[str, AfterValidator(lambda language: language and validate_language(language))]


class EntryInput(RequestBody):
    written: Annotated[str, Field(max_length=MAX_WRITTEN_LENGTH), AfterValidator(_clean_text)]
    spoken: Annotated[
        str, Field(max_length=MAX_SPOKEN_LENGTH), AfterValidator(_clean_text), AfterValidator(_require_speakable)
    ]
    language: Language = ""


def _reject_duplicates(entries: list[EntryInput]) -> list[EntryInput]:
    row_numbers: dict[tuple[str, str], int] = {}
    for number, entry in enumerate(entries, 1):
        if (first_number := row_numbers.setdefault((get_match_key(entry.written), entry.language), number)) != number:
            raise ValueError(f"{entry.written!r} is listed twice, in rows {first_number} and {number}")
    return entries


Entries = Annotated[list[EntryInput], Field(max_length=MAX_ENTRY_COUNT), AfterValidator(_reject_duplicates)]


class ListInput(RequestBody):
    items: Entries


class PreviewInput(RequestBody):
    text: Annotated[str, Field(max_length=MAX_PREVIEW_LENGTH), AfterValidator(_clean_text)]
    language: Language = ""
    """Default: Japanese if `text` has a Japanese letter, and otherwise `dialog.language`."""
    items: Entries | None = None
    """Default: the saved list."""


class PronunciationList(BaseModel):
    items: list[PronunciationEntry]


def _convert_entries(entries: list[EntryInput]) -> list[PronunciationEntry]:
    return [PronunciationEntry(**entry.model_dump()) for entry in entries]


@routes.get("/pronunciations")
async def read_pronunciations(runtime: RuntimeDependency, response: Response) -> PronunciationList:
    result = PronunciationList(items=(await runtime.store.get_shop()).pronunciations)
    response.headers["ETag"] = compute_etag(result)
    return result


@routes.put("/pronunciations")
async def replace_pronunciations(
    runtime: RuntimeDependency, body: ListInput, response: Response, if_match: IfMatch = None
) -> PronunciationList:
    result = PronunciationList(items=_convert_entries(body.items))

    async def update_shop() -> None:
        old = await runtime.store.get_shop()
        check_precondition(if_match, PronunciationList(items=old.pronunciations), "The pronunciation list")
        await runtime.store.compare_and_set_shop(old.model_copy(update={"pronunciations": result.items}), old)

    await retry_on_conflict(update_shop)
    response.headers["ETag"] = compute_etag(result)
    return result


@routes.post("/pronunciations/preview")
async def preview_speech(runtime: RuntimeDependency, body: PreviewInput) -> Response:
    """Return `body.text` as a WAV file, synthesized as in a call with the default persona. Nothing is stored."""
    is_japanese = detect_script_language(body.text) == "ja"
    language = body.language or ("ja" if is_japanese else runtime.settings.dialog.language)
    voice_id = runtime.select_voice(runtime.agent.personas[runtime.settings.dialog.persona], language)
    shop, text = await runtime.store.get_shop(), strip_markup(body.text)
    entries = shop.pronunciations if body.items is None else _convert_entries(body.items)
    load_options = partial(build_speech_options, shop, entries)
    spoken = verbalize_text(text, language, await load_options()).text
    if not any(map(str.isalnum, spoken)):
        raise BadInputError(f"The text {body.text[:40]!r} has nothing to say.")
    if len(spoken) > MAX_SPOKEN_PREVIEW_LENGTH:
        raise BadInputError(f"The spoken text has {len(spoken)} characters; the limit is {MAX_SPOKEN_PREVIEW_LENGTH}.")
    session = TTSSession(runtime.speech_providers.tts, voice_id, _PREVIEW_RATE_HZ, create_tts_cache(), load_options)
    try:
        async with asyncio.timeout(_PREVIEW_TIMEOUT_S), run_in_background(session.run_connection()):
            chunks = [speech.pcm async for speech in session.synthesize_text(text, urgent=False, cacheable=False)]
    except TimeoutError:
        raise ProviderError(f"The voice did not finish within {_PREVIEW_TIMEOUT_S:.0f} s.") from None
    return Response(_encode_wav(b"".join(chunks)), media_type="audio/wav")


def _encode_wav(pcm: bytes) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, _PREVIEW_RATE_HZ, 0, "NONE", ""))
        writer.writeframes(pcm)
    return file.getvalue()
