"""The pronunciation list: its API on both stores, its page in Chromium, and its effect on calls."""

import httpx
from playwright.async_api import expect

from crosstalk.desk.speech_options import StoredSpeechOptions
from crosstalk.errors import StoreError
from crosstalk.text.spoken.verbalizer import verbalize_text
from tests.support.browser import find_chromium, open_page
from tests.support.server import start_server

PATH = "/api/pronunciations"
ENTRY = {"written": "Ekorn", "spoken": "eh corn", "language": ""}
MARKUP = '"><img src=x class=injected>'

PROVIDER_MODULE = """
from pathlib import Path
from tests.voice import harness

def create_stt(settings=None):
    return harness.FakeSTT()

class LoggingTTS(harness.FakeTTS):
    def __init__(self, settings=None):
        super().__init__()

    async def say(self, text, *, urgent):
        with Path("spoken.log").open("a", encoding="utf-8") as file:
            print(text, file=file)
        yield harness.Speech(bytes(4800))
"""


async def test_list_is_saved_apart_from_other_settings(either_api):
    empty = await either_api.get(PATH)
    assert empty.json() == {"items": []}
    shop_etag = (await either_api.get("/api/shop")).headers["ETag"]
    items = [{"written": " Cafe\u0301\u200b\n$ne ", "spoken": "カフェ", "language": "ja"}, ENTRY]
    headers = {"If-Match": empty.headers["ETag"]}
    (await either_api.put(PATH, json={"items": items}, headers=headers)).raise_for_status()
    assert (await either_api.put(PATH, json={"items": []}, headers=headers)).status_code == 412
    (await either_api.patch("/api/shop", json={"name": "Ekorn"}, headers={"If-Match": shop_etag})).raise_for_status()
    assert await either_api.get_json(PATH) == {"items": [items[0] | {"written": "Café $ne"}, ENTRY]}


async def test_invalid_list_is_refused_with_its_cause(api):
    for items, expected in [
        ([ENTRY, ENTRY | {"written": "ekorn"}], "'ekorn' is listed twice, in rows 1 and 2"),
        ([ENTRY | {"written": " "}], "items 1 written: must not be empty"),
        ([ENTRY | {"spoken": "<>"}], "no letter or digit"),
        ([ENTRY | {"written": "x" * 101}], "at most 100"),
        ([ENTRY | {"spoken": "x" * 201}], "at most 200"),
        ([ENTRY | {"language": "xx"}], "unknown language 'xx'"),
        ([ENTRY | {"written": f"w{index}"} for index in range(501)], "at most 500"),
    ]:
        response = await api.put(PATH, json={"items": items})
        assert response.status_code == 422
        assert expected in response.json()["detail"]
    assert await api.get_json(PATH) == {"items": []}


async def test_other_worker_reads_the_list_and_keeps_it_when_the_store_fails(api, monkeypatch):
    async def raise_store_error():
        raise StoreError("the store is down")

    source = StoredSpeechOptions(api.store)
    await source.load_options()
    await api.put(PATH, json={"items": [ENTRY]})
    assert verbalize_text("Ekorn", "en", await source.load_options()).text == "eh corn"
    monkeypatch.setattr(api.store, "get_shop", raise_store_error)
    assert verbalize_text("Ekorn", "en", await source.load_options()).text == "eh corn"


async def test_owner_hears_an_unsaved_entry_and_calls_use_it_once_saved(tmp_path):
    def read_spoken_text():
        return (tmp_path / "spoken.log").read_text(encoding="utf-8").splitlines()

    async def receive_greeting():
        async with server.open_session(mode="voice", sample_rate=16_000) as caller:
            return (await caller.receive_reply())["text"]

    find_chromium()
    (tmp_path / "logging_voice.py").write_text(PROVIDER_MODULE, encoding="utf-8")
    config = '[tts]\nprovider = "logging_voice:LoggingTTS"\n[stt]\nprovider = "logging_voice:create_stt"\n'
    with start_server(tmp_path, config) as server:
        async with httpx.AsyncClient(headers={"Authorization": f"Bearer {server.token}"}, trust_env=False) as client:
            await client.patch(f"{server.url}/api/shop", json={"greeting": "Ekorn opens Mon-Fri."})
        async with open_page(viewport={"width": 375, "height": 700}) as page:
            await page.goto(f"{server.url}/admin#token={server.token}")
            await page.get_by_role("link", name="Pronunciation").click()
            await page.get_by_label("Written").fill("Ekorn")
            await page.get_by_label("Spoken as").fill("eh corn")
            await page.get_by_role("button", name="Listen").click()
            await page.wait_for_function("() => document.querySelector('audio').duration > 0")
            assert read_spoken_text() == ["eh corn"]
            await receive_greeting()
            assert "Ekorn opens Monday to Friday." in read_spoken_text()

            await page.get_by_role("button", name="Add a word").click()
            await page.get_by_label("Written").last.fill(MARKUP)
            await page.get_by_role("button", name="Save").click()
            await expect(page.get_by_role("alert")).to_contain_text(f"“{MARKUP}” needs both")
            await page.get_by_label("Spoken as").last.fill("しょうじ")
            await page.get_by_role("button", name="Save").click()
            await expect(page.get_by_text("Saved.")).to_be_visible()
            await page.reload()
            await expect(page.get_by_label("Written").last).to_have_value(MARKUP)
            assert not await page.locator(".injected").count()
            assert await page.evaluate("document.documentElement.scrollWidth") <= 375
        assert await receive_greeting() == "Ekorn opens Mon-Fri."
        assert "eh corn opens Monday to Friday." in read_spoken_text()
