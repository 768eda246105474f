"""The console and the caller's page in two Chromium browsers, on one worker and on two."""

import pytest
from playwright.async_api import expect

from tests.support.browser import open_page
from tests.support.page import FAKE_MICROPHONE, locate_turns, play_speech, send_text
from tests.support.server import TOKEN

AGENT_IS_AUDIBLE = "() => document.getElementById('stage').style.getPropertyValue('--agent-level') > 0.3"


def locate_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


@pytest.mark.parametrize("worker_count", [1, 2])
async def test_an_operator_takes_over_a_chat_and_then_its_call(start_workers, worker_count):
    async with start_workers(worker_count) as (worker, admin), open_page() as customer, open_page() as operator:
        tones, link = worker.deepgram.tones, await admin.create_operator("Desk 1")
        for page in (customer, operator):
            await page.add_init_script(FAKE_MICROPHONE)
        await operator.goto(link["link"])
        await expect(operator.get_by_text("Nobody is talking to the agent")).to_be_visible()
        assert [text.strip() for text in await operator.locator("nav a:visible").all_inner_texts()] == ["Live", "Inbox"]

        worker.openai.script.append("Please wait for a person.")
        await customer.goto(worker.url)
        await customer.locator("#chat").click()
        await send_text(customer, "A person, please")
        await expect(operator.locator(".live-list")).to_contain_text("Waiting for a person")
        await expect(operator.locator("#live-count")).to_have_text("1")
        await locate_button(operator, "Take over").click()
        await expect(locate_turns(customer, "agent").last).to_contain_text("joining")

        worker.openai.answer = lambda body: "Bulbs ship on Monday."
        await send_text(customer, "When do <b>bulbs</b> ship?")
        await expect(operator.locator(".live-transcript")).to_contain_text("When do <b>bulbs</b> ship?")
        await expect(operator.locator(".suggestion")).to_contain_text("Bulbs ship on Monday.")
        await expect(customer.locator("[data-state=typing]")).to_have_count(0)
        await locate_button(operator, "Edit").click()
        await operator.keyboard.type(" Sorry!")
        await operator.keyboard.press("Enter")
        await expect(locate_turns(customer, "operator")).to_have_text(["Bulbs ship on Monday. Sorry!"])

        await customer.locator("#voice").click()
        await locate_button(operator, "Talk").click()
        await expect(locate_button(operator, "Talk")).to_have_attribute("aria-pressed", "true")
        is_audible = customer.wait_for_function(AGENT_IS_AUDIBLE)
        await play_speech(operator, tones.encode_text("can you hear me"))
        await is_audible
        await expect(locate_turns(customer, "operator")).to_have_count(2)
        await play_speech(customer, tones.encode_text("loud and clear"))
        await expect(operator.locator(".live-transcript .user:not(.open)").last).to_contain_text("clear")
        assert await locate_button(operator, "Release").is_visible()
        assert "joining" in await customer.locator(".agent:not(.operator) .text").last.inner_text()

        (await admin.delete(f"/api/operators/{link['id']}")).raise_for_status()
        await expect(operator.get_by_role("heading", name="Sign in")).to_be_visible()
        await expect(customer.locator("#transcript")).to_contain_text("back with the assistant")
        await operator.goto(f"{worker.url}/admin#token={TOKEN}")
        await operator.get_by_role("link", name="Sessions", exact=True).click()
        await operator.locator(".opens").click()
        await expect(operator.locator(".transcript .operator").first).to_contain_text("Desk 1 (operator)")
        await operator.get_by_role("link", name="Operators").click()
        await operator.get_by_label("Name").fill("Desk 2")
        await locate_button(operator, "Create a link").click()
        assert "#token=operator." in await operator.get_by_label("Sign-in link").input_value()
