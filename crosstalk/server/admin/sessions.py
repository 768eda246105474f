"""Admin routes that list, read, export and delete sessions, and stream their recordings."""

import asyncio
import struct
from collections.abc import AsyncIterator
from datetime import date, timedelta
from typing import Annotated, Any

from fastapi import HTTPException, Query, Response
from fastapi.responses import StreamingResponse

from crosstalk.scenarios.export import export_scenario
from crosstalk.server.admin.routing import (
    Limit,
    Offset,
    RuntimeDependency,
    Search,
    build_download_response,
    build_not_found_error,
    create_api_router,
)
from crosstalk.server.admin.statistics import get_day_start
from crosstalk.store.answer_erasure import erase_deleted_questions
from crosstalk.store.export import ExportFormat, export_session, read_record
from crosstalk.store.models import RECORDING_RATE_HZ, Channel, Mode, Session
from crosstalk.store.queries import SessionFilter
from crosstalk.store.recording import open_recording

routes = create_api_router()

Day = Annotated[date | None, Query(ge=date(1971, 1, 1), le=date(2999, 1, 1))]
_MEDIA_TYPES = {"json": "application/json", "vtt": "text/vtt"}


def _serialize_session(session: Session) -> dict[str, Any]:
    return session.model_dump(mode="json", exclude={"resume_hash", "state"})


@routes.get("/sessions")
async def list_sessions(
    runtime: RuntimeDependency,
    search: Search = "",
    first_day: Day = None,
    last_day: Day = None,
    mode: Mode | None = None,
    channel: Channel | None = None,
    inquiry: Annotated[str | None, Query(max_length=50)] = None,
    rating: Annotated[int | None, Query(ge=1, le=5)] = None,
    resolved: bool | None = None,
    offset: Offset = 0,
    limit: Limit = 50,
) -> dict[str, Any]:
    session_filter = SessionFilter(
        search=search, mode=mode, channel=channel, inquiry=inquiry, rating=rating, resolved=resolved
    )
    if first_day or last_day:
        zone = (await runtime.store.get_shop()).time_zone
        session_filter.since = get_day_start(first_day, zone) if first_day else None
        session_filter.until = get_day_start(last_day + timedelta(days=1), zone) if last_day else None
    page = await runtime.store.list_sessions(session_filter, offset=offset, limit=limit)
    return {"items": [_serialize_session(session) for session in page.items], "total": page.total, "more": page.more}


@routes.get("/sessions/{session_id}")
async def read_session(runtime: RuntimeDependency, session_id: str) -> dict[str, Any]:
    if not (session := await runtime.store.get_session(session_id)):
        raise build_not_found_error("session")
    audio_s = recording.duration_s if (recording := await open_recording(runtime.store, session_id)) else 0.0
    return _serialize_session(session) | {"turns": await runtime.store.list_turns(session_id), "audio_s": audio_s}


@routes.get("/sessions/{session_id}/export")
async def download_session(
    runtime: RuntimeDependency, session_id: str, export_format: Annotated[ExportFormat, Query(alias="format")] = "json"
) -> Response:
    if not (record := await read_record(runtime.store, session_id)):
        raise build_not_found_error("session")
    text = await asyncio.to_thread(export_session, record, export_format)
    return build_download_response(text, f"{session_id}.{export_format}", _MEDIA_TYPES.get(export_format, "text/plain"))


@routes.get("/sessions/{session_id}/scenario")
async def download_scenario(runtime: RuntimeDependency, session_id: str) -> Response:
    if not (session := await runtime.store.get_session(session_id)):
        raise build_not_found_error("session")
    turns = await runtime.store.list_turns(session_id)
    if not (text := await asyncio.to_thread(export_scenario, runtime, session, turns)):
        raise HTTPException(409, "The customer said nothing in this session, so a scenario would have no turns.")
    return build_download_response(text, f"{session_id}.toml", "application/toml")


@routes.get("/sessions/{session_id}/audio")
async def get_session_audio(runtime: RuntimeDependency, session_id: str) -> Response:
    if not (recording := await open_recording(runtime.store, session_id)):
        raise build_not_found_error("recording")
    size = recording.size

    async def stream_wav() -> AsyncIterator[bytes]:
        pcm16_stereo = (16, 1, 2, RECORDING_RATE_HZ, RECORDING_RATE_HZ * 4, 4, 16)
        yield struct.pack("<4sI8sIHHIIHH4sI", b"RIFF", 36 + size, b"WAVEfmt ", *pcm16_stereo, b"data", size)
        remaining_bytes = size  # The recording of an active call keeps growing.
        async for chunk in recording.read():
            if remaining_bytes > 0:
                yield chunk[:remaining_bytes]
            remaining_bytes -= len(chunk)

    return StreamingResponse(stream_wav(), media_type="audio/wav")


@routes.delete("/sessions/{session_id}", status_code=204)
async def delete_session(runtime: RuntimeDependency, session_id: str) -> None:
    async with erase_deleted_questions(runtime.store):
        if not await runtime.store.delete_session(session_id):
            raise build_not_found_error("session")
