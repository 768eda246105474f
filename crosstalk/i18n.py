"""Localized texts, read from `assets/locales/LANGUAGE.toml` on first use.

A key is a dotted path, such as "dialog.goodbye". A key that a locale lacks, and any key of an unknown language, is
read from the English locale. Only a locale's text is a template: placeholder values are inserted verbatim.
"""

import random
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any, Literal

from crosstalk.errors import BadInputError, CrosstalkError
from crosstalk.resources import ASSETS

FALLBACK_LANGUAGE = "en"
LOCALES_DIRECTORY = ASSETS / "locales"


class LocalizedError(CrosstalkError):
    """An error that a customer may read. Its message is the text at `key`, and `str` gives the English one."""

    def __init__(self, key: str) -> None:
        super().__init__(get_message(key, FALLBACK_LANGUAGE))
        self._key = key

    def format_message(self, language: str) -> str:
        """Return the message in `language`."""
        return get_message(self._key, language)


def list_languages() -> tuple[str, ...]:
    """Return the code of each language that has a locale file, with `FALLBACK_LANGUAGE` first."""
    return tuple(_find_locale_files(LOCALES_DIRECTORY))


def validate_language(language: str) -> str:
    """Return `language`. Raises `ValueError` if it has no locale file, so pydantic can use this as a validator."""
    if language not in (languages := list_languages()):
        raise ValueError(f"unknown language {language!r}; expected one of: {', '.join(languages)}")
    return language


def get_template(key: str, language: str) -> str:
    """Return the text at `key`, with its placeholders unfilled. Raises `KeyError` if English lacks `key` too."""
    template: str = _get_entry(key, language)
    return template


def get_message(key: str, language: str, /, **values: object) -> str:
    """Return the text at `key`, with its placeholders filled from `values`. Unused values are ignored."""
    return get_template(key, language).format_map(values)


def choose_message(key: str, language: str, /, **values: object) -> str:
    """Return a random element of the array at `key`, with its placeholders filled from `values`."""
    templates: list[str] = _get_entry(key, language)
    return random.choice(templates).format_map(values)


def get_table(key: str, language: str) -> Mapping[str, str]:
    """Return the templates of the table at `key` in file order. The table is not merged with the English one."""
    table: dict[str, str] = _get_entry(key, language)
    return table


def list_translations(key: str) -> list[str]:
    """Return the template at `key` in every language, for recognizing a text that the agent wrote earlier."""
    return [get_template(key, language) for language in list_languages()]


def is_locale_text(text: str) -> bool:
    """Return whether `text` is part of a template in any language."""
    locales = map(_load_locale, _find_locale_files(LOCALES_DIRECTORY).values())
    return any(isinstance(entry, str) and text in entry for entries in locales for entry in entries.values())


def get_separator(language: str) -> str:
    """Return the string between two words or sentences: a space, or "" in a script without spaces."""
    return get_template("language.separator", language)


def join_sentences(sentences: Iterable[str], language: str) -> str:
    """Join the non-empty `sentences` with the separator of `language`."""
    return get_separator(language).join(filter(None, sentences))


def format_list(items: Sequence[str], language: str, conjunction: Literal["and", "or"] = "and") -> str:
    """Return `items` as an enumeration, such as "oak, ash and pine"."""
    if len(items) < 2:
        return "".join(items)
    leading_items = get_template("language.list_separator", language).join(items[:-1])
    return get_message(f"language.list_{conjunction}", language, items=leading_items, last=items[-1])


def format_date(day: date, language: str, *, with_year: bool) -> str:
    """Return `day` as "March 5" or, if `with_year`, as "March 5, 2027"."""
    month = _get_entry("calendar.months", language)[day.month - 1]
    key = "calendar.date_with_year" if with_year else "calendar.date"
    return get_message(key, language, year=day.year, month=month, day=day.day)


def format_weekday(day: date, language: str) -> str:
    """Return the name of the weekday of `day`."""
    weekdays: list[str] = _get_entry("calendar.weekdays", language)
    return weekdays[day.weekday()]


def _get_entry(key: str, language: str) -> Any:
    files = _find_locale_files(LOCALES_DIRECTORY)
    if language in files and key in (entries := _load_locale(files[language])):
        return entries[key]
    return _load_locale(files[FALLBACK_LANGUAGE])[key]


@cache
def _find_locale_files(directory: Path) -> dict[str, Path]:
    paths = sorted(directory.glob("[a-z]*.toml"), key=lambda path: (path.stem != FALLBACK_LANGUAGE, path.stem))
    return {path.stem: path for path in paths}


@cache
def _load_locale(path: Path) -> dict[str, Any]:
    try:
        return _flatten_table(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise BadInputError(f"{path} is not valid TOML: {error}") from None


def _flatten_table(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return every value and nested table of `table`, indexed by its dotted key."""
    entries = {}
    for name, value in table.items():
        entries[prefix + name] = value
        if isinstance(value, dict):
            entries |= _flatten_table(value, f"{prefix}{name}.")
    return entries
