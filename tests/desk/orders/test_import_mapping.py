"""Statuses, totals, dates and sheets in an owner's own file, and what a second import keeps."""

import io
import json
from datetime import date
from decimal import Decimal

import openpyxl
import pytest

from crosstalk.desk.orders.exporter import export_csv
from crosstalk.desk.orders.import_options import ImportOptions
from crosstalk.desk.orders.importer import preview_import
from crosstalk.errors import BadInputError
from tests.desk.orders.test_importer import dump_orders, import_content

HEADER = "id,name,address,product,quantity,price"


def build_csv(extra_columns, *extra_cells):
    """Return order 1, with an item of 2 x 5.00 for each of `extra_cells`."""
    return "\n".join([f"{HEADER},{extra_columns}", *(f"1,Ann,Road,Lamp,2,5.00,{cells}" for cells in extra_cells)])


async def preview_content(store, content, **options):
    return await preview_import(store, "orders.csv", content.encode(), ImportOptions(**options))


async def edit_order(store, number, **changes):
    stored = await store.get_order(number)
    await store.compare_and_set_order(stored.apply_edits(**changes), stored)


@pytest.mark.parametrize(
    ("columns", "rows", "expected"),
    [
        ("Shipping Status", ["Shipped"], "For-Delivery"),
        ("State", ["cancelled"], "Cancelled"),
        ("Payment status,State", ["Paid,Cancelled"], "Cancelled"),
        ("Refunded", ["yes"], "Cancelled"),
        ("Refunded", ["10.00"], "Cancelled"),
        ("Refunded,Cancelled", ["4.00,0.0"], "Processing"),
        ("Zustand", ["delivered"], "Delivered"),
        ("Payment status", ["Completed"], "Processing"),
        ("Order status,Payment status", ["Open,Refunded"], "Cancelled"),
        ("Order status,Fulfilment status", ["Completed,Unfulfilled"], "Processing"),
        ("Order status,Fulfilment status", ["Completed,"], "Delivered"),
        ("Shipped?,Cancelled", ["yes,no"], "For-Delivery"),
        ("Status,Date cancelled", ["Open,2 Jan 2027"], "Cancelled"),
        ("Ship date", ["2020-01-01"], "For-Delivery"),
        ("Ship date", ["2099-01-01"], "Processing"),
        ("Total,Refund amount", ["12.00,12.00"], "Cancelled"),
        ("Status", ["Shipped", "Processing"], "Processing"),
        ("Status", ["Refunded", "Shipped"], "For-Delivery"),
    ],
)
async def test_every_status_like_column_is_read(store, columns, rows, expected):
    await import_content(store, build_csv(columns, *rows))
    order = await store.get_order("1")
    assert (order.status, order.address) == (expected, "Road")


@pytest.mark.parametrize(
    ("columns", "rows", "expected"),
    [
        ("Total", ["23.50", "23.50"], "23.50"),
        ("Total", ["23.50", ""], "23.50"),
        ("Total", ["10.00", "10.00"], "20.00"),
        ("Total", ["9.00", "8.00"], "17.00"),
        ("Order total", ["10.00", "10.00"], "10.00"),
        ("Total,Shipping", ["10.00,3.00", "10.00,3.00"], "23.00"),
        ("Shipping,Tax,Discount", ["3.00,1.00,-2.00", "3.00,0.50,"], "22.50"),
        ("Shipping,Discount", ["Express,SPRING20"], "10.00"),
    ],
)
async def test_total_is_the_files_own(store, columns, rows, expected):
    await import_content(store, build_csv(columns, *rows))
    assert (await store.get_order("1")).total == Decimal(expected)


async def test_preview_lists_every_problem_and_options_resolve_them(store):
    content = build_csv("Status", "At the depot") + "\n2,Bob,Road,Voucher,1,,Open\n3,Cy,Road,Lamp,1.5,5,Open"
    preview = await preview_content(store, content)
    assert [(problem.row, problem.order) for problem in preview.problems] == [("2", "1"), ("3", "2"), ("4", "3")]
    assert preview.statuses == {"At the depot": None, "Open": "Processing"}
    options = {"statuses": {"at the depot": "For-Delivery"}, "skip_products": ["Voucher"], "skip_rows": [4]}
    result = await import_content(store, content, **options)
    assert (result.added, result.notices) == (1, ["Skipped row 3, 4."])

    remembered = await preview_content(store, content)
    assert [problem.row for problem in remembered.problems] == ["4"]
    assert remembered.orders[0].status == "For-Delivery"
    assert "Remembered" in remembered.notices[0]
    assert (await preview_content(store, content, forget=True)).problem_count == 3
    assert (await preview_content(store, content.replace("Status", "Order status"))).problem_count == 3


async def test_rows_after_a_skipped_invalid_number_do_not_join_the_previous_order(store):
    content = f"{HEADER}\n1,Ann,Road,Lamp,1,5\n4.8E+09,Bob,Lane,Vase,1,5\n,,,Rug,1,5"
    with pytest.raises(BadInputError, match="row 4: the order number is missing"):
        await import_content(store, content, skip_rows=[3])


