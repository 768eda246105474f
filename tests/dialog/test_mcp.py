"""Tools of MCP servers, which run on the SDK's own server."""

import asyncio
import socket
import sys
from contextlib import asynccontextmanager

import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response

from crosstalk import Settings
from crosstalk.dialog.tools.loading import open_tools
from crosstalk.errors import CrosstalkError
from tests.support.dialog import get_reply_text, run_turn
from tests.support.waiting import wait_until

MCP_SERVER = """
import os
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server, inventory = MCPServer("stock"), {"lamp": 4}

@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def get_stock(item: str) -> str:
    if item == "crash":
        os._exit(1)
    return f"{inventory[item]} left."

@server.tool()
def reserve(item: str) -> str:
    inventory[item] -= 1
    return "Reserved."

server.run()
"""


async def test_mcp_tools_are_confirmed_and_reconnect_after_a_server_crash(open_agent):
    async with open_tools(
        Settings(dialog={"mcp": [{"command": [sys.executable, "-c", MCP_SERVER], "deadline_s": 120}]})
    ) as tools:
        conversation = await (await open_agent(*tools, keyless=True)).start_conversation()
        await run_turn(conversation, "Please reserve one")
        assert (await get_reply_text(conversation, "lamp")).endswith("reserve, item lamp. Shall I go ahead?")
        assert (await get_reply_text(conversation, "yes")).endswith("Reserved.")
        assert (await get_reply_text(conversation, "What is the stock of lamp?")).endswith("3 left.")
        assert "didn't work" in await get_reply_text(conversation, "What is the stock of crash?")
        assert (await get_reply_text(conversation, "What is the stock of lamp?")).endswith("4 left.")


async def test_mcp_startup_error_names_the_server():
    with pytest.raises(CrosstalkError, match="cannot reach the MCP server no-such-program"):
        async with open_tools(Settings(dialog={"mcp": [{"command": ["no-such-program"]}]})):
            pass


class SessionServer:
    """An HTTP server that needs a token, and speaks a protocol version that has sessions."""

    def __init__(self):
        self.call_count, self.session_ids, self.expired_ids = 0, set(), set()
        server = MCPServer("counter")

        @server.tool()
        def increment() -> int:
            self.call_count += 1
            return self.call_count

        self._app = server.streamable_http_app()

    async def __call__(self, scope, receive, send):
        headers, app = dict(scope.get("headers", ())), self._app
        if scope["type"] == "http":
            if session_id := headers.get(b"mcp-session-id"):
                self.session_ids.add(session_id)
            if headers.get(b"authorization") != b"Bearer secret":
                app = Response(status_code=401)
            elif headers.get(b"mcp-protocol-version", b"") >= b"2026":
                app = Response(status_code=400)
            elif session_id in self.expired_ids:
                app = Response(status_code=404)
        await app(scope, receive, send)


@asynccontextmanager
async def serve_app(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        task = asyncio.create_task(server.serve([listener]))
        await wait_until(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            server.should_exit = True
            await task


async def test_calls_after_an_expired_session_run_once_in_a_new_session(monkeypatch):
    monkeypatch.setenv("TOOLS_TOKEN", "secret")
    server = SessionServer()
    async with (
        serve_app(server) as url,
        open_tools(Settings(dialog={"mcp": [{"url": url, "api_key_env": "TOOLS_TOKEN"}]})) as (increment,),
    ):
        assert await increment.run(None, {}) == 1
        server.expired_ids |= server.session_ids
        assert sorted(await asyncio.gather(*(increment.run(None, {}) for _ in range(3)))) == [2, 3, 4]
    assert server.call_count == 4


@pytest.mark.parametrize(("token", "cause"), [("wrong", "refused the token"), ("", "set neither in the environment")])
async def test_missing_or_refused_token_is_reported(monkeypatch, token, cause):
    monkeypatch.setenv("TOOLS_TOKEN", token)
    async with serve_app(SessionServer()) as url:
        with pytest.raises(CrosstalkError, match=cause):
            async with open_tools(Settings(dialog={"mcp": [{"url": url, "api_key_env": "TOOLS_TOKEN"}]})):
                pass
