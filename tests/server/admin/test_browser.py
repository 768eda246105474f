"""The admin page in Chromium, against a server with no API keys."""

import asyncio
import re
import sqlite3
from contextlib import asynccontextmanager, closing

import pytest
from playwright.async_api import expect

from crosstalk.config import Settings
from crosstalk.store.desk_models import Shop
from crosstalk.store.factory import open_store
from crosstalk.store.models import RECORDING_RATE_HZ, Analysis, Note, Source, ToolUse
from crosstalk.text.money import parse_currency_code
from tests.support.browser import find_chromium, open_page
from tests.support.records import build_order, build_turn, save_conversation
from tests.support.server import start_server

MARKUP = '"><img src=x onerror=alert(1) class=injected>'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    find_chromium()
    with start_server(tmp_path_factory.mktemp("desk"), env={"CROSSTALK_ADMIN_TOKEN": ""}, args=["--sample"]) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


@asynccontextmanager
async def open_admin_page(server, **options):
    """Yield a page that signed in with the link that `server` printed."""
    async with open_page(**options) as page:
        async with asyncio.timeout(60):
            while not (link := re.search(r"Admin: (\S+)\n", server.log.read_text())):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        await page.goto(link[1])
        await expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        yield page


async def open_view(page, view):
    await page.get_by_role("navigation").get_by_role("link", name=view).click()
    await expect(page.locator("#view h1")).to_contain_text(view)


async def click_button(container, name):
    await container.get_by_role("button", name=name, exact=True).click()


async def upload_files(page, *files):
    payloads = [{"name": name, "mimeType": "text/plain", "buffer": text.encode()} for name, text in files]
    await page.locator("input[type=file]").set_input_files(payloads)


@pytest.mark.parametrize("width", [320, 400, 700])
async def test_navigation_labels_fit_a_narrow_viewport(server, width):
    async with open_admin_page(server, viewport={"width": width, "height": 740}) as page:
        await expect(page.locator("#shop-name")).not_to_be_empty()
        clipped_links = "(links) => links.filter((link) => link.scrollWidth > link.clientWidth).map((a) => a.hash)"
        assert await page.locator("nav a").evaluate_all(clipped_links) == []
        count_lines = "(name) => Math.round(name.offsetHeight / parseFloat(getComputedStyle(name).lineHeight))"
        assert await page.locator("#shop-name").evaluate(count_lines) == 1


async def test_owner_removes_sample_data_and_manages_documents_and_orders(server):
    async with open_admin_page(server) as page:
        dialog = page.get_by_role("dialog").last
        assert "token" not in page.url
        await click_button(page, "Remove the sample shop")
        await click_button(dialog, "Remove")
        await expect(page.get_by_role("link", name="Name your shop")).to_be_visible()

        await open_view(page, "Documents")
        await expect(page.get_by_text("sample-policies.md")).to_have_count(0)
        await upload_files(page, ("photo.png", "x"), ("catalogue.txt", "Name: Birch stool\nCode: ST10\nPrice: $19.99"))
        await expect(page.get_by_role("alert")).to_contain_text("photo.png: this kind of file cannot be read")
        await click_button(page, "catalogue.txt")
        await expect(dialog.get_by_label("Text")).to_have_value(re.compile("Birch stool"))
        await click_button(dialog, "Cancel")
        await page.get_by_label("Question").fill("How much is the birch stool?")
        await click_button(page, "Ask")
        await expect(page.locator(".said")).to_contain_text("19.99")

        await open_view(page, "Orders")
        await click_button(page, "Add an order")
        await dialog.get_by_label("Customer’s name").fill("First Customer")
        await dialog.get_by_label("Address").fill("1 Sample Road")
        await dialog.get_by_label("Product").fill("Birch stool (ST10)")
        await dialog.get_by_label("Quantity").fill("3")
        await expect(dialog.get_by_label("Total", exact=True)).to_have_text("$59.97")
        await click_button(dialog, "Save")
        row = page.get_by_role("row").filter(has_text="First Customer")
        await row.get_by_role("button").click()
        await dialog.get_by_label("Quantity").fill("1")
        await click_button(dialog, "Save")
        await expect(row).to_contain_text("$19.99")
        await row.get_by_role("combobox").select_option("Delayed")
        await expect(page.locator("#toasts")).to_contain_text("is now Delayed")

        await click_button(page, "Import")
        await upload_files(
            page, ("shop.csv", "Zed,Customer,Address,Product,Qty,Price\nW1,Second Customer,Road,Lamp,2,5")
        )
        await expect(dialog.get_by_role("alert")).to_have_text("Choose the column for: order number.")
        await dialog.get_by_label("Order number").select_option("Zed")
        await expect(dialog.get_by_role("row").last).to_contain_text("2 × Lamp")
        await click_button(dialog, "Import 1 order")
        await expect(page.get_by_role("dialog")).to_have_count(0)  # the page is inert behind a modal dialog
        await page.get_by_role("searchbox").fill("second")
        await expect(page.locator("#view tbody")).to_have_text(re.compile(r"^W1Second Customer(?!.*First)"))
        async with page.expect_download() as download:
            await page.get_by_role("link", name="Export").click()
        assert "First Customer,1 Sample Road,Delayed" in (await (await download.value).path()).read_text("utf-8")

        await open_view(page, "Documents")
        await click_button(page, "Delete catalogue.txt")
        await click_button(dialog, "Delete")
        await expect(page.get_by_role("row").filter(has_text="catalogue.txt")).to_have_count(0)


