"""Exceptions that a user can act on. Their messages are shown verbatim, without a traceback."""

from collections.abc import Collection

_MAX_QUOTED_CHARACTERS = 40


class CrosstalkError(Exception):
    """The base class. The message is one line that names the cause and contains no secret."""


class BadInputError(CrosstalkError):
    """A file, setting or message is invalid."""


class ProviderError(CrosstalkError):
    """An STT, TTS or LLM provider failed, after any applicable retry."""

    busy = False
    """True if the provider is over its quota, and False for any other failure."""

    @property
    def is_transient(self) -> bool:
        """Whether the same request may succeed later."""
        return True


class StoreError(CrosstalkError):
    """A read from the store, or a write to it, failed."""


def validate_choice(parameter: str, value: str, choices: Collection[str]) -> str:
    """Return `value`. Raises `BadInputError`, naming `parameter`, if `value` is not in `choices`."""
    if value not in choices:
        raise BadInputError(f"unknown {parameter} {value[:_MAX_QUOTED_CHARACTERS]!r}: choose from {', '.join(choices)}")
    return value
