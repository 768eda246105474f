"""The MCP client, which exposes a server's tools as `Tool`s."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import mcp
from mcp.client.oauth import AuthorizationRequiredError, BearerAuth
from mcp.shared.exceptions import SessionNotFoundError

from crosstalk.config.secrets import read_api_key
from crosstalk.config.sections import McpServerSettings
from crosstalk.dialog.tools.base import Tool, ToolContext
from crosstalk.dialog.tools.executor import build_failure
from crosstalk.dialog.tools.matching import build_matcher
from crosstalk.errors import BadInputError, ProviderError
from crosstalk.fields import build_fields

_CONNECT_TIMEOUT_S = 60


class _Connection:
    """A connection to `server`. One task must both enter and exit the SDK's client, so it has a task of its own."""

    def __init__(self, server: McpServerSettings) -> None:
        self._server = server
        self._auth = BearerAuth(read_api_key(server.api_key_env)) if server.api_key_env else None
        self._task: asyncio.Task[None] | None = None
        self._close_requested = asyncio.Event()
        self._pending_calls: set[asyncio.Task[mcp.types.CallToolResult]] = set()
        self.name = "the MCP server " + (server.url.split("@")[-1].split("?")[0] if server.url else server.command[0])

    async def get_client(self) -> mcp.Client:
        """Return the connected client, reconnecting if the last connection was lost. Raises `ProviderError`."""
        if self._task and self._close_requested.is_set():
            await asyncio.wait([self._task])
        if self._task is None or self._task.done():
            self._client: asyncio.Future[mcp.Client] = asyncio.get_running_loop().create_future()
            self._close_requested.clear()
            self._task = asyncio.create_task(self._run_client())
        return await asyncio.shield(self._client)

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> mcp.types.CallToolResult:
        """Call the tool `name`. If the server has lost the session, it ran nothing, so call it in a new session."""
        client, task = await self.get_client(), self._task
        call = asyncio.create_task(client.call_tool(name, arguments))
        self._pending_calls.add(call)
        call.add_done_callback(self._pending_calls.discard)
        try:
            return await call
        except SessionNotFoundError:
            while task is self._task and self._pending_calls:  # closing would leave their outcome unknown
                await asyncio.wait(self._pending_calls)
            if task is self._task:  # otherwise a concurrent call has already reconnected
                await self.close()
            return await (await self.get_client()).call_tool(name, arguments)

    async def close(self) -> None:
        if task := self._task:
            self._close_requested.set()
            if not self._client.done():
                task.cancel()
            await asyncio.wait([task])

    async def _run_client(self) -> None:
        address: str | mcp.StdioServerParameters = self._server.url or ""
        if command := self._server.command:
            environment = {name: os.environ[name] for name in self._server.pass_env if name in os.environ}
            address = mcp.StdioServerParameters(command=command[0], args=command[1:], env=environment)
        try:
            async with (
                asyncio.timeout(_CONNECT_TIMEOUT_S) as connect_timeout,
                mcp.Client(address, auth=self._auth) as client,
            ):
                connect_timeout.reschedule(None)
                self._client.set_result(client)
                await self._close_requested.wait()
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            if not self._client.done():
                detail = "it refused the token" if isinstance(cause, AuthorizationRequiredError) else str(cause)
                self._client.set_exception(ProviderError(f"cannot reach {self.name}: {detail or 'no answer'}"))


@asynccontextmanager
async def open_mcp_tools(server: McpServerSettings) -> AsyncIterator[list[Tool]]:
    """Connect to `server` and yield its tools. Raises `ProviderError`, or `BadInputError` if it lacks a named tool."""
    connection = _Connection(server)
    try:
        client = await connection.get_client()
        page = await client.list_tools()
        definitions = {tool.name: tool for tool in page.tools}
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            definitions |= {tool.name: tool for tool in page.tools}
        names = list(definitions) if server.tools is None else server.tools
        if missing := [name for name in names if name not in definitions]:
            raise BadInputError(f"{connection.name} has no tool {missing[0]}; it has {', '.join(definitions)}")
        yield [_build_tool(definitions[name], connection, server.deadline_s) for name in names]
    finally:
        await connection.close()


def _build_tool(definition: mcp.Tool, connection: _Connection, deadline_s: float) -> Tool:
    async def call_tool(_: ToolContext, arguments: dict[str, Any]) -> Any:
        try:
            result = await connection.call_tool(definition.name, arguments)
        except mcp.MCPError as error:
            if error.code != mcp.types.CONNECTION_CLOSED:
                return build_failure(error.message)
            await connection.close()  # the next call reconnects; this one is not repeated, as it may have run
            raise ProviderError(f"{connection.name} closed the connection") from None
        text = "\n".join(part.text for part in result.content if part.type == "text")
        if result.is_error:
            return build_failure(text)
        value = result.structured_content
        if isinstance(value, dict) and list(value) == ["result"]:  # servers wrap a value that is not an object
            return value["result"]
        return text if value is None else value

    name = re.sub(r"[^A-Za-z0-9_-]", "_", definition.name)[:64]  # OpenAI's limits on a function name
    read_only = bool(definition.annotations and definition.annotations.read_only_hint)
    schema, description = definition.input_schema, definition.description or name
    match = build_matcher(name, schema)
    fields = build_fields(schema)
    return Tool(name, description, schema, call_tool, read_only, deadline_s, match, is_user_defined=True, fields=fields)