async def test_owner_reviews_a_chat_and_answers_an_unanswered_question(server):
    question = "Do you sharpen ice skates?"
    async with open_admin_page(server) as page:
        await open_view(page, "Settings")
        await page.get_by_label("Greeting").fill("Welcome to our corner shop.")
        await page.get_by_label("Time zone").select_option("Asia/Tokyo")
        await click_button(page, "Save")
        await expect(page.locator("#toasts")).to_contain_text("Saved")

        async with server.open_session() as caller:
            for text in (question, "A person, please.", "Ring me on 555 0100 about my skates."):
                await caller.request_reply(text)
            await caller.send("end", rating=2)
            await caller.expect_message("ended")

        await open_view(page, "Unanswered")
        note = page.locator(".notes > li").filter(has=page.locator(f"[value='{question}']"))
        await note.get_by_label("Your answer").fill("We sharpen ice skates on Fridays.")
        await click_button(note, "Save the answer")
        await expect(note).to_have_count(0)
        async with server.open_session() as caller:
            assert "Fridays" in (await caller.request_reply(question))["text"]

        await open_view(page, "Inbox")
        message = page.locator(".notes > li").filter(has_text="555 0100")
        await click_button(message, "Mark as done")
        await expect(message).to_have_count(0)

        await open_view(page, "Overview")
        await page.get_by_role("link", name="2 stars").click()
        await page.locator(".opens").click()
        await expect(page.locator(".transcript .said").first).to_have_text("Welcome to our corner shop.")
        await expect(page.get_by_role("img", name="2 stars")).to_be_visible()
        await expect(page.locator(".user .badge").first).to_have_text(re.compile("Neutral|Positive|Negative"))
        await page.get_by_role("link", name="Open in replay").click()
        await page.wait_for_url(re.compile("/replay$"))
        await expect(page.get_by_text("sharpen").first).to_be_visible()

        await page.go_back()
        await click_button(page, "Delete")
        await click_button(page.get_by_role("dialog"), "Delete")
        await page.get_by_role("searchbox").fill("0100")
        await expect(page.get_by_text("Nothing matches")).to_be_visible()


async def test_call_recording_plays_and_is_seekable(server):
    async with open_store(Settings(data=server.data)) as store:
        await save_conversation(store, "recorded", "Where is my lamp?", "It left on Monday.", mode="voice")
        await store.add_audio("recorded", bytes(30 * RECORDING_RATE_HZ * 4))
    async with open_admin_page(server) as page:
        await page.goto(f"{server.url}/admin#/sessions/recorded")
        await click_button(page, "Play the recording")
        await expect(page.locator("audio")).to_be_focused()
        audio = await page.locator("audio").element_handle()
        await page.wait_for_function("audio => audio.currentTime > 0", arg=audio)
        assert await audio.evaluate("audio => [audio.duration, audio.seekable.end(0)]") == [30, 30]

        await open_view(page, "Sessions")
        await page.wait_for_function("audio => audio.paused", arg=audio)


