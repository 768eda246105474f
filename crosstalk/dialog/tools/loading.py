"""Loading of the user-defined tools that the settings name."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.util import find_spec

from crosstalk.config import Settings
from crosstalk.dialog.tools.base import Tool
from crosstalk.errors import BadInputError
from crosstalk.resources import import_user_object


@asynccontextmanager
async def open_tools(settings: Settings) -> AsyncIterator[list[Tool]]:
    """Yield the tools of `dialog.tools` and `dialog.mcp`. The MCP connections stay open until the context exits."""
    tools = [tool for reference in settings.dialog.tools for tool in _import_tools(reference)]
    async with AsyncExitStack() as connections:
        if settings.dialog.mcp:
            if not find_spec("mcp"):
                raise BadInputError('dialog.mcp needs an extra: in the clone, run pip install ".[mcp]"')
            from crosstalk.dialog.tools.mcp_client import open_mcp_tools

            for server in settings.dialog.mcp:
                tools += await connections.enter_async_context(open_mcp_tools(server))
        yield tools


def _import_tools(reference: str) -> list[Tool]:
    """Return the tool "module:function", or all tools of "module"."""
    module_name, _, attribute = reference.partition(":")
    try:
        members = vars(import_user_object(module_name.removesuffix(".py")))
    except Exception as error:
        raise BadInputError(f"dialog.tools: cannot import {module_name}: {error}") from None
    tools = [value for key, value in members.items() if isinstance(value, Tool) and attribute in ("", key)]
    if not tools:
        raise BadInputError(f"dialog.tools: {reference} names no function decorated with @crosstalk.tool")
    return tools
