"""The loopback listeners on which the fakes of hosted services run."""

import asyncio
import logging
from contextlib import asynccontextmanager, suppress

from websockets.asyncio.server import serve

from crosstalk.tasks import cancel_tasks, run_in_background

_SILENT_LOGGER = logging.Logger(__name__, logging.CRITICAL)  # a real service's log is not ours


@asynccontextmanager
async def serve_websocket(handle_connection, process_request):
    """Yield the URL, with the scheme "http", of a WebSocket server."""
    async with serve(
        handle_connection, "127.0.0.1", 0, process_request=process_request, close_timeout=0.1, logger=_SILENT_LOGGER
    ) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


@asynccontextmanager
async def serve_http(handle_request, down, is_refusing):
    """Yield the URL of a server that calls `handle_request(reader, writer)` for each request.

    When the event `down` is set, the server stops listening for as long as `is_refusing()` is true.
    """
    handlers = set()

    async def handle_connection(reader, writer):
        handlers.add(asyncio.current_task())
        with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while not writer.is_closing():
                await handle_request(reader, writer)
        writer.close()

    async def keep_listening(server):
        while True:
            try:
                await down.wait()
            finally:
                server.close()
                await cancel_tasks(*handlers)
            while is_refusing():  # noqa: ASYNC110
                await asyncio.sleep(0.005)
            down.clear()
            server = await asyncio.start_server(handle_connection, *address)

    first = await asyncio.start_server(handle_connection, "127.0.0.1", 0)
    address = first.sockets[0].getsockname()
    async with first, run_in_background(keep_listening(first)):
        yield f"http://127.0.0.1:{address[1]}"
