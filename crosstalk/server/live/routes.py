"""The API of the live view and of takeover, for operators and the admin. Any worker answers for any session."""

from contextlib import aclosing
from dataclasses import asdict, replace
from typing import Annotated, Any

from fastapi import HTTPException, Query, Request
from pydantic import Field

from crosstalk.server.admin.routing import create_api_router
from crosstalk.server.admin.validation import RequestBody
from crosstalk.server.live.bus import Bus, Message
from crosstalk.server.live.views import ATTENTION_ORDER
from crosstalk.server.rate_limits import MAX_TEXT_CHARACTERS

routes = create_api_router(allows_operators=True)

ConsoleId = Annotated[str | None, Query(alias="console", min_length=1, max_length=64)]


class OperatorMessage(RequestBody):
    text: str = Field(min_length=1, max_length=MAX_TEXT_CHARACTERS)


@routes.get("/live")
async def list_live_sessions(request: Request) -> dict[str, Any]:
    bus: Bus = request.app.state.live.bus
    entries = {entry["id"]: entry async for reply in bus.request_all("list", {}) for entry in reply["items"]}
    items = sorted(entries.values(), key=lambda entry: (ATTENTION_ORDER.index(entry["attention"]), entry["started"]))
    return {"items": items}


@routes.get("/live/{session_id}")
async def read_live_session(request: Request, session_id: str) -> Message:
    return await _run_command(request, session_id, "read")


@routes.post("/sessions/{session_id}/takeover")
async def take_over_session(request: Request, session_id: str, console_id: ConsoleId = None) -> Message:
    return await _run_command(request, session_id, "takeover", console_id)


@routes.post("/sessions/{session_id}/release")
async def release_session(request: Request, session_id: str, console_id: ConsoleId = None) -> Message:
    return await _run_command(request, session_id, "release", console_id)


@routes.post("/sessions/{session_id}/messages")
async def send_operator_message(
    request: Request, session_id: str, message: OperatorMessage, console_id: ConsoleId = None
) -> Message:
    return await _run_command(request, session_id, "message", console_id, message.text)


async def _run_command(
    request: Request, session_id: str, action: str, console_id: str | None = None, text: str = ""
) -> Message:
    """Run `action` on the worker that has the session, and return its reply."""
    bus: Bus = request.app.state.live.bus
    actor = replace(request.state.actor, console_id=console_id)
    command = {"session": session_id, "action": action, "actor": asdict(actor), "text": text}
    async with aclosing(bus.request_all("command", command)) as replies:
        reply = await anext(replies, None)
    if reply is None:
        raise HTTPException(404, "This session is not in progress: it has ended, or its customer has disconnected.")
    if "error" in reply:
        raise HTTPException(reply["status"], reply["error"])
    return reply
