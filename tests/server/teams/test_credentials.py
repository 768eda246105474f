"""The check of the bot's credentials, through MSAL and a fake of Microsoft's token endpoint."""

from functools import partial

import httpx
import jwt
import pytest

from crosstalk import Settings
from crosstalk.cli.diagnostics import Diagnostics
from crosstalk.errors import ProviderError
from crosstalk.server.teams.routes import import_bot_module

BOT = "11111111-2222-3333-4444-555555555555"


def handle_request(request):
    tenant = request.url.path.split("/")[1]
    base_url = f"https://{request.url.host}/{tenant}"
    if request.url.path == "/common/discovery/instance":
        return httpx.Response(200, json={"metadata": []})
    if tenant not in ("shop", "botframework.com"):
        return httpx.Response(400, json={"error": "invalid_tenant"})
    if request.method == "GET":
        endpoints = {"authorization_endpoint": f"{base_url}/authorize", "token_endpoint": f"{base_url}/token"}
        return httpx.Response(200, json=endpoints | {"issuer": f"{base_url}/v2.0"})
    if tenant != "shop":
        return httpx.Response(400, json={"error": "unauthorized_client", "error_description": "AADSTS700016"})
    if b"client_secret=secret" not in request.content:
        return httpx.Response(401, json={"error": "invalid_client", "error_description": "AADSTS7000215"})
    return httpx.Response(200, json={"access_token": jwt.encode({"appid": BOT}, None, "none"), "expires_in": 600})


@pytest.fixture
def check_credentials(monkeypatch):
    import_bot_module()
    from microsoft_teams.apps import token_manager

    from crosstalk.server.teams import credentials

    with httpx.Client(transport=httpx.MockTransport(handle_request)) as http:
        application = partial(token_manager.ConfidentialClientApplication, http_client=http)
        monkeypatch.setattr(token_manager, "ConfidentialClientApplication", application)
        yield credentials.check_credentials


def build_settings(tenant_id, secret):
    return Settings(teams={"client_id": BOT, "tenant_id": tenant_id}, secrets={"teams_client_secret": secret})


async def test_valid_credentials_get_a_token(check_credentials):
    assert BOT in await check_credentials(build_settings("shop", "secret"))


@pytest.mark.parametrize(
    ("tenant_id", "secret", "cause"),
    [
        (None, "secret", "set teams.tenant_id"),
        ("other", "secret", "names no directory"),
        ("shop", "expired", "wrong or has expired"),
    ],
)
async def test_refusal_names_the_setting(check_credentials, tenant_id, secret, cause):
    with pytest.raises(ProviderError, match=cause):
        await check_credentials(build_settings(tenant_id, secret))


async def test_doctor_reports_a_missing_tenant(check_credentials, caplog, tmp_path):
    class TeamsCheckedError(Exception):
        """Skips the checks that follow, which load models."""

    def stop_at_teams(result):
        if result.check in ("teams", "store"):
            raise TeamsCheckedError(result.check, result.status, result.detail)

    settings = build_settings(None, "secret").model_copy(update={"data": tmp_path})
    with pytest.raises(TeamsCheckedError, match=r"'teams', 'failed', .*set teams\.tenant_id"):
        await Diagnostics(settings, stop_at_teams).run_checks()
    assert "teams.tenant_id is not set" in caplog.text
