"""Locale files and message lookup."""

import shutil
import tomllib
from datetime import date
from string import Formatter

import pytest

from crosstalk import i18n
from crosstalk.errors import BadInputError

FRENCH = """
[language]
list_and = "{items} et {last}"

[greeting]
welcome = "Bonjour, ici {shop}."
hello = "Bonjour !"
other = ["Que puis-je faire pour vous ?"]

[dialog]
not_understood = "Désolé, je ne peux pas vous aider."
"""
MONEY_PLACEHOLDERS = {"symbol", "figure", "short_figure", "whole", "fraction", "name", "subunit"}


@pytest.fixture
def locales_directory(tmp_path, monkeypatch):
    """A copy of the shipped locales, with French added."""
    directory = shutil.copytree(i18n.LOCALES_DIRECTORY, tmp_path / "locales")
    (directory / "fr.toml").write_text(FRENCH, encoding="utf-8")
    monkeypatch.setattr(i18n, "LOCALES_DIRECTORY", directory)
    return directory


def read_placeholders(language):
    """Return the placeholder names in the locale file of `language`, indexed by dotted key."""

    def walk_table(table, prefix):
        for name, value in table.items():
            if isinstance(value, dict):
                yield from walk_table(value, f"{prefix}{name}.")
            else:
                yield (
                    prefix + name,
                    {field for _, field, _, _ in Formatter().parse("".join(value)) if field is not None},
                )

    return dict(walk_table(tomllib.loads((i18n.LOCALES_DIRECTORY / f"{language}.toml").read_text("utf-8-sig")), ""))


@pytest.mark.parametrize("language", i18n.list_languages()[1:])
def test_locale_uses_only_known_keys_and_placeholders(language):
    english = read_placeholders("en")
    for key, placeholders in read_placeholders(language).items():
        if key.startswith("products.details."):
            assert placeholders <= {"name", "label", "value", "lowered"}, key
        else:
            assert key in english
            assert placeholders <= (MONEY_PLACEHOLDERS if key.startswith("money.") else english[key]), key


def test_japanese_locale_translates_every_text_that_japanese_uses():
    missing_keys = read_placeholders("en").keys() - read_placeholders("ja").keys()
    assert {key.rpartition(".")[0] for key in missing_keys if not key.startswith("products.details.")} == {
        "itinerary",
        "money.subunit",
    }


def test_placeholder_value_is_not_a_template():
    assert i18n.get_message("greeting.welcome", "en", shop="{shop} {0} {") == "Hello, this is {shop} {0} {."


def test_missing_key_and_unknown_language_fall_back_to_english(locales_directory):
    assert i18n.get_message("greeting.welcome", "fr", shop="Oak") == "Bonjour, ici Oak."
    assert i18n.get_message("dialog.check_in", "fr") == "Are you still there?"
    assert i18n.get_message("dialog.check_in", "../locales/ja") == "Are you still there?"


def test_language_validation_follows_the_locale_files(locales_directory):
    assert i18n.validate_language("fr") == "fr"
    with pytest.raises(ValueError, match=r"unknown language 'xx'; expected one of: en, .*fr, ja"):
        i18n.validate_language("xx")


def test_invalid_locale_file_error_names_the_file_and_line(locales_directory):
    (locales_directory / "fr.toml").write_text("[dialog]\ngoodbye = Au revoir", encoding="utf-8")
    with pytest.raises(BadInputError, match=r"fr\.toml is not valid TOML: .*line 2"):
        i18n.get_message("dialog.goodbye", "fr")


@pytest.mark.parametrize(
    ("language", "expected_list", "expected_date"),
    [("en", "a, b and c", "March 5, 2027"), ("ja", "a、b、c", "2027年3月5日"), ("fr", "a, b et c", "March 5, 2027")],
)
def test_lists_and_dates_follow_the_locale(locales_directory, language, expected_list, expected_date):
    assert i18n.format_list(["a", "b", "c"], language) == expected_list
    assert i18n.format_date(date(2027, 3, 5), language, with_year=True) == expected_date