async def test_edits_are_kept_until_the_file_changes_that_field(store):
    content = build_csv("Status,Tracking number", "Processing,")
    await import_content(store, content)
    await edit_order(store, "1", status="Delayed", address="Lane", tracking_number="T1")
    await import_content(store, "".join([chunk async for chunk in export_csv(store)]))
    edited = await dump_orders(store)
    await import_content(store, content)
    assert await dump_orders(store) == edited

    changed = content.replace("Processing", "Shipped").replace("Ann", "Anne")
    assert [tuple(dict(change).values())[1:] for change in (await preview_content(store, changed)).changes] == [
        ("address", "Lane", "Road", True, True),
        ("status", "Delayed", "For-Delivery", True, False),
        ("name", "Ann", "Anne", False, False),
    ]
    await import_content(store, changed)
    order = await store.get_order("1")
    assert (order.name, order.address, order.status, order.tracking_number) == ("Anne", "Lane", "For-Delivery", "T1")
    await import_content(store, content)
    assert (await store.get_order("1")).status == "Processing"


async def test_total_does_not_outlast_its_items(store):
    await import_content(store, build_csv("Order total", "14.00"))
    await import_content(store, f"{HEADER}\n1,Ann,Road,Lamp,2,5")
    assert (await store.get_order("1")).total == 14
    await import_content(store, f"{HEADER}\n1,Ann,Road,Lamp,4,5")
    assert (await store.get_order("1")).total == 20


async def test_number_that_differs_only_in_punctuation_replaces_no_other_order(store):
    first, second = "12-345,Ann,Road,Lamp,1,5", "123-45,Bob,Lane,Vase,1,5"
    with pytest.raises(BadInputError, match=r"row 3: .*123-45 and 12-345"):
        await import_content(store, f"{HEADER}\n{first}\n{second}")
    await import_content(store, f"{HEADER}\n{first}")
    for row in (second, "12345,Bob,Lane,Vase,1,5"):
        with pytest.raises(BadInputError, match="would replace the stored order 12-345"):
            await import_content(store, f"{HEADER}\n{row}")
    assert (await import_content(store, f"{HEADER}\n#{first}")).updated == 1


@pytest.mark.parametrize(
    "rows",
    [
        '1,Ann,"Road,Lamp,1,5\n2,Bob,"Lane",Vase,1,6',
        '1,Ann,Road,"Lamp,1,5\n2,Bob,Lane,Ruler 12",1,6',
        '1,Ann,Road,Lamp,1,"5\n2,Bob,Lane,Vase,1,6\n',
    ],
)
async def test_unclosed_quote_is_rejected(store, rows):
    with pytest.raises(BadInputError, match="row 2: a quotation mark is not closed"):
        await import_content(store, f"{HEADER}\n{rows}")


async def test_quoted_line_breaks_are_accepted(store):
    await import_content(store, f'{HEADER}\n1,Ann,"Flat 1, Road\nTown, County" ,Ruler 12",1,5')
    assert (await store.get_order("1")).address == "Flat 1, Road, Town, County"


@pytest.mark.parametrize("column", ["Order date", "Delivery date"])
async def test_two_digit_year_is_never_guessed(store, column):
    with pytest.raises(BadInputError, match="ambiguous: choose day-first or year-first"):
        await import_content(store, build_csv(column, "27-02-14"))
    await import_content(store, build_csv(column, "27-02-14"), dates="year-first")
    order = await store.get_order("1")
    assert (order.delivery_date or order.created.date()) == date(2027, 2, 14)


async def test_one_column_shows_the_date_order_of_another(store):
    await import_content(store, build_csv("Order date,Delivery date", "25/01/2027 14:30,03/02/2027"))
    order = await store.get_order("1")
    assert (order.created.isoformat(), order.delivery_date) == ("2027-01-25T14:30:00+00:00", date(2027, 2, 3))


def build_workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, content in sheets.items():
        sheet = book.create_sheet(name)
        for line in content.splitlines():
            sheet.append(line.split(","))
    book.save(buffer)
    return buffer.getvalue()


async def test_every_sheet_of_orders_is_imported_or_reported(store):
    sheets = {
        "Stock": "SKU,Product,Price\nL1,Lamp,5",
        "January": f"{HEADER}\n1,Ann,Road,Lamp,1,5",
        "February": "Customer,Order no,Address,Item,Qty,Unit price\nBob,2,Lane,Vase,1,6",
        "March": "Order number,Customer,Product\n3,Cy,Rug",
    }
    with pytest.raises(BadInputError, match="sheet 'March': no column was found for address"):
        await import_content(store, build_workbook(**sheets))
    result = await import_content(store, build_workbook(**sheets), skip_sheets=["March"])
    assert (result.added, result.notices) == (2, ["The sheet 'Stock' has no columns of orders, and is not imported."])
    with pytest.raises(BadInputError, match="row Copy!2: order 1 differs from its copy in the sheet 'January'"):
        await import_content(store, build_workbook(January=sheets["January"], Copy=f"{HEADER}\n1,Bob,Road,Lamp,1,5"))


async def test_every_list_of_orders_in_json_is_imported(store):
    order = {"name": "Ann", "address": "Road", "product": "Lamp", "quantity": 1, "price": 5}
    content = json.dumps({"status": "ok", "total": 2, "open": [order | {"id": 1}], "closed": [order | {"id": 2}]})
    assert (await import_content(store, content)).added == 2
