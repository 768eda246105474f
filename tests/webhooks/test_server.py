"""Webhooks of a real server: a crash, and the admin page in Chromium."""

import asyncio

from playwright.async_api import expect

from tests.support.browser import find_chromium, open_page
from tests.support.server import start_server
from tests.support.waiting import wait_until
from tests.support.webhooks import SECRET


async def test_delivery_survives_sigkill_and_the_admin_resends_it_after_a_failure(tmp_path, receiver):
    find_chromium()
    config = f'[[webhooks]]\nurl = "{receiver.url}/private-path"\nevents = ["session.ended"]'
    options = {"config": config, "env": {"CROSSTALK_WEBHOOK_SECRET": SECRET}}
    receiver.status = 500
    with start_server(tmp_path, **options) as server:
        async with server.open_session() as caller:
            await caller.request_reply("Hello")
            await caller.send("end")
            await wait_until(lambda: receiver.requests)
        server.process.kill()

    receiver.status = 410  # not retried, so that only the admin can cause the next request
    with start_server(tmp_path, **options) as server:
        await wait_until(lambda: server.get_admin_json("/api/webhooks/deliveries?status=failed")["total"], 0.2)
        async with open_page() as page:
            await page.goto(f"{server.url}/admin#token={server.token}")
            await page.get_by_role("link", name="Webhooks 1").click()
            await expect(page.get_by_role("row", name="session.ended")).to_contain_text("HTTP 410 Gone")
            assert "private-path" not in await page.content()
            receiver.status = 200
            await page.get_by_role("button", name="Resend").click()
            await expect(page.get_by_text("No delivery is failing")).to_be_visible()
            [data] = await receiver.wait_for_events("session.ended")
        assert "private-path" not in await asyncio.to_thread(server.log.read_text)
    assert "Hello" in [turn["text"] for turn in data["transcript"]]
    assert len({request.id for request in receiver.requests}) == 1
