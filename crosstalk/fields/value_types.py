"""The public annotations for a tool's parameters. Each is a `str` that holds the normalized text."""

import re
from typing import Any, ClassVar, Self

from email_validator import validate_email
from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, core_schema


class _FormattedString(str):
    """A string whose JSON Schema has the `format` by which `build_fields` selects its parser."""

    __slots__ = ()
    schema_format: ClassVar[str]
    _required_pattern: ClassVar[str] = r"[^\W\d_]"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls.validate, core_schema.str_schema())

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"type": "string", "format": cls.schema_format}

    @classmethod
    def validate(cls, text: str) -> Self:
        """Return `text` as this type. Raises `ValueError` if it cannot be one in any region."""
        if not re.search(cls._required_pattern, text):
            raise ValueError(f"{text[:40]!r} is not a valid {cls.__name__}")
        return cls(" ".join(text.split()))


class PersonName(_FormattedString):
    """A person's name, such as "Ann O'Brien"."""

    __slots__ = ()
    schema_format = "person-name"


class PhoneNumber(_FormattedString):
    """A phone number, such as "415-555-0143" or, if it was given with a country code, "+44 20 7946 0958"."""

    __slots__ = ()
    schema_format = "phone-number"
    _required_pattern = r"^\W*(?:\d\W*){7,15}(?:ext\. \d+)?$"


class Email(_FormattedString):
    """An email address in lower case, such as "robin@example.com"."""

    __slots__ = ()
    schema_format = "email"

    @classmethod
    def validate(cls, text: str) -> Self:
        return cls(validate_email(text.strip(), check_deliverability=False, test_environment=True).normalized.lower())


class PostalAddress(_FormattedString):
    """A postal address on one line, such as "123 Elm Street, Springfield, IL 62704"."""

    __slots__ = ()
    schema_format = "postal-address"
