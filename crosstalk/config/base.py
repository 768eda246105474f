"""The base classes that validate user-written settings."""

import math
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator, model_validator


class ScalarCheckedModel(BaseModel):
    """A model of values that a user writes in a file."""

    model_config = ConfigDict(allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _validate_scalars(cls, value: Any, info: ValidationInfo) -> Any:
        """Refuse what pydantic would coerce or pass through: `true` as 1, NaN, infinity and integers over 64 bits."""
        types = list(_iterate_types(cls.model_fields[str(info.field_name)].annotation))
        if any(isinstance(member, type) and issubclass(member, BaseModel) for member in types):
            return value  # a nested table validates its own fields
        for scalar in _iterate_scalars(value):
            if isinstance(scalar, bool) and bool not in types and Any not in types:
                raise ValueError(f"{str(scalar).lower()} is not valid here, because this setting is not a boolean")
            if isinstance(scalar, float) and not math.isfinite(scalar):
                raise ValueError(f"expected a finite number, not {scalar}")
            if isinstance(scalar, int) and scalar.bit_length() > 63:
                raise ValueError("the integer does not fit in 64 bits")
        return value


class SettingsSection(ScalarCheckedModel):
    """One TOML table, in which an unknown key is an error.

    The docstrings of a subclass and of its fields are the comments in `config.example.toml`.
    """

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, table: Any) -> Any:
        """Make the keys of `table`, and the values that are `Literal` choices, case-insensitive."""
        if not isinstance(table, dict):
            return table
        normalized: dict[str, Any] = {}
        for key, value in table.items():
            name = key.lower().replace("-", "_")
            if name not in cls.model_fields:
                raise ValueError(f"unknown setting {key!r}{_build_hint(name, list(cls.model_fields))}")
            if name in normalized:
                raise ValueError(f"{name} is set twice")
            is_choice = isinstance(value, str) and value.lower() in _list_choices(cls.model_fields[name].annotation)
            normalized[name] = value.lower() if is_choice else value
        return normalized


def _iterate_types(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _iterate_types(argument)


def _iterate_scalars(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_scalars(item)
    else:
        yield value


def _list_choices(annotation: Any) -> list[Any]:
    arguments = get_args(annotation)
    return (
        list(arguments)
        if get_origin(annotation) is Literal
        else [choice for argument in arguments for choice in _list_choices(argument)]
    )


def _build_hint(name: str, names: list[str]) -> str:
    if name.endswith(("key", "token", "secret")):
        return ": keys and tokens go in the environment or .env"
    return "".join(f": did you mean {close_match}?" for close_match in get_close_matches(name, names, n=1))
