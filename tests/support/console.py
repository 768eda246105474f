"""An operator's client of the takeover API and of the console's socket.

async with open_operator(server.url, token) as operator, operator.open_console(session=session_id) as console:
    await console.run_command("takeover")
"""

import json
from contextlib import asynccontextmanager, suppress

import httpx
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from crosstalk.tasks import run_in_background
from tests.support.server import TIMEOUT_S
from tests.support.waiting import wait_until


class OperatorClient(httpx.AsyncClient):
    """Sends every request with one bearer token."""

    async def run_command(self, session_id, action, text=None, **query):
        body = None if text is None else {"text": text}
        return await self.post(f"/api/sessions/{session_id}/{action}", json=body, params=query)

    async def get_json(self, path):
        return (await self.get(path)).raise_for_status().json()

    async def create_operator(self, name):
        return (await self.post("/api/operators", json={"name": name})).raise_for_status().json()

    @asynccontextmanager
    async def open_console(self, **state):
        """Yield a `Console` with the heartbeat fields `state`, once a worker has answered its heartbeat."""
        url = str(self.base_url).replace("http", "ws", 1) + "/api/live/socket"
        headers = {"Authorization": self.headers["Authorization"]}
        async with connect(url, additional_headers=headers, proxy=None, max_queue=None) as socket:
            console = Console(self, socket, state)
            async with run_in_background(console.read_frames()):
                await wait_until(lambda: console.worker_ids)
                yield console


class Console:
    """Answers pings unless `is_frozen`, and keeps all that it receives."""

    def __init__(self, client, socket, state):
        self.client, self.socket, self.state = client, socket, state
        self.id, self.is_frozen = None, False
        self.messages, self.audio, self.worker_ids = [], bytearray(), set()
        self.entries, self.turns, self.details = {}, {}, {}

    async def run_command(self, action, text=None):
        return await self.client.run_command(self.state["session"], action, text, console=self.id)

    async def send_heartbeat(self, **changes):
        self.state |= changes
        await self.socket.send(json.dumps({"type": "heartbeat", **self.state}))

    async def wait_for_turn(self, text):
        """Return the first turn of the watched session that contains `text`."""
        return await wait_until(lambda: next((turn for turn in self.turns.values() if text in turn["text"]), None))

    async def read_frames(self):
        with suppress(ConnectionClosed):
            async for frame in self.socket:
                if isinstance(frame, bytes):
                    self.audio += frame
                else:
                    await self._handle_message(json.loads(frame))

    async def _handle_message(self, message):
        self.messages.append(message)
        match message["type"]:
            case "ready":
                self.id = message["console"]
            case "ping" if not self.is_frozen:
                await self.send_heartbeat()
            case "sessions":
                self.worker_ids.add(message["worker"])
                self.entries |= {entry["id"]: entry for entry in message["entries"]}
            case "turns":
                self.turns |= {turn["index"]: turn for turn in message["turns"]}
            case "details":
                self.details = message


def open_operator(url, token):
    """Return a client, which is an async context manager, for the admin's or an operator's `token`."""
    headers = {"Authorization": f"Bearer {token}"}
    return OperatorClient(base_url=url, headers=headers, trust_env=False, timeout=TIMEOUT_S)
