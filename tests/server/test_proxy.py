"""Access to `/metrics` and the per-client limits, with and without a reverse proxy."""

from types import SimpleNamespace

import httpx
import pytest

from crosstalk import Crosstalk
from crosstalk.config import Settings
from crosstalk.config.sections import ServerSettings
from crosstalk.server import runner
from crosstalk.server.proxy import ProxyAddressMiddleware

PUBLIC = {"public_url": "https://desk.example.com"}


async def get_metrics_status(app, settings, headers=None):
    app.state.runtime = SimpleNamespace(settings=settings)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as client:
        return (await client.get("/metrics", headers=headers)).status_code


@pytest.mark.parametrize(
    ("host", "server_settings", "headers", "expected_status"),
    [
        ("127.0.0.1", {}, {}, 200),
        ("127.0.0.1", {}, {"X-Forwarded-For": "127.0.0.1"}, 401),
        ("127.0.0.1", {}, {"X-Forwarded-Proto": "https"}, 401),
        ("127.0.0.1", {}, {"Forwarded": "for=203.0.113.1"}, 401),
        ("127.0.0.1", PUBLIC, {}, 401),
        ("0.0.0.0", {}, {}, 401),
    ],
)
async def test_metrics_are_open_only_on_a_loopback_only_server(
    tmp_path, monkeypatch, host, server_settings, headers, expected_status
):
    """The listener is bound but never listens, because uvicorn is replaced."""
    configs = []

    def record_config(server, sockets):
        configs.append(server.config)
        sockets[0].close()

    monkeypatch.setattr("uvicorn.Server.run", record_config)
    for target in (
        "signal.signal",
        "crosstalk.server.logs.configure_logging",
        "crosstalk.server.runner._announce_when_listening",
    ):
        monkeypatch.setattr(target, lambda *_: None)
    settings = Settings(data=tmp_path, server=server_settings)
    runner.run_server(settings, host, 0, 1, "no")
    assert await get_metrics_status(configs[0].app(), settings, headers) == expected_status


async def test_a_mounted_app_requires_the_token_for_metrics(tmp_path):
    settings = Settings(data=tmp_path, secrets={"crosstalk_admin_token": "secret"})
    app = Crosstalk(settings)._app
    assert await get_metrics_status(app, settings) == 401
    assert await get_metrics_status(app, settings, {"Authorization": "Bearer secret"}) == 200


async def test_a_proxy_that_forwards_no_address_is_limited_and_logged_once(fakes, tmp_path):
    settings = 'public_url = "https://desk.example.com"\nclient_credits_per_hour = 1'
    with fakes.start_server(tmp_path, settings) as server:
        async with server.open_session(headers={"X-Forwarded-For": "203.0.113.1"}) as forwarded:
            assert (await forwarded.request_reply("A question?"))["text"]
        assert "X-Forwarded-For" not in server.log.read_text()
        async with server.open_session() as first, server.open_session() as second:
            await first.request_reply("A question?")
            await second.send("text", text="Another?")
            await second.expect_message("error", code="limit")
        assert server.log.read_text().count("share one client's limits") == 1


@pytest.mark.parametrize(
    ("server_settings", "client", "headers", "expected_exempt", "expected_warning"),
    [
        ({}, "127.0.0.1", {}, True, None),
        ({}, "192.168.1.7", {}, False, None),
        ({}, "127.0.0.1", {"x-real-ip": "203.0.113.1"}, False, "no X-Forwarded-For"),
        (PUBLIC | {"own_networks": ["127.0.0.1"]}, "127.0.0.1", {"host": "desk.example.com"}, False, "no X-Forw"),
        (PUBLIC, "172.17.0.1", {}, False, "no X-Forwarded-For"),
        (PUBLIC, "172.17.0.1", {"x-forwarded-for": "203.0.113.1"}, False, "not trusted"),
        (PUBLIC | {"own_networks": ["10.0.0.0/8"]}, "10.1.1.1", {"x-forwarded-for": "10.1.1.1"}, True, None),
        ({}, "100.0.0.1", {"x-forwarded-for": "203.0.113.1"}, False, None),
    ],
)
async def test_a_proxy_address_is_never_exempt_and_causes_one_warning(
    caplog, server_settings, client, headers, expected_exempt, expected_warning
):
    settings, exemptions = ServerSettings(**server_settings), []

    async def record_exemption(scope, *_):
        exemptions.append(settings.is_own_address(scope["client"][0]))

    middleware = ProxyAddressMiddleware(record_exemption, settings)
    scope = {"type": "websocket", "path": "/ws", "client": (client, 1), "server": ("127.0.0.1", 8000)}
    scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]
    for _ in range(2):
        await middleware(scope, None, None)
    assert exemptions == [expected_exempt] * 2
    assert [expected_warning in message for message in caplog.messages] == [True] * bool(expected_warning)
