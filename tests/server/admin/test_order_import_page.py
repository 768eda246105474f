"""The order import dialog in Chromium."""

from playwright.async_api import expect

from tests.server.admin.test_browser import MARKUP, click_button, open_admin_page, open_view, upload_files
from tests.support.browser import find_chromium
from tests.support.server import start_server

ORDERS = f"""id,name,address,product,quantity,price,status,order total
1,First Customer,Road,Lamp,2,5,At the depot,14
2,Second Customer,Road,Voucher,1,,Open,20
3,Third Customer,Road,Lamp,1,5,"{MARKUP.replace('"', '""')}",9
"""


async def test_owner_maps_statuses_skips_rows_and_keeps_an_edit(tmp_path):
    find_chromium()
    with start_server(tmp_path, env={"CROSSTALK_ADMIN_TOKEN": ""}) as server:
        async with open_admin_page(server) as page:
            dialog = page.get_by_role("dialog").last
            await open_view(page, "Orders")
            await click_button(page, "Import")
            await upload_files(page, ("shop.csv", ORDERS))
            await expect(dialog.get_by_role("row")).to_have_count(4)
            await dialog.get_by_label("“At the depot” means").select_option("For-Delivery")
            await expect(dialog.get_by_role("button", name="Skip row 2")).to_have_count(0)
            await dialog.get_by_label(f"“{MARKUP}” means").select_option("Pending")
            await expect(dialog.get_by_role("button", name="Skip row 4")).to_have_count(0)
            await expect(page.locator(".injected")).to_have_count(0)
            await click_button(dialog, "Skip every row of Voucher")
            await click_button(dialog, "Import 2 orders")

            row = page.locator("#view").get_by_role("row").filter(has_text="First Customer")
            await expect(row).to_contain_text("$14.00")
            await row.get_by_role("button", name="1", exact=True).click()
            await dialog.get_by_label("Address").fill("Lane")
            await dialog.get_by_label("Tracking number").fill("1Z 999")
            await click_button(dialog, "Save")
            await expect(row).to_contain_text("Lane")

            await click_button(page, "Import")
            await upload_files(page, ("shop.csv", ORDERS))
            await expect(dialog.get_by_role("row").filter(has_text="Your edit is kept")).to_contain_text("Lane")
            await click_button(dialog, "Import 2 orders")
            await expect(page.get_by_role("dialog")).to_have_count(0)
            await page.get_by_role("searchbox").fill("1z999")
            await expect(page.locator("#view tbody tr")).to_have_count(1)
            await expect(row).to_contain_text("Lane")
