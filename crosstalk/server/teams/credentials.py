"""Checks the Teams bot's credentials, and explains why Microsoft refused a request."""

import httpx
from microsoft_teams.api import ClientCredentials
from microsoft_teams.apps.token_manager import TokenManager

from crosstalk.config import Settings
from crosstalk.errors import ProviderError

_OAUTH_ERROR_CAUSES = {
    "unauthorized_client": "teams.client_id is not registered in that directory; set teams.tenant_id to the bot's",
    "invalid_client": "TEAMS_CLIENT_SECRET is wrong or has expired",
    "invalid_request": "teams.tenant_id names no directory",
}


def describe_error(error: Exception) -> str:
    """Return the cause of the SDK's `error`, without its text, which may quote a customer's message."""
    if isinstance(error, httpx.HTTPStatusError):
        return f"HTTP {error.response.status_code}"
    if str(error).startswith("Unable to get authority configuration"):
        return _OAUTH_ERROR_CAUSES["invalid_request"]
    return _OAUTH_ERROR_CAUSES.get(str(error), type(error).__name__)


async def check_credentials(settings: Settings) -> str:
    """Request the token that a reply needs, and describe the result. Raises `ProviderError`."""
    teams, secret = settings.teams, settings.secrets.teams_client_secret
    assert teams.client_id and secret
    credentials = ClientCredentials(
        client_id=teams.client_id, client_secret=secret.get_secret_value(), tenant_id=teams.tenant_id
    )
    try:
        await TokenManager(credentials).get_bot_token()
    except Exception as error:  # the SDK passes on the errors of MSAL and of its HTTP client
        raise ProviderError(f"Microsoft issued no token: {describe_error(error)}") from None
    return f"Microsoft issued a token for {teams.client_id}"
