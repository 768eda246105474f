"""Scenarios in which a running server's store fails while customers use chat, a call and the telephone."""

import asyncio
import sqlite3
import threading
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass
from time import monotonic
from unittest.mock import patch

from crosstalk.errors import StoreError
from crosstalk.server.logs import DuplicateFilter
from tests.support.faults import capture_log_records
from tests.support.hosted import start_hosted_server
from tests.support.mongo_proxy import run_mongo_proxy
from tests.support.openai import ToolCalls
from tests.support.records import build_order
from tests.support.twilio import AUTH_TOKEN, PUBLIC_URL, FakeTwilio
from tests.support.waiting import wait_until

CAUSES = {
    ("SQLite", "locked"): "another program has it locked|did not answer in time",
    ("SQLite", "stall"): "did not answer in time",
    ("MongoDB", "refuse"): "connection was lost|not answering",
    ("MongoDB", "unauthorised"): "may not read and write",
    ("MongoDB", "rate limit"): "over its rate limit",
    ("MongoDB", "error"): "it failed with",
    ("MongoDB", "full"): "its disk is full",
    ("MongoDB", "hang"): "did not answer in time|not answering",
    ("MongoDB", "drop"): "connection was lost|not answering",
    ("MongoDB", "nonsense"): "could not be understood|not answering",
}
CUSTOMERS = ("chat", "order", "call", "telephone", "newcomer")
ANSWER = "At nine."
_SETUP_TIMEOUT_S = 60
_CASE_TIMEOUT_S = 180


@dataclass
class FaultResult:
    """The observations of one scenario."""

    waits_s: dict
    """For each customer, the seconds from the request until the failure was reported."""
    messages: dict
    telephone_words: list
    log_messages: list
    stored_texts: dict
    """The text of each customer's turns after the store recovered. The customers had disconnected by then."""


def list_fault_cases(mongod):
    """Return the (store, fault) pairs that can run. Without `mongod`, these are only SQLite's."""
    return [case for case in CAUSES if mongod or case[0] == "SQLite"]


async def run_fault_cases(cases, directory, mongod, return_exceptions=False):
    """Return a `FaultResult` for each (store, fault) of `cases`. They run concurrently, each on its own server.

    With `return_exceptions`, a case that fails or times out maps to its exception, and the other cases continue.
    """
    barrier = asyncio.Barrier(len(cases))
    async with AsyncExitStack() as stack:
        servers = {
            fault: await stack.enter_async_context(
                _start_server(directory / fault, mongod if store == "MongoDB" else None)
            )
            for store, fault in cases
        }
        with capture_log_records() as records:
            scenarios = [
                _run_fault_case(fault, *server_and_injector, records, barrier)
                for fault, server_and_injector in servers.items()
            ]
            results = await asyncio.gather(
                *(asyncio.wait_for(scenario, _CASE_TIMEOUT_S) for scenario in scenarios),
                return_exceptions=return_exceptions,
            )
    return dict(zip(cases, results, strict=True))


async def _run_fault_case(fault, server, inject_fault, records, barrier):
    async with AsyncExitStack() as connections:
        try:
            async with asyncio.timeout(_SETUP_TIMEOUT_S):
                callers = {
                    name: await connections.enter_async_context(server.open_session("chat"))
                    for name in ("chat", "order")
                }
                callers["call"] = await connections.enter_async_context(server.open_session())
                telephone = await connections.enter_async_context(FakeTwilio(server.url).place_call())
                for caller in callers.values():
                    await caller.receive_reply()
                    await caller.request_reply("Hello?")
        finally:
            await barrier.wait()  # even after a failure, so that the other cases continue
        with inject_fault(fault):
            waits_s = await _measure_notification_delays(server, callers, telephone)
            await connections.aclose()
            await server.wait_until_idle()
    stored_texts = {name: await _wait_for_stored_texts(server, callers[name], 5) for name in ("chat", "order", "call")}
    session_ids = {session.id for session in (await server.store.list_sessions()).items}
    duplicate_filter = DuplicateFilter()
    log_messages = [
        record.getMessage() for session, record in records if session in session_ids and duplicate_filter.filter(record)
    ]
    messages = {name: caller.messages for name, caller in callers.items()}
    return FaultResult(
        waits_s, messages, server.deepgram.tones.decode_words(telephone.played_audio, 8000), log_messages, stored_texts
    )


