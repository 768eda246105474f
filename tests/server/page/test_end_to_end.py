"""The caller's page in Chromium, against a server with no API keys and the sample shop."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.async_api import expect

from tests.support.browser import find_chromium, open_page
from tests.support.page import FAKE_MICROPHONE, SOCKET_SPY, locate_turns, play_speech, send_text
from tests.support.recordings import create_silence, synthesize_speech, write_wav
from tests.support.server import start_server

UNREACHABLE_PEER = "RTCPeerConnection.prototype.setRemoteDescription = async () => {};"
ANSWER_IS_AUDIBLE = """
document.querySelector('.caller ~ .agent mark')?.previousSibling?.textContent.trim().includes(' ')
&& document.getElementById('stage').style.getPropertyValue('--agent-level') > 0.3
"""
DELIVERY_QUESTION = "How long does delivery take?"


@pytest.fixture(scope="module")
def embedding_site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield directory, site.server_port
        site.shutdown()


@pytest.fixture(scope="module")
def sample_server(tmp_path_factory, embedding_site):
    find_chromium()
    config = f'[server]\nallowed_sites = ["http://localhost:{embedding_site[1]}"]'
    with start_server(tmp_path_factory.mktemp("shop"), config, args=["--sample"]) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize("transport", ["WebRTC", "WebSocket"])
async def test_spoken_question_gets_a_spoken_reply_that_barge_in_interrupts(sample_server, transport):
    question, interruption = (
        synthesize_speech("What sofas do you have?"),
        synthesize_speech("Wait, stop. How long does delivery take?"),
    )
    async with open_page() as page:
        await page.add_init_script(FAKE_MICROPHONE + (UNREACHABLE_PEER if transport == "WebSocket" else ""))
        await page.goto(sample_server.url)
        await page.get_by_role("button", name="Start a call").click()
        await expect(locate_turns(page, "agent")).to_have_count(1)
        await expect(page.locator("#transport")).to_have_text(transport)

        await play_speech(page, interruption, condition=ANSWER_IS_AUDIBLE)
        await play_speech(page, question)
        await expect(locate_turns(page, "caller").first).to_contain_text("do you have", ignore_case=True)
        await expect(locate_turns(page, "agent", "cut").first).to_have_text(re.compile(r"\w.*—$"))
        await expect(page.locator("#transcript")).to_contain_text("delivery", ignore_case=True)
        displayed_text = await locate_turns(page, "agent", "cut").first.inner_text()
        await expect(page.locator("#transport")).to_have_text(transport)
        await page.get_by_role("button", name="Hang up").click()
        await expect(page.get_by_role("group", name="How did we do")).to_be_visible()

    session = sample_server.get_admin_json("/api/sessions")["items"][0]
    stored_turn = next(
        turn for turn in sample_server.get_admin_json(f"/api/sessions/{session['id']}")["turns"] if turn["cut"]
    )
    assert stored_turn["text"].rstrip(",") + "—" == displayed_text


async def test_call_with_a_capture_device_resumes_after_a_disconnect_and_a_reload(sample_server, tmp_path):
    recording = write_wav(
        tmp_path / "question.wav", (create_silence(2) + synthesize_speech(DELIVERY_QUESTION) + create_silence(4)) * 5
    )
    async with open_page(microphone=recording) as page:
        await page.add_init_script(SOCKET_SPY)
        await page.goto(sample_server.url)
        await page.get_by_role("button", name="Start a call").click()
        await expect(page.locator(".sources").first).to_be_attached()
        await page.get_by_role("button", name="Mute").click()
        await expect(page.locator("#voice-label")).to_have_text("You are muted")

        await page.evaluate("socket.close()")
        await send_text(page, "Do you deliver on Sundays?")
        await expect(page.locator(".turn.caller:has-text('Sundays') + .turn.agent mark")).to_be_visible()
        await page.reload()
        await expect(page.get_by_role("alert")).to_contain_text("Your conversation is back")
        await expect(locate_turns(page, "caller").last).to_have_text("Do you deliver on Sundays?")


async def test_chat_shows_sources_resumes_after_a_reload_and_stores_the_rating(sample_server):
    async with open_page(allow_microphone=False) as page:
        await page.goto(sample_server.url)
        await page.get_by_role("button", name="Start a call").click()
        await expect(page.get_by_role("alert")).to_contain_text("The microphone is blocked")

        await page.get_by_label("A product").check()
        await send_text(page, DELIVERY_QUESTION)
        await expect(page.locator(".sources summary")).to_contain_text("Sources")
        await send_text(page, "<img src=x onerror=alert(1)>")
        await expect(locate_turns(page, "agent")).to_have_count(3)
        texts_before_reload = await page.locator(".text").all_inner_texts()
        await page.reload()
        await expect(page.locator(".text")).to_have_text(texts_before_reload)
        await expect(page.locator("#transcript img")).to_have_count(0)

        await send_text(page, "Thanks, that's all.")
        await page.get_by_role("button", name="Yes, close").click()
        await page.get_by_role("button", name="4 out of 5 stars").click()
        await expect(page.locator("#thanks")).to_have_text("Thank you for your rating.")
        session = sample_server.get_admin_json("/api/sessions")["items"][0]
        assert (session["rating"], session["inquiry"]) == (4, "product")


async def test_widget_uses_the_browser_language_and_loads_only_on_an_allowed_site(sample_server, embedding_site):
    directory, port = embedding_site
    (directory / "index.html").write_text(f'<!doctype html><script src="{sample_server.url}/widget.js" async></script>')
    async with open_page(locale="ja-JP") as page:
        await page.goto(f"http://localhost:{port}")
        await page.get_by_role("button", name="お問い合わせ").click()
        widget = page.frame_locator("iframe")
        await widget.get_by_role("button", name="チャット", exact=True).click()
        await expect(locate_turns(widget, "agent")).to_have_text(re.compile("[ぁ-ん]"))

        await page.goto(f"http://127.0.0.1:{port}")
        async with page.expect_event("requestfailed") as request_info:
            await page.get_by_role("button", name="お問い合わせ").click()
        assert "BLOCKED_BY_RESPONSE" in (await request_info.value).failure
