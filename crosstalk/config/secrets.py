"""Keys and tokens, from the environment or else from `.env` in the current directory."""

import io
import os
from pathlib import Path

from dotenv import dotenv_values
from pydantic import BaseModel, Field, SecretStr

from crosstalk.errors import BadInputError
from crosstalk.text.encoding import decode_text

ENV_FILE = Path(".env")


def get_environment_variable(name: str) -> str | None:
    """Return the value of `name` from the environment, or else from `.env`. An empty value counts as unset."""
    if value := os.environ.get(name):
        return value
    if not ENV_FILE.is_file():
        return None
    text = decode_text(ENV_FILE.read_bytes())  # PowerShell writes UTF-16
    values = dotenv_values(stream=io.StringIO(text, newline=None))
    return next((value for key, value in values.items() if key.upper() == name.upper() and value), None)


def read_api_key(name: str) -> str:
    """Return the key in the variable `name`, which an `api_key_env` setting gives. Raises `BadInputError`."""
    if not (key := get_environment_variable(name)):
        raise BadInputError(f"api_key_env names {name}, which is set neither in the environment nor in .env")
    return validate_key(key, name)


def validate_key(key: str, owner: str) -> str:
    """Return `key` without surrounding space. Raises `BadInputError`, naming `owner`, unless it is printable ASCII."""
    key = key.strip()
    if not (key.isascii() and key.isprintable()):  # HTTP libraries would quote the whole header in their error
        raise BadInputError(f"the key for {owner} has characters that are not printable ASCII: copy it again")
    return key


class Secrets(BaseModel):
    """The keys and tokens. Each is read from the environment variable that has its name in upper case."""

    deepgram_api_key: SecretStr | None = Field(default_factory=lambda: _read_secret("DEEPGRAM_API_KEY"))
    openai_api_key: SecretStr | None = Field(default_factory=lambda: _read_secret("OPENAI_API_KEY"))
    cartesia_api_key: SecretStr | None = Field(default_factory=lambda: _read_secret("CARTESIA_API_KEY"))
    elevenlabs_api_key: SecretStr | None = Field(default_factory=lambda: _read_secret("ELEVENLABS_API_KEY"))
    crosstalk_admin_token: SecretStr | None = Field(default_factory=lambda: _read_secret("CROSSTALK_ADMIN_TOKEN"))
    crosstalk_webhook_secret: SecretStr | None = Field(default_factory=lambda: _read_secret("CROSSTALK_WEBHOOK_SECRET"))
    twilio_auth_token: SecretStr | None = Field(default_factory=lambda: _read_secret("TWILIO_AUTH_TOKEN"))
    twilio_shared_key: SecretStr | None = Field(default_factory=lambda: _read_secret("TWILIO_SHARED_KEY"))
    teams_client_secret: SecretStr | None = Field(default_factory=lambda: _read_secret("TEAMS_CLIENT_SECRET"))


def _read_secret(name: str) -> SecretStr | None:
    return SecretStr(value) if (value := get_environment_variable(name)) else None
