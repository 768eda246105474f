"""The locale files of the caller's page, and the page's language selection in Chromium."""

import json
import re

import pytest
from playwright.async_api import expect

from crosstalk.resources import WEB
from tests.support.browser import open_page

LOCALE_DIRECTORY = WEB / "caller" / "locales"
# Records each text that the chat button has had, from the start of parsing.
RECORD_CHAT_LABELS = """
window.chatLabels = new Set();
new MutationObserver(() => {
  const text = document.getElementById("chat")?.textContent;
  if (text) chatLabels.add(text);
}).observe(document, { subtree: true, childList: true });
"""


def read_locale(language):
    return json.loads((LOCALE_DIRECTORY / f"{language}.json").read_text("utf-8"))


def find_placeholders(message):
    return set(re.findall(r"\{(\w+)\}", message))


@pytest.mark.parametrize("language", sorted({path.stem for path in LOCALE_DIRECTORY.glob("*.json")} - {"en"}))
def test_locale_has_only_keys_and_placeholders_of_the_english_locale(language):
    english = read_locale("en")
    for key, message in read_locale(language).items():
        if not key.startswith("persona."):
            assert find_placeholders(message) <= find_placeholders(english[key]), key


def test_english_locale_has_every_key_that_the_page_names():
    english = read_locale("en")
    sections = "|".join({key.partition(".")[0] for key in english})
    source = "".join(path.read_text("utf-8") for path in [WEB / "index.html", *(WEB / "caller").glob("*.js")])
    used_keys = set(re.findall(rf'"((?:{sections})\.\w+)"', source))
    assert used_keys
    assert used_keys - english.keys() == set()


async def test_added_language_is_offered_and_falls_back_to_english_for_a_missing_key_or_file(server):
    choices = server.get("/choices").json()
    assert choices["languages"] == ["en", "ja"]
    choices["languages"] += ["fr", "de"]
    async with open_page(locale="fr-CA") as page:
        await page.route("**/choices", lambda route: route.fulfill(json=choices))
        await page.route("**/locales/fr.json", lambda route: route.fulfill(json={"controls.chat": "Discuter"}))
        await page.goto(server.url)
        await expect(page.locator("#language option")).to_have_text(["English", "日本語", "français", "Deutsch"])
        await expect(page.locator("#chat")).to_have_text("Discuter")
        await expect(page.locator("#title")).to_have_text("How can we help?")

        await page.locator("#language").select_option("de")
        await expect(page.locator("#chat")).to_have_text("Chat")
        await expect(page.locator("html")).to_have_attribute("lang", "en")


async def test_stored_language_is_rendered_without_showing_the_browser_language_first(server):
    async with open_page(locale="en-US") as page:
        await page.add_init_script(RECORD_CHAT_LABELS)
        await page.goto(server.url)
        await page.locator("#language").select_option("ja")
        await expect(page.get_by_label("旅行ガイド")).to_be_attached()
        await page.reload()
        await expect(page.locator("#title")).to_have_text("ご用件をどうぞ")
        assert await page.evaluate("[...chatLabels]") == ["チャット"]


async def test_load_failure_is_reported_in_the_browser_language(server):
    async with open_page(locale="ja-JP") as page:
        await page.route("**/choices", lambda route: route.abort())
        await page.goto(server.url)
        await expect(page.get_by_role("alert")).to_have_text(read_locale("ja")["notice.load_failed"])

        await page.route("**/locales/*", lambda route: route.abort())
        await page.unroute("**/choices")
        await page.reload()
        await expect(page.get_by_role("alert")).to_contain_text("could not be loaded")
