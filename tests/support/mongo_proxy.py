"""A TCP proxy in front of a real MongoDB server, which injects faults for its own clients only."""

import asyncio
import struct
from contextlib import asynccontextmanager, contextmanager, suppress

ERROR_CODES = {"unauthorised": 13, "rate limit": 462, "error": 1, "full": 14031}


class MongoProxy:
    def __init__(self, mongod):
        self.port, self._mongod, self._fault, self.tasks = 0, mongod, None, set()

    def get_url(self, database):
        return f"mongodb://127.0.0.1:{self.port}/{database}?directConnection=true"

    @contextmanager
    def inject_fault(self, fault):
        """Inject `fault`: a key of `ERROR_CODES`, "refuse", "hang", "drop" (in mid-reply) or "nonsense"."""
        self._fault = fault
        try:
            yield
        finally:
            self._fault = None

    async def relay_connection(self, from_client, to_client):
        self.tasks.add(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._mongod.port)
        reply_task = asyncio.create_task(self._relay_replies(from_server, to_client))
        try:
            with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
                while (request := await _read_message(from_client)) and self._fault != "refuse":
                    if self._fault in ERROR_CODES and not _is_handshake(request):
                        to_client.write(_build_error_reply(request, ERROR_CODES[self._fault]))
                    elif self._fault != "hang":
                        to_server.write(request)
        finally:
            reply_task.cancel()
            to_client.close()
            to_server.close()

    async def _relay_replies(self, from_server, to_client):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            while (reply := await _read_message(from_server)) and self._fault not in ("drop", "nonsense"):
                to_client.write(reply)
            to_client.write(reply[: len(reply) // 2] if self._fault == "drop" else b"HTTP/1.1 400 Bad Request\r\n\r\n")
        to_client.close()


async def _read_message(stream):
    size = await stream.readexactly(4)
    return size + await stream.readexactly(int.from_bytes(size, "little") - 4)


def _is_handshake(request):
    return any(name in request[:70].lower() for name in (b"hello", b"ismaster"))


def _build_error_reply(request, code):
    import bson

    body = bytes(5) + bson.encode({"ok": 0, "code": code, "errmsg": "refused"})
    return struct.pack("<ii", 16 + len(body), 0) + request[4:8] + struct.pack("<i", 2013) + body  # an OP_MSG


@asynccontextmanager
async def run_mongo_proxy(mongod):
    proxy = MongoProxy(mongod)
    async with await asyncio.start_server(proxy.relay_connection, "127.0.0.1", 0) as server:
        proxy.port = server.sockets[0].getsockname()[1]
        try:
            yield proxy
        finally:
            for task in proxy.tasks:
                task.cancel()
            await asyncio.gather(*proxy.tasks, return_exceptions=True)
