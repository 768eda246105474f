"""The page's controls and notices in Chromium, against a server with fake providers."""

import re

from playwright.async_api import expect

from tests.support.browser import open_page
from tests.support.page import FAKE_MICROPHONE, SOCKET_SPY, inject_message, locate_turns, play_speech, send_text


async def get_last_sent_message(page, type):
    return await page.evaluate("(type) => sent.findLast((message) => message.type === type)", type)


async def test_call_options_are_applied_and_hold_to_talk_works_by_keyboard(server, fakes):
    async with open_page() as page:
        await page.add_init_script(FAKE_MICROPHONE + SOCKET_SPY)
        await page.goto(server.url)
        await page.get_by_label("Open conversation").check()
        await page.get_by_role("button", name="Start a call").click()
        await expect(page.locator("#timer")).not_to_have_text("00:00")
        assert (await get_last_sent_message(page, "start"))["persona"] == "talk"

        await page.get_by_role("button", name="Call options").click()
        (voice,) = await page.locator("[name=voice]").select_option(index=2)
        await page.get_by_label("May the agent cut in?").select_option("never")
        await page.get_by_label("Hold to talk, for").check()
        await page.get_by_label("timings").check()
        await page.get_by_role("button", name="Done").click()
        assert (await get_last_sent_message(page, "interrupt"))["interrupt"] == "never"

        await page.get_by_role("button", name="Hold to talk").focus()
        await page.keyboard.down("Space")
        await play_speech(page, fakes.deepgram.tones.encode_text("what do you sell"))
        await expect(page.locator(".turn.caller[data-state=interim]")).to_contain_text("sell")
        await page.wait_for_timeout(2000)
        await expect(locate_turns(page, "caller")).to_have_count(0)
        await page.keyboard.up("Space")
        await expect(locate_turns(page, "agent").last).to_have_text("Thank you for asking.")
        await expect(page.locator(".timings").last).to_contain_text(re.compile(r"gap \d+ ms"), use_inner_text=True)
        assert fakes.deepgram.tts_sockets[-1].query["model"] == voice

        await inject_message(page, "transcript", id="a", speaker="caller 2", text="And for me", final=False)
        await inject_message(page, "prediction", p_change=0.12, speaker="caller 2", text="a lamp")
        await expect(page.locator(".guest .who").first).to_contain_text("Speaker 2")
        await expect(page.locator("[data-state=predicted]")).to_have_text(re.compile("12% chance.*a lamp…"))

        await inject_message(page, "ended", reason="limit", resumable=False)
        await expect(page.get_by_role("alert")).to_contain_text("limit")
        await expect(page.get_by_role("group", name="How did we do")).to_be_visible()


async def test_notice_explains_why_a_call_cannot_start(server):
    scripts_by_notice = {
        "Connect one": "navigator.mediaDevices.getUserMedia = () => Promise.reject({ name: 'NotFoundError' })",
        "https://": "delete Navigator.prototype.mediaDevices; window.isSecureContext = false;"
        "Object.defineProperty(window, 'isSecureContext', { value: false })",
        "The line is busy": "",
    }
    async with open_page() as page, server.open_session("voice"), server.open_session("voice"):
        for expected_notice, script in scripts_by_notice.items():
            await page.goto(server.url)
            await page.evaluate(f"() => {{ {script} }}")
            await page.get_by_role("button", name="Start a call").click()
            await expect(page.get_by_role("alert")).to_contain_text(expected_notice)
        await send_text(page, "By chat, then?")
        await expect(locate_turns(page, "agent").last).to_have_text("Thank you for asking.")


async def test_call_falls_back_to_chat_when_the_stt_provider_is_rate_limited(server, fakes):
    fakes.deepgram.stt_faults += 9 * [429]
    async with open_page() as page:
        await page.goto(server.url)
        await page.get_by_role("button", name="Start a call").click()
        await expect(page.get_by_role("alert")).to_contain_text("The line is busy")
        await expect(page.get_by_role("button", name="End chat")).to_be_visible()
    fakes.deepgram.stt_faults.clear()


async def test_card_markup_is_escaped_and_transcript_auto_scrolls_unless_scrolled_up(server):
    day = [{"type": "TextBlock", "text": "Day 1", "weight": "Bolder"}, {"type": "TextBlock", "text": "<b>Temple</b>"}]
    facts = {"type": "FactSet", "facts": [{"title": "Budget", "value": 40}, None]}
    card = {"body": [{"type": "Container", "items": day}, facts, {"type": "Image"}, None]}
    async with open_page(viewport={"width": 375, "height": 600}) as page:
        await page.add_init_script(SOCKET_SPY)
        await page.goto(server.url + "?persona=travel")
        await page.get_by_role("button", name="Chat", exact=True).click()
        await expect(locate_turns(page, "agent")).to_have_count(1)
        await inject_message(page, "reply", text="A long plan. " * 90, final=True, card=card)
        await expect(page.get_by_role("heading", name="Day 1")).to_be_in_viewport()
        await expect(page.locator(".itinerary")).to_have_text("Day 1<b>Temple</b>Budget40")

        await page.locator("#scroll").evaluate("(view) => view.scrollTo(0, 0)")
        await expect(page.get_by_role("button", name="Latest")).to_be_visible()
        await inject_message(page, "reply", text="One more thing.", final=True)
        await expect(locate_turns(page, "agent").last).not_to_be_in_viewport()
        await page.get_by_role("button", name="Latest").click()
        await expect(locate_turns(page, "agent").last).to_be_in_viewport()


async def test_store_failure_notice_is_cleared_by_the_next_stored_reply(server):
    async with open_page() as page:
        await page.add_init_script(SOCKET_SPY)
        await page.goto(server.url)
        await send_text(page, "Are you there?")
        await expect(locate_turns(page, "agent").last).to_have_text("Thank you for asking.")
        await inject_message(page, "error", code="unsaved", message="")
        await inject_message(page, "reply", text="Not stored.", final=True, sources=[], stored=False)
        await expect(page.get_by_role("alert")).to_contain_text("cannot be saved")
        await inject_message(page, "reply", text="Stored.", final=True, sources=[], stored=True)
        await expect(page.locator("#notice")).to_be_hidden()
