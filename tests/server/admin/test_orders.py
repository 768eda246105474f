import json

import pytest

from tests.support.records import build_order

ITEM = {"product": "Lamp", "quantity": 3, "price": "0.10"}
NEW_ORDER = {"name": "Sample Customer", "address": "1 Sample Road", "items": [ITEM]}
CUSTOM_COLUMNS_CSV = b"Ref;Who;Where;Thing;Count;Each;Due\nW-1;Sample Customer;1 Sample Road;Lamp;2;19,90;03/04/2031\n"
COLUMNS = {"id": "Ref", "name": "Who", "address": "Where", "product": "Thing", "quantity": "Count", "price": "Each"}


async def test_an_order_is_added_edited_and_deleted(either_api):
    api = either_api
    await api.patch("/api/shop", json={"currency": "EUR"})
    added = (await api.post("/api/orders", json=NEW_ORDER)).json()
    assert (added["total"], added["currency"], added["status"]) == ("0.30", "EUR", "Processing")
    url = f"/api/orders/{added['key']}"
    await api.put(url, json=NEW_ORDER | {"items": [ITEM, ITEM], "delivery_date": "2031-01-31"})
    await api.patch(url, json={"status": "Delayed"})
    (edited,) = (await api.get_json("/api/orders", search="lamp", status="Delayed"))["items"]
    assert (edited["total"], edited["delivery_date"], edited["created"]) == ("0.60", "2031-01-31", added["created"])
    assert (await api.delete(url)).status_code == 204
    assert (await api.get(url)).status_code == (await api.put(url, json=NEW_ORDER)).status_code == 404


async def test_a_new_order_never_replaces_one_with_its_number(api):
    await api.store.save_orders([build_order("AB-12")])
    assert (await api.post("/api/orders", json=NEW_ORDER | {"id": "ab 12"})).status_code == 409
    assert (await api.get_json("/api/orders/AB12"))["total"] == "39.98"


async def test_invalid_order_is_rejected_with_its_cause(api):
    for change, cause in [
        ({"name": " "}, "name"),
        ({"address": ""}, "address"),
        ({"items": []}, "items"),
        ({"items": [ITEM, ITEM | {"quantity": 0}]}, "items 2 quantity"),
        ({"items": [ITEM | {"price": "NaN"}]}, "price"),
        ({"currency": "JPY"}, "decimal places"),
        ({"currency": "XYZ"}, "not a currency"),
        ({"id": "--"}, "order number"),
    ]:
        assert cause in (await api.post("/api/orders", json=NEW_ORDER | change)).json()["detail"]
    assert (await api.get_json("/api/orders"))["total"] == 0


async def test_products_route_lists_each_variant(api):
    catalogue = "Name: Stool\nCode: S1/S2\nPrice: ¥12,000\nVariations: Red S1 / Blue S2\n\nName: Rug\nPrice: on request"
    await api.upload_file("/api/documents", "catalogue.txt", catalogue.encode("utf-8-sig"))
    assert [tuple(choice.values()) for choice in await api.get_json("/api/products")] == [
        ("Stool, Red", "S1", "12000", "JPY"),
        ("Stool, Blue", "S2", "12000", "JPY"),
        ("Rug", "", None, None),
    ]


async def test_other_column_names_are_mapped_in_a_preview_that_saves_nothing(api):
    async def send(path, **options):
        return (
            await api.upload_file(f"/api/import/{path}", "shop.csv", CUSTOM_COLUMNS_CSV, options=json.dumps(options))
        ).json()

    assert (await send("orders/preview"))["header"][:2] == ["Ref", "Who"]
    columns = {field: [column] for field, column in COLUMNS.items()} | {"delivery_date": ["Due"]}
    assert "ambiguous" in (await send("orders/preview", columns=columns))["fault"]
    (previewed_order,) = (await send("orders/preview", columns=columns, dates="day-first"))["orders"]
    assert (previewed_order["total"], previewed_order["delivery_date"]) == ("39.80", "2031-04-03")
    assert (await api.get_json("/api/orders"))["total"] == 0
    assert await send("orders", columns=columns, dates="day-first") == {"added": 1, "updated": 0}
    assert await send("orders", columns=columns, dates="day-first") == {"added": 0, "updated": 1}


async def test_import_with_an_invalid_row_reports_it_and_adds_nothing(api):
    rows = b"id,name,address,product,quantity,price\nA1,Sample,Road,Lamp,1,5\nA2,Sample,Road,Lamp,some,5\n"
    refused = await api.upload_file("/api/import/orders", "orders.csv", rows)
    assert refused.status_code == 400
    assert refused.json()["detail"].startswith("orders.csv: row 3: the quantity 'some'")
    assert (await api.get_json("/api/orders"))["total"] == 0


@pytest.mark.parametrize(("options", "cause"), [("{", "not valid JSON"), ('{"dates": "soon"}', "day-first")])
async def test_invalid_import_options_are_reported(api, options, cause):
    assert (
        cause
        in (await api.upload_file("/api/import/orders", "shop.csv", CUSTOM_COLUMNS_CSV, options=options)).json()[
            "detail"
        ]
    )


async def test_email_tracking_number_and_total_are_editable(api):
    url = "/api/orders/" + (await api.post("/api/orders", json=NEW_ORDER | {"stated_total": "5.3"})).json()["key"]
    edited = (await api.patch(url, json={"email": "robin@example.com", "tracking_number": "1Z 999"})).json()
    assert (edited["total"], edited["email"], edited["tracking_number"]) == ("5.30", "robin@example.com", "1Z 999")
    assert (await api.put(url, json=edited)).json() == edited
    assert (await api.patch(url, json={"stated_total": None})).json()["total"] == "0.30"
    assert "name@example.com" in (await api.patch(url, json={"email": "robin"})).json()["detail"]
