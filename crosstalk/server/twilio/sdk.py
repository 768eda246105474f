"""Signature validation and TwiML, through Twilio's SDK."""

import logging
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from crosstalk.config import Settings
from crosstalk.errors import BadInputError
from crosstalk.i18n import get_message

log = logging.getLogger(__name__)

_FORWARDED_PARAMETERS = ("language", "inquiry", "persona", "missed_transfer")


def load_sdk(settings: Settings) -> TwilioSdk | None:
    """Return the SDK, or None if the telephone is not set up. Raises `BadInputError` if the extra is missing."""
    token, public_url = settings.secrets.twilio_auth_token, settings.server.public_url
    if token and not public_url:
        log.warning("The telephone is off: TWILIO_AUTH_TOKEN is set, but public_url under [server] is not")
    if not (token and public_url):
        return None
    shared_key = settings.secrets.twilio_shared_key
    return TwilioSdk(token.get_secret_value(), shared_key.get_secret_value() if shared_key else None, public_url)


class TwilioSdk:
    """URLs come from `public_url`, because a proxy changes those of a request."""

    def __init__(self, token: str, shared_key: str | None, public_url: str) -> None:
        try:
            from twilio import request_validator
            from twilio.twiml.voice_response import VoiceResponse
        except ImportError:
            raise BadInputError('the telephone needs an extra: pip install ".[phone]" in the clone') from None
        self.public_url = public_url
        self.stream_url = f"ws{public_url.removeprefix('http')}/phone/stream"
        self._token_validator = request_validator.RequestValidator(token)
        self._shared_key_validator = request_validator.RequestValidator(shared_key or token)
        self._get_algorithm = request_validator.get_signature_algorithm
        self._create_response = VoiceResponse

    def has_valid_signature(self, url: str, fields: Mapping[str, Any], headers: Mapping[str, str]) -> bool:
        """Validate with the shared key if `headers` announce one, and otherwise with the auth token."""
        signature_settings = headers.get("x-twilio-webhooks-signature-settings")
        validator = self._shared_key_validator if signature_settings else self._token_validator
        signature, algorithm = headers.get("x-twilio-signature", ""), self._get_algorithm(signature_settings)
        return bool(validator.validate(url, fields, signature, algorithm=algorithm))

    def build_connect_twiml(self, parameters: Mapping[str, str]) -> str:
        """Return TwiML that opens the media stream with `parameters`, and afterwards requests `/phone/after`."""
        response = self._create_response()
        stream = response.connect().stream(url=self.stream_url)
        for name, value in parameters.items():
            stream.parameter(name=name, value=value)
        response.redirect(self._build_after_url(parameters), method="POST")
        return str(response)

    def build_transfer_twiml(
        self, number: str, caller_id: str | None, parameters: Mapping[str, str], *, key: str | None, language: str
    ) -> str:
        """Return TwiML that says the message `key`, dials `number`, and reports the outcome to `/phone/after`.

        Without `caller_id`, Twilio passes on the caller's own.
        """
        response = self._create_announcement(key, language)
        response.dial(number, caller_id=caller_id, action=self._build_after_url(parameters), method="POST")
        return str(response)

    def build_hangup_twiml(self, *, key: str | None, language: str) -> str:
        """Return TwiML that says the message `key`, if any, and hangs up."""
        response = self._create_announcement(key, language)
        response.hangup()
        return str(response)

    def _create_announcement(self, key: str | None, language: str) -> Any:
        """Twilio's own TTS speaks, because the stream has already closed."""
        response = self._create_response()
        if key:
            response.say(get_message(key, language), language=get_message("language.telephone_locale", language))
        return response

    def _build_after_url(self, parameters: Mapping[str, str]) -> str:
        query = urlencode({name: parameters[name] for name in _FORWARDED_PARAMETERS if name in parameters})
        return f"{self.public_url}/phone/after{'?' * bool(query)}{query}"
