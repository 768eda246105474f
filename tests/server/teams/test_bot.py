"""The Teams channel, through the real SDK. A loopback server fakes the connector and Microsoft's signing keys."""

import asyncio
import json
import struct
import threading
import time
import zipfile
from contextlib import asynccontextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import jwt
import pytest
import typer
from cryptography.hazmat.primitives.asymmetric import rsa
from typer.testing import CliRunner

from crosstalk.cli.teams import register_commands
from crosstalk.errors import BadInputError
from crosstalk.server.teams import routes
from tests.support.openai import Fault
from tests.support.providers import create_settings
from tests.support.waiting import wait_until

BOT = "11111111-2222-3333-4444-555555555555"
KEY, OTHER_KEY = (rsa.generate_private_key(65537, 2048) for _ in range(2))
ISSUER = "https://issuer.example.test"
ITINERARY = "Kyoto\nDay 1: Temples\n- Kinkaku-ji\nDay 2: Markets\n- Nishiki"


class FakeMicrosoftHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.keys_requested.set()
        self.server.keys_released.wait(60)
        key = jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True)
        self.send_json({"keys": [key | {"kid": "1", "use": "sig"}]})

    def do_POST(self):
        self.server.activities.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send_json({"id": "sent"})

    def send_json(self, value):
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def microsoft(monkeypatch):
    routes.import_bot_module()
    from microsoft_teams.apps import app, token_manager

    async def get_no_token(*_, **__):
        return None

    with ThreadingHTTPServer(("127.0.0.1", 0), FakeMicrosoftHandler) as server:
        server.url, server.activities = f"http://127.0.0.1:{server.server_port}", []
        server.keys_requested, server.keys_released = threading.Event(), threading.Event()
        server.keys_released.set()
        local_endpoints = {
            "openid_metadata_url": f"{server.url}/openidconfiguration",
            "login_endpoint": f"{server.url}/login",
        }
        monkeypatch.setattr(app, "PUBLIC", replace(app.PUBLIC, token_issuer=ISSUER, **local_endpoints))
        monkeypatch.setattr(token_manager.TokenManager, "_get_token_with_client_credentials", get_no_token)
        monkeypatch.delenv("CLOUD", raising=False)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.keys_released.set()
        server.shutdown()


class TeamsUser:
    def __init__(self, http, microsoft):
        self.http, self.microsoft = http, microsoft

    def build_auth_headers(self, key=KEY, **changes):
        claims = {"iss": ISSUER, "aud": BOT, "exp": int(time.time()) + 600, "serviceurl": self.microsoft.url}
        claims |= changes
        return {"Authorization": f"Bearer {jwt.encode(claims, key, 'RS256', {'kid': '1'})}"}

    async def post_activity(self, text, headers, chat="chat-1", **fields):
        activity = {
            "type": "message",
            "id": "1",
            "channelId": "msteams",
            "serviceUrl": self.microsoft.url,
            "text": text,
        }
        activity |= {"from": {"id": "user"}, "recipient": {"id": "bot"}, "conversation": {"id": chat}} | fields
        return await self.http.post("/api/messages", json=activity, headers=headers)

    async def request_reply(self, text, **fields):
        sent = self.microsoft.activities
        sent.clear()
        (await self.post_activity(text, self.build_auth_headers(), **fields)).raise_for_status()
        await wait_until(lambda: sent and sent[-1]["type"] == "message")
        return sent[-1]


@pytest.fixture
def start_bot(start_app, microsoft):
    @asynccontextmanager
    async def start_bot(secret="secret", **section):
        section = section or {"client_id": BOT, "tenant_id": "tenant", "persona": "travel"}
        async with (
            start_app({"teams_client_secret": secret}, teams=section) as hosted,
            httpx.AsyncClient(base_url=hosted.url, trust_env=False, timeout=120) as http,
        ):
            yield hosted, TeamsUser(http, microsoft)

    return start_bot


