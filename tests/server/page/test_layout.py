"""The page and the widget at phone sizes, in both languages."""

import pytest
from playwright.async_api import expect

from tests.support.browser import open_page
from tests.support.page import FAKE_MICROPHONE, SOCKET_SPY, inject_message, locate_turns, send_text

VIEWPORTS = [(320, 568), (375, 667), (568, 320), (844, 390)]
# Lists each control that is clipped, covered or outside the viewport, and a voice caption that is broken inside a word.
FIND_LAYOUT_ERRORS = """() => {
  const controls = document.querySelectorAll(".top :is(button, select), .stage button, #latest, #composer *:is(input, button), #farewell button, #accept-close");
  const errors = [...controls].filter((control) => {
    if (!control.checkVisibility()) return false;
    const { left, right, top, bottom } = control.getBoundingClientRect();
    const x = (left + right) / 2, y = (top + bottom) / 2;
    const points = [[x, top + 2], [x, bottom - 2], [left + 2, y], [right - 2, y]];
    return control.scrollWidth > control.clientWidth + 1 || points.some((point) => !control.contains(document.elementFromPoint(...point)));
  }).map((control) => control.id || control.ariaLabel);
  const caption = new Range(), label = document.getElementById("voice-label");
  caption.selectNodeContents(label);
  if (!label.textContent.includes(" ") && caption.getClientRects().length > 1) errors.push("voice-label");
  return errors;
}"""  # noqa: E501


async def assert_layout_fits(page, frame, state):
    for width, height in VIEWPORTS:
        await page.set_viewport_size({"width": width, "height": height})
        await frame.evaluate("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
        assert await frame.evaluate(FIND_LAYOUT_ERRORS) == [], (state, width, height)


@pytest.mark.parametrize(
    ("locale", "live_label", "muted_label", "idle_label"),
    [("en-US", "microphone on", "muted", "Talk to us"), ("ja-JP", "マイクはオン", "ミュート中", "お問い合わせ")],
)
async def test_widget_shows_a_hidden_call_and_keeps_every_control_reachable(
    server, locale, live_label, muted_label, idle_label
):
    async with open_page(locale=locale, reduced_motion="reduce") as page:
        await page.add_init_script(FAKE_MICROPHONE + SOCKET_SPY)
        html = '<!doctype html><meta charset="utf-8"><script src="widget.js"></script>'
        await page.route("**/site", lambda route: route.fulfill(body=html, content_type="text/html"))
        await page.goto(f"{server.url}/site")
        button, status = page.locator("crosstalk-widget button"), page.get_by_role("status")
        await button.click()
        frame = await (await page.locator("iframe").element_handle()).content_frame()
        await expect(frame.locator("#title")).not_to_be_empty()
        await assert_layout_fits(page, frame, "welcome")

        await send_text(frame, "A question?")
        await expect(locate_turns(frame, "agent")).to_have_count(2)
        await inject_message(frame, "reply", text="A long answer. " * 90, final=True, offer_close=True)
        await assert_layout_fits(page, frame, "chat")

        await frame.locator("#voice").click()
        await expect(frame.locator("#clock")).to_be_visible()
        await assert_layout_fits(page, frame, "call")
        for label in (live_label, muted_label):
            await button.click()
            await expect(button).to_contain_text(label)
            await expect(status).to_contain_text(label)
            await button.click()
            await frame.locator("#mute").click()

        await button.click()
        await frame.evaluate("() => { socket.close(); }")
        await expect(button).to_contain_text(live_label)
        await frame.locator("#hang-up").dispatch_event("click")
        await expect(button).to_have_text(idle_label)
        await expect(status).to_be_empty()

        await button.click()
        await frame.locator("#scroll").hover()
        await page.mouse.wheel(0, -400)
        await expect(frame.locator("#latest")).to_be_visible()
        await assert_layout_fits(page, frame, "ended")
