"""Admin routes that replay stored sessions and uploaded files in the interactive report."""

import asyncio
import pickle
import re
import shutil
import sys
import wave
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import HTMLResponse

from crosstalk.config import Settings
from crosstalk.server.admin.routing import RuntimeDependency, build_not_found_error, create_api_router
from crosstalk.store.export import export_session, read_record
from crosstalk.store.models import RECORDING_RATE_HZ
from crosstalk.store.recording import Recording, open_recording

REPLAY_TIMEOUT_S = 900  # The local STT model needs this long for a long recording.
MAX_FILES = 100


def create_router(settings: Settings) -> APIRouter:
    """Return the router for the replay routes, which run one replay at a time."""
    routes, replay_lock = create_api_router(), asyncio.Lock()

    async def run_replay(directory: str, names: list[str], seat: str | None, api_prefix: str) -> HTMLResponse:
        async with replay_lock:
            return await _run_in_subprocess((settings, directory, names, seat, api_prefix), api_prefix)

    @routes.get("/replay")
    async def get_replay_page() -> HTMLResponse:
        return await asyncio.to_thread(_render_empty_report, "")

    @routes.post("/replay")
    async def replay_files(files: list[UploadFile], seat: Annotated[str, Form(max_length=100)] = "") -> HTMLResponse:
        if len(files) > MAX_FILES:
            return await asyncio.to_thread(_render_empty_report, "", f"Drop at most {MAX_FILES} files at once.", 413)
        with TemporaryDirectory(prefix="crosstalk-") as directory:
            names = await asyncio.to_thread(_save_uploads, files, Path(directory))
            return await run_replay(directory, names, seat.strip() or None, "")

    @routes.get("/sessions/{session_id}/replay")
    async def replay_session(runtime: RuntimeDependency, session_id: str) -> HTMLResponse:
        if not (record := await read_record(runtime.store, session_id)):
            raise build_not_found_error("session")
        with TemporaryDirectory(prefix="crosstalk-") as directory:
            path = Path(directory, _sanitize_file_name(f"session {session_id}.json"))
            await asyncio.to_thread(lambda: path.write_text(export_session(record, "json"), encoding="utf-8"))
            names = [path.name]
            if recording := await open_recording(runtime.store, session_id):
                names.append(await _save_audio(recording, path.with_suffix(".wav")))
            return await run_replay(directory, names, None, "../../")

    return routes


def _sanitize_file_name(upload_name: str) -> str:
    """Return `upload_name` without directories or special characters."""
    return re.sub(r"[^\w .,()+-]", "_", re.split(r"[/\\]", upload_name)[-1])[-60:].strip(". ") or "file"


def _save_uploads(files: list[UploadFile], directory: Path) -> list[str]:
    names = []
    for number, file in enumerate(files, 1):
        name = _sanitize_file_name(file.filename or "")
        while (directory / name).exists():
            name = f"{number} {name}"
        with (directory / name).open("wb") as destination:
            shutil.copyfileobj(file.file, destination)
        names.append(name)
    return names


async def _save_audio(recording: Recording, path: Path) -> str:
    with wave.open(str(path), "wb") as file:
        file.setparams((2, 2, RECORDING_RATE_HZ, 0, "NONE", ""))
        async for chunk in recording.read():
            await asyncio.to_thread(file.writeframes, chunk)
    return path.name


async def _run_in_subprocess(request: tuple[object, ...], api_prefix: str) -> HTMLResponse:
    command, pipe = (sys.executable, "-m", "crosstalk.replay.worker"), asyncio.subprocess.PIPE
    worker = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
    try:
        async with asyncio.timeout(REPLAY_TIMEOUT_S):
            page, _ = await worker.communicate(pickle.dumps(request))
    except TimeoutError:
        error_message = (
            f"Replay was stopped after {REPLAY_TIMEOUT_S // 60} minutes. For long recordings, use crosstalk replay."
        )
        return await asyncio.to_thread(_render_empty_report, api_prefix, error_message, 504)
    finally:
        if worker.returncode is None:
            worker.kill()
            await worker.wait()
    if worker.returncode not in (0, 1) or not page:
        return await asyncio.to_thread(
            _render_empty_report, api_prefix, "Replay failed; the server's log says why.", 500
        )
    return await asyncio.to_thread(_build_html_response, page, 400 if worker.returncode else 200)


def _render_empty_report(api_prefix: str, error_message: str | None = None, status: int = 200) -> HTMLResponse:
    from crosstalk.replay.study import Study
    from crosstalk.replay.writers.html_view import render_view

    return _build_html_response(render_view(Study.from_failures(*filter(None, [error_message])), api_prefix), status)


def _build_html_response(html: str | bytes, status: int) -> HTMLResponse:
    from crosstalk.replay.writers.html_view import build_content_security_policy

    return HTMLResponse(
        html, status, {"Content-Security-Policy": f"{build_content_security_policy()}; frame-ancestors 'self'"}
    )
