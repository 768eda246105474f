"""Messages between workers, over ZeroMQ. There is no broker process: workers find one another in the store.

Each worker binds one PULL socket, and has a PUSH socket to each other worker, so messages between two workers keep
their order. The sockets use CURVE. A worker's key is part of its address, so only a reader of the store can connect.
"""

import asyncio
import json
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import zmq
import zmq.asyncio

from crosstalk.errors import BadInputError, StoreError
from crosstalk.store.expiring_sets import WorkerDirectory
from crosstalk.tasks import BackgroundTasks, log_error, run_in_background

REGISTRATION_TTL_S = 30.0
REQUEST_TIMEOUT_S = 3.0
_MAX_MESSAGE_BYTES = 64 << 20

type Message = dict[str, Any]
type Handler = Callable[[str, Message, bytes], None]
"""Receives the sender's address, the message and its binary payload."""
type RequestHandler = Callable[[Message], Awaitable[Message | None]]


class Bus:
    """One worker's endpoint, bound on `host`. A message to the worker's own `address` does not leave the process."""

    def __init__(self, directory: WorkerDirectory, host: str) -> None:
        self._directory = directory
        self._context = zmq.asyncio.Context()
        self._context.linger = 0
        self._public_key, self._secret_key = zmq.curve_keypair()
        self._inbox = self._context.socket(zmq.PULL)
        self._inbox.curve_secretkey, self._inbox.curve_server = self._secret_key, True
        self._inbox.maxmsgsize, self._inbox.ipv6 = _MAX_MESSAGE_BYTES, ":" in host
        try:
            self._inbox.bind(f"tcp://[{host}]:0" if ":" in host else f"tcp://{host}:0")
        except zmq.ZMQError as error:
            self._context.destroy()
            raise BadInputError(f"takeover.worker_host: cannot listen on {host}: {error.strerror}") from None
        self.address = f"{self._inbox.getsockopt_string(zmq.LAST_ENDPOINT)} {self._public_key.decode()}"
        self._workers = {self.address}
        self._outboxes: dict[str, zmq.Socket[bytes]] = {}
        self._handlers: dict[str, Handler] = {"reply": self._handle_reply}
        self._reply_queues: dict[str, asyncio.Queue[Message | None]] = {}
        self._tasks = BackgroundTasks()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Receive messages, and keep the worker in the directory, until the context exits. Raises `StoreError`."""
        try:
            await self._directory.add_worker(self.address, REGISTRATION_TTL_S)
            async with run_in_background(self._receive_messages()), run_in_background(self._renew_registration()):
                yield
        finally:
            await self._tasks.drain_tasks(0)
            self._workers, self._handlers = set(), {}
            for outbox in self._outboxes.values():
                outbox.close()
            self._outboxes.clear()
            self._context.destroy()
            with suppress(StoreError):  # the registration expires
                await self._directory.remove_worker(self.address)

    def add_handler(self, topic: str, handler: Handler) -> None:
        self._handlers[topic] = handler

    def add_request_handler(self, topic: str, handler: RequestHandler) -> None:
        """Answer each `request_all` on `topic` with the result of `handler`. None means that it does not apply."""

        async def send_reply(sender: str, message: Message) -> None:
            reply = await handler(message["body"])
            self.send_message(sender, "reply", {"request_id": message["request_id"], "body": reply})

        def start_reply(sender: str, message: Message, payload: bytes) -> None:
            self._tasks.start_task(send_reply(sender, message))

        self.add_handler(topic, start_reply)

    async def refresh_workers(self) -> None:
        """Read the list of workers from the store. During an outage, the last list stays in use."""
        with suppress(StoreError):
            self._workers = await self._directory.list_workers() | {self.address}
            for address in self._outboxes.keys() - self._workers:
                self._outboxes.pop(address).close()

    def send_message(self, address: str, topic: str, message: Message, payload: bytes = b"") -> None:
        """Send `message` to the worker at `address`. It is dropped if that worker has stopped reading."""
        if address == self.address:
            asyncio.get_running_loop().call_soon(self._dispatch_message, address, topic, message, payload)
        elif not self._context.closed:
            header = json.dumps([self.address, topic, message]).encode()
            with suppress(zmq.Again):
                self._get_outbox(address).send(header + b"\n" + payload, zmq.NOBLOCK)

    def broadcast_message(self, topic: str, message: Message) -> None:
        """Send `message` to each worker of the last `refresh_workers`, including this one."""
        for address in self._workers:
            self.send_message(address, topic, message)

    async def request_all(self, topic: str, body: Message) -> AsyncGenerator[Message]:
        """Send a request to every worker, and yield the replies other than None that arrive in `REQUEST_TIMEOUT_S`."""
        await self.refresh_workers()
        request_id, deadline = secrets.token_hex(8), asyncio.get_running_loop().time() + REQUEST_TIMEOUT_S
        replies = self._reply_queues[request_id] = asyncio.Queue()
        try:
            self.broadcast_message(topic, {"request_id": request_id, "body": body})
            for _ in range(len(self._workers)):
                try:
                    async with asyncio.timeout_at(deadline):
                        reply = await replies.get()
                except TimeoutError:  # a worker that crashed is listed until its registration expires
                    return
                if reply is not None:
                    yield reply
        finally:
            del self._reply_queues[request_id]

    def _get_outbox(self, address: str) -> zmq.Socket[bytes]:
        if not (outbox := self._outboxes.get(address)):
            endpoint, _, server_key = address.partition(" ")
            outbox = self._outboxes[address] = zmq.Socket(self._context, zmq.PUSH)  # synchronous: it never waits
            outbox.curve_publickey, outbox.curve_secretkey = self._public_key, self._secret_key
            outbox.curve_serverkey, outbox.ipv6, outbox.linger = server_key.encode(), "[" in endpoint, 0
            outbox.connect(endpoint)
        return outbox

    async def _receive_messages(self) -> None:
        while True:
            header, _, payload = (await self._inbox.recv()).partition(b"\n")
            sender, topic, message = json.loads(header)
            self._dispatch_message(sender, topic, message, payload)

    def _dispatch_message(self, sender: str, topic: str, message: Message, payload: bytes) -> None:
        try:
            if handler := self._handlers.get(topic):  # during an upgrade, another release may send an unknown topic
                handler(sender, message, payload)
        except Exception as error:
            log_error(f"The worker message {topic!r}", error)

    def _handle_reply(self, sender: str, message: Message, payload: bytes) -> None:
        if (replies := self._reply_queues.get(message["request_id"])) is not None:
            replies.put_nowait(message["body"])

    async def _renew_registration(self) -> None:
        while True:
            await asyncio.sleep(REGISTRATION_TTL_S / 3)
            with suppress(StoreError):
                await self._directory.add_worker(self.address, REGISTRATION_TTL_S)
