"""Host and origin checks, per-client limits, and invalid frames."""

import asyncio
import json
from contextlib import AsyncExitStack, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed, InvalidStatus

from crosstalk.server.websocket import protocol


def build_proxy_headers(address):
    return {"X-Forwarded-For": address}


@pytest.mark.parametrize("origin", ["https://evil.example", "null", "http://127.0.0.1:1", "http://shop.example.com"])
async def test_foreign_origin_cannot_open_the_socket(server, origin):
    with pytest.raises(InvalidStatus, match="403"):
        async with server.connect(origin=origin):
            pass


async def test_same_public_and_allowed_origins_can_open_the_socket(server):
    for origin in (server.url, "https://desk.example.com", "https://shop.example.com"):
        async with server.open_session(headers={"Origin": origin}) as caller:
            assert caller.ready["session"]


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("evil.example", 403),
        ("127.0.0.1.evil.example", 403),
        ("[", 403),
        ("localhost:8000", 200),
        ("desk.example.com", 200),
    ],
)
def test_a_foreign_host_is_refused_on_loopback(server, host, status):
    assert server.get("/", headers={"Host": host}).status_code == status


def test_only_allowed_sites_may_frame_the_page_and_none_the_admin(server):
    page, admin = server.get("/").headers, server.get("/admin").headers
    assert page["content-security-policy"].endswith("frame-ancestors 'self' https://shop.example.com")
    assert "shop.example.com" not in admin["content-security-policy"]
    assert page["x-content-type-options"] == "nosniff"


def test_metrics_need_the_token_when_public_url_is_set(server):
    assert server.get("/metrics").status_code == 401
    assert server.get("/metrics", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert "crosstalk_calls_active" in server.get_metrics()


async def test_call_over_the_limit_gets_busy_error_and_falls_back_to_chat(server):
    async with (
        server.open_session("voice"),
        server.open_session("voice") as second,
        server.open_session("voice") as third,
    ):
        assert third.ready["mode"] == "chat"
        assert third.messages[0]["code"] == "busy"
        assert "busy" in (await third.receive_reply())["text"]
        assert (await third.request_reply("By chat, then?"))["text"] == "Thank you for asking."
        await second.send("end")
        await second.expect_message("ended")
        await third.send("mode", mode="voice")
        await third.expect_message("mode", mode="voice")


async def test_concurrent_calls_are_limited_per_client(server):
    headers = build_proxy_headers("203.0.113.1")
    async with server.open_session("voice", headers) as first, server.open_session("voice", headers) as second:
        assert (first.ready["mode"], second.ready["mode"]) == ("voice", "chat")


async def test_concurrent_connections_are_limited_per_client(server):
    headers = build_proxy_headers("203.0.113.2")
    async with AsyncExitStack() as stack:
        for _ in range(3):
            await stack.enter_async_context(server.open_session(headers=headers))
        async with server.connect(additional_headers=headers) as fourth:
            await fourth.expect_message("error", code="limit")


async def test_client_quota_spans_sessions_and_an_ipv6_prefix(server):
    for index in range(4):
        async with server.open_session(headers=build_proxy_headers(f"2001:db8::{index}")) as caller:
            await caller.request_reply("A question?")
    async with server.open_session(headers=build_proxy_headers("2001:db8::99")) as caller:
        await caller.send("text", text="Another?")
        await caller.expect_message("error", code="limit")
    async with server.open_session(headers=build_proxy_headers("2001:db8:1::1")) as other_client:
        assert (await other_client.request_reply("And mine?"))["text"]


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        ("not json", "JSON"),
        ("[" * 100_000, "JSON"),
        ("[]", "object"),
        ('{"type": "dance"}', "Unknown"),
        ('{"type": "text", "text": "  "}', "text"),
        (json.dumps({"type": "text", "text": "a" * 4001}), "4000"),
        ('{"type": "end", "rating": 6}', "rating"),
        ('{"type": "start", "mode": "chat"}', "already"),
        (b"odd", "16-bit"),
        (bytes(protocol.MAX_FRAME_BYTES + 2), "at most"),
        (bytes(640), "voice mode"),
    ],
    ids=range(11),
)
async def test_invalid_frame_gets_an_error_and_the_session_continues(server, frame, cause):
    async with server.open_session() as caller:
        await caller.socket.send(frame)
        assert cause in (await caller.expect_message("error"))["message"]
        assert (await caller.request_reply("/history"))["text"]


@pytest.mark.parametrize(
    ("frame", "cause"), [(bytes(32_000), "real time"), ('{"type":"ping"}', "Too many")], ids=[0, 1]
)
async def test_flooding_client_is_disconnected_and_others_are_served(server, frame, cause):
    async def send_flood():
        with suppress(ConnectionClosed):
            while True:
                await flooder.socket.send(frame)
                await asyncio.sleep(0)

    async with server.open_session() as other, server.open_session("voice") as flooder:
        error, _ = await asyncio.gather(flooder.expect_message("error", code="limit"), send_flood())
        assert cause in error["message"]
        assert flooder.socket.close_code == 1008
        assert (await other.request_reply("Still there?"))["text"]


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=20),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(st.text(max_size=5), children, max_size=3),
    max_leaves=4,
)
FIELDS = {
    "start": {"mode": ["chat", "voice"], "sample_rate": [8000, 11025, 47999], "language": ["ja"], "resume": [None]},
    "mode": {"mode": ["chat", "voice"], "sample_rate": [8001], "interrupt": ["eager"], "predictions": [True]},
    "text": {"text": ["Hello?", "/history", "\ud800", "\x00"]},
    "hold": {"down": [True, False]},
    "interrupt": {"interrupt": ["never"]},
    "voice": {"voice": ["nobody"]},
    "played": {"seconds": [0, 1e308]},
    "offer": {"sdp": ["v=0\r\nm=audio", "v=0\r\nm=audio 9 UDP/TLS/RTP/SAVPF 0\r\na=candidate:\r\n"]},
    "transport": {"transport": ["webrtc", "socket"]},
    "end": {"rating": [None, 3]},
}


def build_message_strategy(kind, arbitrary):
    fields = {name: JSON_VALUES if arbitrary else st.sampled_from(values) for name, values in FIELDS[kind].items()}
    return st.fixed_dictionaries({"type": st.just(kind), **fields}).map(json.dumps)


FRAMES = st.one_of(
    *(build_message_strategy(kind, arbitrary) for kind in FIELDS for arbitrary in (False, True)),
    st.binary(max_size=999),
    st.text(max_size=20),
)


def test_no_sequence_of_frames_hangs_or_crashes_the_server(server):
    async def send_frames(frames):
        async with server.connect() as caller:
            with suppress(ConnectionClosed):
                for frame in frames:
                    await caller.socket.send(frame)
                await caller.send("ping")
                await caller.expect_message("pong")
        assert caller.socket.close_code == 1000
        assert not [message for message in caller.messages if message.get("code") == "failed"]

    @settings(max_examples=80, derandomize=True, deadline=None, database=None)
    @given(
        st.lists(build_message_strategy("start", arbitrary=False), max_size=1),
        st.lists(FRAMES, min_size=3, max_size=15),
    )
    def run_fuzz_cases(start, frames):
        asyncio.run(send_frames(start + frames))

    run_fuzz_cases()
