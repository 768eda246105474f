"""A message from the page's button to the admin's inbox, in Chromium, against a server with no API keys."""

from playwright.async_api import expect

from tests.support.browser import find_chromium, open_page
from tests.support.page import locate_turns, send_text
from tests.support.server import start_server


async def test_button_starts_a_message_whose_contact_is_a_link_in_the_inbox(tmp_path):
    find_chromium()
    with start_server(tmp_path, env={"CROSSTALK_ADMIN_TOKEN": "a-token-for-the-inbox-test"}) as server:
        async with open_page() as page:
            await page.goto(server.url)
            button, last_reply = page.get_by_role("button", name="Ask for a person"), locate_turns(page, "agent").last
            await page.get_by_label("Open conversation").check()
            await expect(button).to_be_hidden()
            await page.locator("[name=persona]").first.check()
            await button.click()
            await expect(last_reply).to_contain_text("What would you like to tell them?")
            await expect(page.locator("#message")).to_be_focused()
            await send_text(page, "The lamp is missing")
            await send_text(page, "415 555 0142")
            await expect(last_reply).to_contain_text("They can reach you at 415-555-0142.")

            await page.goto(f"{server.url}/admin")
            await page.get_by_label("Admin token").fill("a-token-for-the-inbox-test")
            await page.get_by_role("button", name="Sign in").click()
            await page.get_by_role("navigation").get_by_role("link", name="Inbox").click()
            await expect(page.locator(".notes .verbatim")).to_have_text("The lamp is missing")
            await expect(page.get_by_role("link", name="415-555-0142")).to_have_attribute("href", "tel:4155550142")