async def test_the_bot_greets_shows_typing_and_answers_with_a_card(start_bot, microsoft):
    async with start_bot() as (hosted, user):
        assert "Sorry" not in (await user.request_reply(None, type="installationUpdate", action="add"))["text"]
        hosted.openai.script.append(ITINERARY)
        answer = await user.request_reply("Plan two days in Kyoto")
    assert microsoft.activities[0]["type"] == "typing"
    (attachment,) = answer["attachments"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert attachment["content"]["version"] == "1.4" and "Nishiki" in json.dumps(attachment["content"])


async def test_each_conversation_has_its_own_history_that_survives_a_restart(start_bot):
    async with start_bot() as (_, user):
        await user.request_reply("A trip to Lisbon &amp; Porto")
        await user.request_reply("A trip to Oslo", chat="chat-2")
    async with start_bot() as (hosted, user):
        history = (await user.request_reply("/history"))["text"]
        assert "Lisbon & Porto" in history and "Oslo" not in history
        await user.request_reply("/clearhistory")
        assert "Lisbon" not in (await user.request_reply("/history"))["text"]
        assert not hosted.openai.requests


async def test_llm_failure_and_overlong_message_are_reported_to_the_user(start_bot):
    async with start_bot() as (hosted, user):
        hosted.openai.script.append(Fault(401))
        assert "Sorry" in (await user.request_reply("A trip to Rome"))["text"] and hosted.openai.requests
        assert "4000 characters" in (await user.request_reply("x" * 5000))["text"]
        assert "4000文字以内" in (await user.request_reply("あ" * 5000))["text"]


async def test_requests_need_a_valid_token(start_bot, microsoft, monkeypatch):
    monkeypatch.setenv("DANGEROUSLY_ALLOW_UNAUTHENTICATED_REQUESTS", "true")
    async with start_bot() as (_, user):
        changes = [{"key": OTHER_KEY}, {"aud": "other"}, {"iss": "other"}, {"exp": 1}, {"serviceurl": "other"}]
        for headers in [{}, {"Authorization": "Bearer x"}, *(user.build_auth_headers(**change) for change in changes)]:
            assert (await user.post_activity("Hello", headers)).status_code == 401
        assert (await user.http.post("/api/messages", content="[")).status_code == 400
        assert (await user.post_activity("x" * 300_000, user.build_auth_headers())).status_code == 413
    assert not microsoft.activities


async def test_requests_are_refused_without_credentials(start_bot, microsoft):
    async with start_bot(secret=None) as (_, user):
        assert (await user.post_activity("Hello", user.build_auth_headers())).status_code == 401
    assert not microsoft.activities


async def test_slow_signing_key_fetch_does_not_block_the_server(start_bot, microsoft):
    microsoft.keys_released.clear()
    async with start_bot() as (_, user):
        reply_task = asyncio.create_task(user.request_reply("A trip to Rome"))
        await wait_until(microsoft.keys_requested.is_set)
        assert (await user.http.get("/healthz")).status_code == 200 and not reply_task.done()
        microsoft.keys_released.set()
        assert (await reply_task)["text"].startswith("Hello there")


async def test_playground_needs_no_token_but_must_be_on_loopback(start_bot, microsoft):
    async with start_bot(playground=True) as (_, user):
        for headers in ({"Origin": "https://shop.example.test"}, {"X-Forwarded-For": "192.0.2.1"}):
            assert (await user.post_activity("Hello", headers)).status_code == 401
        assert (await user.post_activity("Hello", {}, serviceUrl="not an address")).status_code == 401
        (await user.post_activity("Hello", {})).raise_for_status()
        await wait_until(lambda: microsoft.activities[-1]["type"] == "message")
        assert microsoft.activities[-1]["text"].startswith("Hello there")
    with pytest.raises(BadInputError, match="public_url"):
        routes.create_teams_router(
            create_settings(teams={"playground": True}, server={"public_url": "https://desk.example.test"})
        )


def test_app_package_contains_the_manifest_and_icons_and_does_not_overwrite(tmp_path):
    register_commands(app := typer.Typer())
    config, file = tmp_path / "config.toml", tmp_path / "app.zip"
    config.write_text(f'[teams]\nclient_id = "{BOT}"\n[server]\npublic_url = "https://desk.example.test"')
    arguments = ["teams", "package", str(file), "--name", "Sample Desk", "--config", str(config)]
    assert "https://desk.example.test/api/messages" in CliRunner().invoke(app, arguments).output
    with zipfile.ZipFile(file) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        sizes = {kind: struct.unpack(">II", archive.read(name)[16:24]) for kind, name in manifest["icons"].items()}
    assert (manifest["bots"][0]["botId"], manifest["name"]["short"]) == (BOT, "Sample Desk")
    assert sizes == {"color": (192, 192), "outline": (32, 32)}
    assert "exists" in str(CliRunner().invoke(app, arguments).exception)