@asynccontextmanager
async def _start_server(data_directory, mongod):
    async with AsyncExitStack() as stack:
        proxy = mongod and await stack.enter_async_context(run_mongo_proxy(mongod))
        inject_fault = (
            proxy.inject_fault if proxy else stack.enter_context(_patch_sqlite(data_directory / "crosstalk.db"))
        )
        sections = {
            "store": {"url": proxy and proxy.get_url(data_directory.name.replace(" ", "_"))},
            "server": {"public_url": PUBLIC_URL, "own_networks": ["127.0.0.0/8"]},
            "turns": {"check_in_after_s": 600},
        }
        keys = {"twilio_auth_token": AUTH_TOKEN}
        server = await stack.enter_async_context(start_hosted_server(data_directory, keys, lambda _: sections))
        server.openai.answer = _generate_reply
        await server.store.save_orders([build_order("1001")])
        yield server, inject_fault


def _generate_reply(body):
    last_message = body["messages"][-1]
    if last_message["role"] == "tool":
        return "That cannot be looked up just now." if "failed" in last_message["content"] else "It is on its way."
    return ToolCalls(("look_up_order", {"number": "1001"})) if last_message["content"].endswith("1001?") else ANSWER


@contextmanager
def _patch_sqlite(path):
    """Yield a function that injects the fault "locked" or "stall" into the connections later opened to `path`."""
    connect, is_running = sqlite3.connect, threading.Event()
    is_running.set()

    def connect_with_stall(database, **options):
        connection = connect(database, **options)
        if database == path:
            connection.set_trace_callback(lambda _: is_running.wait())  # runs before each statement
        return connection

    @contextmanager
    def inject_fault(fault):
        with closing(connect(path)) as other_connection:
            if fault == "locked":
                other_connection.execute("BEGIN IMMEDIATE")
            else:
                is_running.clear()
            try:
                yield
            finally:
                is_running.set()

    with patch("sqlite3.connect", connect_with_stall):
        yield inject_fault


async def _measure_notification_delays(server, callers, telephone):
    async def send_text(name, text):
        await callers[name].send("text", text=text)
        await callers[name].expect_message("error", code="unsaved")

    async def send_dtmf():
        await telephone.press_keys("7#")
        await wait_for_word("Sorry,")

    async def wait_for_word(word):
        await wait_until(
            lambda: word in server.deepgram.tones.decode_words(telephone.played_audio, 8000), interval_s=0.1
        )

    async def start_new_session():
        async with server.connect() as caller:
            callers["newcomer"] = caller
            await caller.send("start", mode="chat")
            await caller.send("text", text="Anyone there?")
            await caller.expect_message("error")

    async def measure_duration(operation):
        start_time = monotonic()
        await operation
        return monotonic() - start_time

    text_requests = (
        send_text("chat", "When do you open?"),
        send_text("order", "Where is 1001?"),
        send_text("call", "When do you open?"),
    )
    waits_s = await asyncio.gather(*map(measure_duration, (*text_requests, send_dtmf(), start_new_session())))
    await wait_for_word("save")
    for name in ("chat", "order", "call"):
        if callers[name].messages[-1]["type"] == "error":
            await callers[name].receive_reply()
    return dict(zip(CUSTOMERS, waits_s, strict=True))


async def _wait_for_stored_texts(server, caller, turn_count):
    async def read_texts():
        with suppress(StoreError):  # until the driver has reconnected
            turns = await server.store.list_turns(caller.ready["session"])
            return len(turns) >= turn_count and [turn.text for turn in turns]

    return await wait_until(read_texts, interval_s=0.2)
