"""Resolves a hosted service's API key."""

from pydantic import SecretStr

from crosstalk.config.providers import ServiceSettings
from crosstalk.config.secrets import read_api_key, validate_key


def get_api_key(service: ServiceSettings, default_key: SecretStr | None) -> str | None:
    """Return the key in the variable that `service.api_key_env` names, or else `default_key`.

    Raises `BadInputError` if that variable is unset or the key is not printable ASCII.
    """
    if service.api_key_env:
        return read_api_key(service.api_key_env)
    return (validate_key(default_key.get_secret_value(), str(service.provider)) or None) if default_key else None
