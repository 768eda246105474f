"""A write is applied in full or refused by name, and never overwrites a version that its client has not seen."""

import asyncio

from tests.server.admin.test_security import list_admin_routes
from tests.support.admin import AdminClient, open_admin_client
from tests.support.records import build_order

ORDER_URL = "/api/orders/AB12"
ITEM = {"product": "Lamp", "quantity": 1, "price": "5"}
ORDERS_CSV = b"id,name,address,product,quantity,price\nA1,Sample,Road,Lamp,1,5\n"


async def test_a_stale_etag_is_refused_and_only_one_concurrent_write_wins(either_api):
    api = either_api
    await api.store.save_orders([build_order()])
    await api.upload_file("/api/documents", "hours.txt", b"We open at nine.")

    def write_document(text, headers):
        return api.post("/api/documents", files={"file": ("hours.txt", text)}, headers=headers)

    for url, field, write in [
        (ORDER_URL, "name", lambda text, headers: api.put(ORDER_URL, json={"name": text}, headers=headers)),
        ("/api/shop", "name", lambda text, headers: api.patch("/api/shop", json={"name": text}, headers=headers)),
        ("/api/documents/hours.txt", "text", write_document),
    ]:
        headers = {"If-Match": (await api.get(url)).headers["ETag"]}
        texts = ["First.", "Second.", "Third."]
        responses = await asyncio.gather(*(write(text, headers) for text in texts))
        assert sorted(response.status_code for response in responses)[1:] == [412, 412], url
        ((text, winner),) = [pair for pair in zip(texts, responses, strict=True) if pair[1].is_success]
        assert (await api.get_json(url))[field] == text
        assert (await write("Fourth.", {"If-Match": f"W/{winner.headers['ETag']}"})).is_success
        assert (await write("Fifth.", {})).is_success

    assert (await api.delete("/api/documents/hours.txt", headers=headers)).status_code == 412
    await api.delete("/api/documents/hours.txt")
    assert "deleted" in (await write_document("Sixth.", headers)).json()["detail"]


async def test_an_order_keeps_every_field_that_an_edit_leaves_out(either_api):
    api = either_api
    await api.store.save_orders([build_order(status="Delayed", delivery_date="2031-01-31")])
    before = await api.get_json(ORDER_URL)
    await asyncio.gather(api.patch(ORDER_URL, json={"address": "2 New Road"}), api.put(ORDER_URL, json={"name": "New"}))
    assert await api.get_json(ORDER_URL) == before | {"address": "2 New Road", "name": "New"}

    assert (await api.put(ORDER_URL, json=before)).json() == before
    assert (await api.put(ORDER_URL, json=before | {"items": [ITEM]})).json()["total"] == "5.00"
    assert (await api.patch(ORDER_URL, json={"delivery_date": None})).json()["delivery_date"] is None
    for name, value in [("id", "B9"), ("total", "1"), ("sample", True), ("created", "2020-01-01T00:00:00Z")]:
        assert f"{name!r} is read-only" in (await api.patch(ORDER_URL, json={name: value})).json()["detail"]


async def test_suggestions_in_one_language_leave_the_other_alone(api):
    await api.patch("/api/shop", json={"suggestions": {"ja": ["送料は？"]}})
    shop = (await api.patch("/api/shop", json={"suggestions": {"en": ["Hours?"]}})).json()
    assert shop["suggestions"] == {"ja": ["送料は？"], "en": ["Hours?"]}


async def test_every_route_names_an_unknown_query_parameter_or_field(api):
    for method, path in list_admin_routes(api.app):
        is_upload = method == "post" and path.startswith(("/api/documents", "/api/import", "/api/replay"))
        body = {"files": {"mis_spelt": ("a.txt", b"x")}} if is_upload else {"json": {"mis_spelt": 1}}
        for request in ({"params": {"mis_spelt": 1}}, body):
            response = await api.request(method, path, **request)
            assert response.status_code == 422, (method, path, request)
            assert "mis_spelt" in response.json()["detail"], (method, path, request)


async def test_nested_unknown_fields_and_repeated_values_are_named(api):
    two_files = [("file", (name, ORDERS_CSV)) for name in ("a.csv", "b.csv")]
    entered = {"name": "Sample", "address": "Road", "items": [ITEM | {"product_cod": "L1"}]}
    for request, expected in [
        (api.post("/api/orders", json=entered), "'product_cod' in items 1"),
        (
            api.upload_file("/api/import/orders", "a.csv", ORDERS_CSV, options='{"date": "day-first"}'),
            "'date' in options",
        ),
        (api.post("/api/documents", files=two_files), "'file' was given 2 times"),
        (api.post("/api/import/orders", files=two_files), "'file' was given 2 times"),
        (api.get("/api/orders?status=Delayed&status=Pending"), "'status' was given 2 times"),
    ]:
        assert expected in (await request).json()["detail"]
    assert (await api.get_json("/api/orders"))["total"] == (await api.get_json("/api/documents"))["total"] == 0


async def test_signing_out_revokes_copies_of_that_cookie_on_another_worker(settings):
    async with open_admin_client(settings) as first, open_admin_client(settings) as second:
        cookies = []
        for _ in range(2):
            first.cookies.clear()
            cookies.append((await first.post("/api/sign-in")).headers["set-cookie"].partition(";")[0])
        async with AdminClient(second.app) as browser:

            async def get_statuses():
                return [(await browser.get("/api/shop", headers={"Cookie": each})).status_code for each in cookies]

            assert await get_statuses() == [200, 200]
            await first.post("/api/sign-out")
            assert await get_statuses() == [200, 401]


async def test_a_browser_that_navigates_gets_a_page_instead_of_json(api):
    headers = {"Accept": "text/html,*/*"}
    too_large = {"Content-Type": "multipart/form-data; boundary=x", "Content-Length": str(60 << 20)}
    for request, status_code, expected in [
        (api.post("/api/replay", headers=headers | too_large), 413, "the limit is 50 MB"),
        (api.get("/api/sessions/absent/replay", headers=headers), 404, 'href="../../../admin"'),
        (api.get("/api/replay?<b>=1", headers=headers), 422, "&lt;b&gt;"),
    ]:
        response = await request
        assert (response.status_code, response.headers["content-type"]) == (status_code, "text/html; charset=utf-8")
        assert expected in response.text
