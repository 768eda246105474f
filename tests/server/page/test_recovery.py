"""The page in Chromium when its socket disconnects, or its session is ended, replaced or deleted."""

import httpx
from playwright.async_api import expect

from tests.support.browser import open_page
from tests.support.openai import Fault
from tests.support.page import SOCKET_SPY, locate_turns, send_text

DROP_BEFORE_SEND = "() => { socket.send = () => socket.close(); }"
DROP_AFTER_SEND = """() => {
  const send = socket.send.bind(socket);
  socket.send = (frame) => { send(frame); socket.close(); };
}"""
WATCH_WAITING_NOTICE = """() => new MutationObserver(() => {
  window.waitingNotice ??= document.querySelector("[data-state=waiting] .text")?.textContent;
}).observe(document.getElementById("transcript"), { subtree: true, attributes: true })"""
READ_STORAGE = "JSON.stringify([{ ...sessionStorage }, { ...localStorage }])"


async def start_chat(page, server, text, persona="desk"):
    """Return the session's credentials once `text` is answered."""
    await page.add_init_script(SOCKET_SPY)
    await page.goto(f"{server.url}/?persona={persona}")
    await send_text(page, text)
    await expect(locate_turns(page, "agent")).to_have_count(2)
    return await page.evaluate("JSON.parse(sessionStorage['crosstalk:/:session']).resume")


def get_record(server, credentials):
    return server.get_admin_json(f"/api/sessions/{credentials['session']}")


async def test_message_typed_during_a_disconnect_is_stored_once_even_if_repeated_or_masked(server):
    card = "My card is 4111 1111 1111 1111"
    async with open_page() as page:
        credentials = await start_chat(page, server, "Hello again?")
        steps = [(DROP_BEFORE_SEND, "Hello again?"), (DROP_AFTER_SEND, "Hello again?"), (DROP_AFTER_SEND, card)]
        for reply_count, (drop, text) in enumerate(steps, start=3):
            await page.evaluate(drop)
            await send_text(page, text)
            await expect(locate_turns(page, "agent")).to_have_count(reply_count)
        await expect(locate_turns(page, "caller")).to_contain_text([*3 * ["Hello again?"], "My card is"])
        assert "4111 1111" not in await page.evaluate(READ_STORAGE)
    assert [turn["role"] for turn in get_record(server, credentials)["turns"]].count("user") == 4


async def test_delayed_reply_shows_a_notice_and_a_reload_during_a_reply_gets_the_answer(server, fakes, monkeypatch):
    async with open_page() as page:
        await start_chat(page, server, "A quick question?", persona="talk")
        await page.evaluate(WATCH_WAITING_NOTICE)
        fakes.openai.script += [Fault("hang")]
        await send_text(page, "A slow question?")
        await expect(locate_turns(page, "agent")).to_have_count(3)
        assert await page.evaluate("waitingNotice") not in await page.locator("#transcript").inner_text()

        monkeypatch.setattr(fakes.openai, "token_pause_s", 0.1)
        fakes.openai.script += ["An endless answer. " * 500]
        await send_text(page, "A long question?")
        await expect(page.locator("#transcript")).to_contain_text("endless")
        await page.reload()
        await expect(locate_turns(page, "agent")).to_have_count(4)
        await expect(locate_turns(page, "agent").last).to_have_text("Thank you for asking.")
        await expect(locate_turns(page, "caller")).to_have_count(3)


async def test_rating_survives_an_outage_and_reloads_and_is_confirmed_only_once_stored(server):
    async with open_page() as page:
        credentials = await start_chat(page, server, "A question?")
        await page.evaluate(DROP_BEFORE_SEND)
        await page.get_by_role("button", name="End chat").click()
        await page.reload()
        await page.route("**/rating", lambda route: route.abort())
        await page.get_by_role("button", name="3 out of 5 stars").click()
        await expect(page.locator("#thanks")).to_contain_text("not saved yet")
        await page.reload()
        await expect(page.locator("#thanks")).to_contain_text("not saved yet")
        await expect(page.locator("#stars .lit")).to_have_count(3)
        assert get_record(server, credentials)["rating"] is None

        await page.unroute("**/rating")
        await expect(page.locator("#thanks")).to_have_text("Thank you for your rating.")
        assert get_record(server, credentials)["rating"] == 3
        await page.reload()
        await expect(page.locator("#suggestions, #welcome").first).to_be_visible()
        assert credentials["secret"] not in await page.evaluate(READ_STORAGE)


async def test_replaced_page_stays_disconnected_and_deleted_page_starts_a_new_session(server):
    async with open_page() as page:
        await page.clock.install()
        credentials = await start_chat(page, server, "Something private?")
        async with server.open_session(resume=credentials) as other_window:
            await expect(page.get_by_role("alert")).to_contain_text("another window")
            await page.clock.run_for(60_000)
            assert await page.evaluate("socket.readyState >= WebSocket.CLOSING")
            await other_window.request_reply("Still mine?")

        await send_text(page, "Back here?")
        await expect(locate_turns(page, "agent")).to_have_count(4)
        headers = {"Authorization": f"Bearer {server.token}"}
        async with httpx.AsyncClient(base_url=server.url, headers=headers, trust_env=False, timeout=60) as client:
            (await client.delete(f"/api/sessions/{credentials['session']}")).raise_for_status()
        await expect(page.get_by_role("alert")).to_contain_text("was deleted")
        await expect(page.locator(".turn")).to_have_count(0)
        assert credentials["secret"] not in await page.evaluate(READ_STORAGE)
        await send_text(page, "A new start?")
        await expect(locate_turns(page, "agent")).to_have_count(2)
        await expect(locate_turns(page, "caller")).to_have_text(["A new start?"])
