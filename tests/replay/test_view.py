"""The view in Chromium: saved as a file, and served to the admin."""

import asyncio
import re

import httpx
import pytest
from playwright.async_api import expect

from crosstalk.config import Settings
from crosstalk.replay import SAMPLE, replay
from crosstalk.store.factory import open_store
from tests.replay.conversations import SAMPLES, build_words
from tests.support.browser import open_page
from tests.support.meeting import write_meeting
from tests.support.recordings import create_silence, write_wav
from tests.support.records import save_conversation as stored_talk
from tests.support.server import TIMEOUT_S, start_server

CURRENT = "#transcript [aria-current]"
SCRIPT = "</script><img/src=x/onerror=document.title='run'>"


async def seek_to(page, to):
    await page.locator("#position").evaluate("(bar, to) => { bar.value = to; bar.oninput({ target: bar }); }", to)


async def test_saved_view_shows_results_and_responds_to_controls(write_file, tmp_path):
    recording = write_wav(tmp_path / "call.wav", create_silence(61))
    call = write_file("call.html", replay(SAMPLE, seat="agent", audio=recording).html())
    files = [
        write_meeting(tmp_path / "meeting.json", 120),
        write_file("odd.json", build_words((SCRIPT, 0, f"a{SCRIPT} $data"))),
    ]
    several = write_file(
        "several.html", replay(*files, SAMPLES / "call.rttm", policies=["silence"], sweep=False).html()
    )
    async with open_page(viewport={"width": 1280, "height": 1100}) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        await page.add_init_script(
            "const Real = Audio; Audio = function (url) { return (window.sound = new Real(url)); }"
        )
        await page.goto(call.as_uri())
        await expect(page.locator("#tradeoff polyline")).to_have_count(2)
        await expect(page.locator("#caveats")).to_contain_text("trained on")
        await seek_to(page, 1.0)
        await expect(page.locator(".sounding")).to_have_text("morning,")

        await page.keyboard.press("j")
        await expect(page.locator("#decisions [aria-current]")).to_contain_text("chance of a change")
        await page.get_by_role("radio", name="silence").check()
        await page.get_by_label("Which decisions").select_option("Mistakes")
        await expect(page.locator("#decisions [role=listitem]").first).to_contain_text("Cuts in after 0.70 s")
        for control in (page.get_by_label("Which decisions"), page.get_by_role("radio", name="silence")):
            await seek_to(page, 0)
            await page.locator("#announcer").evaluate("announcer => announcer.replaceChildren()")
            await control.press("j")
            await expect(page.locator("#announcer")).to_contain_text("Cuts in after 0.70 s")

        await seek_to(page, 30)
        await page.get_by_role("button", name="Play").click()
        await page.wait_for_function("() => !sound.paused && sound.currentTime > 30.2")
        await expect(page.locator("#time")).not_to_contain_text("0:30.0")

        await page.goto(several.as_uri())
        await seek_to(page, 6000)
        await expect(page.locator(CURRENT)).to_contain_text("1:39:5")
        await expect(page.locator(CURRENT)).to_be_in_viewport()
        await page.set_viewport_size({"width": 380, "height": 1400})
        await expect(page.locator(CURRENT)).to_be_in_viewport()
        assert await page.evaluate("document.documentElement.scrollWidth") == 380

        await page.get_by_label("Conversation").select_option("odd.json")
        await expect(page.locator("#transcript")).to_contain_text(f"{SCRIPT} a{SCRIPT} $data")
        await page.get_by_label("Conversation").select_option("call.rttm")
        await expect(page.locator("#transcript")).to_contain_text("Ann speaks for 1.2 s")
        await page.get_by_label("All files").check()
        await expect(page.locator("#caveats")).to_contain_text("bootstrapped")
        assert not await page.locator("img").count()
        assert [url for url in requests if not url.startswith(("blob:", "data:"))] == [call.as_uri(), several.as_uri()]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")

    async def store_a_session():
        async with open_store(Settings(data=folder / "data")) as store:
            await stored_talk(store, "stored", "where is my lamp", "it left on monday")

    asyncio.run(store_a_session())
    with start_server(folder) as running:
        yield running


async def test_admin_replays_stored_session_and_dropped_files(server, tmp_path):
    recording = write_wav(tmp_path / "call.wav", create_silence(5))
    async with open_page() as page:
        await page.goto(f"{server.url}/admin#token={server.token}")
        await page.get_by_role("link", name="Replay").wait_for()
        await page.goto(f"{server.url}/admin#/sessions/stored")
        await page.get_by_role("link", name="Open in replay").click()
        await expect(page.locator("#transcript")).to_contain_text("where is my lamp")

        await page.get_by_label("The agent takes the seat of").fill("Bob")
        await page.locator("#drop input[type=file]").set_input_files([SAMPLES / "teams.vtt", recording])
        await expect(page.locator("#facts")).to_have_text(re.compile("WebVTT.*agent as Bob"))
        await expect(page.locator("#time")).to_contain_text("/")
        await expect(page.locator("#add-audio")).to_be_hidden()

        await page.evaluate("""() => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File(["[{"], "broken.json"));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }""")
        await expect(page.locator("#failures")).to_have_text(
            re.compile("^broken.json: line 1, column 3: not valid JSON")
        )


async def test_progress_bar_is_shown_during_upload_replay(server):
    async with open_page() as page:
        await page.goto(f"{server.url}/admin#token={server.token}")
        await page.get_by_role("link", name="Replay").click()
        bar = page.get_by_role("progressbar", name="Replaying")
        # With 204 the page stays as it is while it waits.
        await page.route("**/api/replay", lambda route: route.fulfill(status=204), times=1)
        async with page.expect_response("**/api/replay"):
            await page.locator("input[type=file]").set_input_files(SAMPLES / "call.srt")
        await expect(bar).to_be_in_viewport()
        await expect(page.get_by_text("Replaying call.srt…")).to_be_visible()

        await page.locator("input[type=file]").set_input_files(SAMPLES / "teams.vtt")
        await expect(page.locator("#name")).to_have_text("teams.vtt")
        await expect(page.get_by_label("Conversation")).to_be_hidden()
        await page.go_back()
        await expect(page.get_by_text("To replay one of your own calls")).to_be_visible()
        await expect(bar).to_have_count(0)


def test_replay_route_requires_token_and_ignores_upload_paths(server):
    halves = [
        ("files", (f"../../visit_{who}.txt", f"[00:0{at}] Me: hello".encode())) for at, who in enumerate(["a", "b"])
    ]
    with httpx.Client(base_url=server.url, timeout=TIMEOUT_S, trust_env=False) as client:
        refused = [
            client.get("/api/replay"),
            client.get("/api/sessions/stored/replay"),
            client.post("/api/replay", files=halves),
        ]
        assert [response.status_code for response in refused] == [401] * 3
        client.headers["Authorization"] = f"Bearer {server.token}"
        assert client.get("/api/sessions/absent/replay").status_code == 404
        page = client.post("/api/replay", files=halves).text
    assert '"name":"visit_{a,b}.txt","speakers":["a","b"]' in page