async def test_store_write_failure_is_shown_to_owner_and_customer_without_data_loss(server):
    async with open_admin_page(server) as page, server.open_session() as caller:
        await caller.request_reply("Hello")
        await open_view(page, "Settings")
        await page.get_by_label("Greeting").fill("Typed with care.")
        with closing(sqlite3.connect(server.data / "crosstalk.db", timeout=60)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            await click_button(page, "Save")
            await caller.send("text", text="Good morning")
            await caller.expect_message("error")
            await expect(page.get_by_role("alert")).to_contain_text("another program has it locked")
        await caller.receive_reply()
        await caller.request_reply("Hello again")
        await click_button(page, "Save")
        await expect(page.locator("#toasts")).to_contain_text("Saved")
        async with open_store(Settings(data=server.data)) as store:
            assert (await store.get_shop()).greeting == "Typed with care."
            user_texts = [
                record.text for record in await store.list_turns(caller.ready["session"]) if record.role == "user"
            ]
            assert user_texts == ["Hello", "Good morning", "Hello again"]


async def test_views_escape_markup_fit_a_phone_and_lock_after_sign_out(server):
    async with open_store(Settings(data=server.data)) as store:
        analysis = Analysis(summary=MARKUP, inquiry=MARKUP, resolved=False, suggestions=[MARKUP])
        await save_conversation(store, "marked", MARKUP, analysis=analysis, mode="voice")
        source = Source(source=MARKUP, title=MARKUP, text=MARKUP)
        tool = ToolUse(id="1", name=MARKUP, arguments={}, result=MARKUP)
        await store.save_turn("marked", build_turn(1, MARKUP, sources=[source], tools=[tool], card={"text": MARKUP}))
        await store.save_orders([build_order("MARKED", name=MARKUP, address=MARKUP)])
        for kind in ("message", "unanswered"):
            await store.save_note(Note(id=kind, kind=kind, session="marked", text=MARKUP))
        shop = await store.get_shop()
        await store.save_shop(Shop(name=MARKUP, greeting=MARKUP))

        async with open_admin_page(server, viewport={"width": 360, "height": 740}) as page:

            async def assert_escaped_and_fits_viewport():
                assert await page.locator(".injected").count() == 0
                assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url

            await open_view(page, "Documents")
            await upload_files(page, ("<img src=x class=injected>.csv", f"Note\n{MARKUP}".replace('"', "")))
            await click_button(page, "<img src=x class=injected>.csv")
            await expect(page.locator(".document")).to_contain_text("<img")
            await assert_escaped_and_fits_viewport()
            await page.keyboard.press("Escape")
            for view in ("Overview", "Inbox", "Unanswered", "Orders", "Replay", "Settings", "Sessions"):
                await open_view(page, view)
                await assert_escaped_and_fits_viewport()
            await page.get_by_role("link", name="marked").click()
            await expect(page.locator(".said")).to_have_text([MARKUP, MARKUP])
            await assert_escaped_and_fits_viewport()

            await click_button(page, "Sign out")
            await expect(page.get_by_label("Admin token")).to_be_visible()
            await page.reload()
            await page.get_by_label("Admin token").fill("a guess")
            await click_button(page, "Sign in")
            await expect(page.get_by_role("alert")).to_have_text("That is not the admin token.")
            await page.get_by_label("Admin token").fill((server.data / "admin-token").read_text().strip())
            await click_button(page, "Sign in")
            await expect(page.locator(".said")).to_have_count(2)
        await store.save_shop(shop)


async def test_write_conflict_is_shown_and_preserves_form_input(server):
    async with open_store(Settings(data=server.data)) as store, open_admin_page(server) as page:
        dialog = page.get_by_role("dialog")
        await store.save_orders([build_order("CONFLICT")])
        await open_view(page, "Orders")
        await click_button(page, "CONFLICT")
        await dialog.get_by_label("Customer’s name").fill("Typed Name")
        await store.save_orders([build_order("CONFLICT", address="9 Other Road")])
        await click_button(dialog, "Save")
        await expect(dialog.get_by_role("alert")).to_contain_text("The address is now: 9 Other Road")
        assert (await store.get_order("CONFLICT")).name == "Sample Customer"
        await click_button(dialog, "Overwrite with my changes")
        await expect(page.get_by_role("row").filter(has_text="Typed Name")).to_contain_text("9 Other Road")

        status = page.get_by_label("Status of CONFLICT", exact=True)
        await status.press("ArrowDown")
        await status.press("ArrowDown")
        await expect(page.get_by_role("button", name="Save the status of CONFLICT")).to_be_visible()
        assert (await store.get_order("CONFLICT")).status == "Processing"
        await status.press("Enter")
        await expect(page.locator("#toasts")).to_contain_text("is now Pending")
        await expect(page.get_by_role("button", name="Save the status of CONFLICT")).to_be_hidden()
        await store.save_orders([build_order("CONFLICT", status="Cancelled")])
        await status.select_option("Delivered")
        await expect(page.locator("#toasts")).to_contain_text("changed elsewhere to Cancelled")
        await expect(status).to_have_value("Cancelled")

        await open_view(page, "Documents")
        await upload_files(page, ("conflict.txt", "We open at nine."))
        await click_button(page, "conflict.txt")
        await dialog.get_by_label("Text").fill("We open at ten.")
        newer = {"name": "conflict.txt", "mimeType": "text/plain", "buffer": b"We open at noon."}
        same_origin = {"Sec-Fetch-Site": "same-origin"}
        await page.request.post(f"{server.url}/api/documents", multipart={"file": newer}, headers=same_origin)
        await click_button(dialog, "Save")
        await expect(dialog.get_by_role("alert")).to_contain_text("We open at noon.")
        await click_button(dialog, "Overwrite with my changes")
        await expect(dialog).to_have_count(0)
        assert (await store.get_document_body("conflict.txt")).text == "We open at ten."

        await open_view(page, "Settings")
        currency_codes = await page.locator("[name=currency] option").evaluate_all(
            "all => all.map(({ value }) => value)"
        )
        assert "JPY" in currency_codes
        assert [parse_currency_code(code) for code in currency_codes] == currency_codes
        await page.get_by_label("Greeting").fill("Typed greeting.")
        await store.save_shop(Shop(name="Renamed Shop"))
        await click_button(page, "Save")
        await expect(page.get_by_role("alert")).to_contain_text("The shop name is now: Renamed Shop")
        await click_button(page, "Overwrite with my changes")
        await expect(page.get_by_label("Shop name")).to_have_value("Renamed Shop")
        assert await store.get_shop() == Shop(name="Renamed Shop", greeting="Typed greeting.")


async def test_rejected_replay_upload_or_download_shows_an_error_message(server, tmp_path):
    recording = tmp_path / "long.wav"
    with recording.open("wb") as file:
        file.truncate(51 << 20)
    async with open_admin_page(server) as page:
        await open_view(page, "Replay")
        await page.locator("input[type=file]").set_input_files(recording)
        await expect(page.get_by_role("alert")).to_contain_text("the limit is 50 MB")

        await page.context.clear_cookies()
        await upload_files(page, ("call.txt", "Ann: hello\n" * 500_000))
        await expect(page.get_by_role("heading", name="You are signed out")).to_be_visible()
        await page.get_by_role("link", name="Open the admin page").click()
        await page.get_by_label("Admin token").fill((server.data / "admin-token").read_text().strip())
        await click_button(page, "Sign in")

        await open_view(page, "Orders")
        await page.context.clear_cookies()
        await page.get_by_role("link", name="Export").click()
        await expect(page.get_by_label("Admin token")).to_be_visible()


async def test_owner_saves_a_session_as_a_scenario(server):
    async with open_store(Settings(data=server.data)) as store:
        await save_conversation(store, "saved", "When do you open?", "We open at nine.")
    async with open_admin_page(server) as page:
        await page.goto(f"{server.url}/admin#/sessions/saved")
        async with page.expect_download() as download:
            await page.get_by_role("link", name="Save as scenario").click()
        file = await download.value
        assert file.suggested_filename == "saved.toml"
        assert 'say = "When do you open?"' in (await file.path()).read_text("utf-8")
