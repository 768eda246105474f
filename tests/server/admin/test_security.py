"""Admin authentication, and the handling of malicious or oversized input."""

import csv
import io
import os
import re
import time

import pytest

from crosstalk.server.admin import build_sign_in_link, load_admin_token
from tests.support.admin import AdminClient
from tests.support.records import build_order, save_conversation


def list_admin_routes(app):
    """List the routes of `app`, so that a new route is tested automatically. Teams has its own authentication."""
    paths = {path: methods for path, methods in app.openapi()["paths"].items() if path.startswith("/api/")}
    paths.pop("/api/messages", None)
    return [(method, re.sub(r"{\w+}", "x", path)) for path, methods in paths.items() for method in methods]


async def test_every_route_requires_the_token(api):
    routes = list_admin_routes(api.app)
    assert {("get", "/api/orders"), ("get", "/api/sessions/x/replay"), ("delete", "/api/sample")} <= set(routes)
    token = api.headers["authorization"].removeprefix("Bearer ")
    (name,) = (await api.post("/api/sign-in")).cookies
    wrong = [
        {},
        {"Authorization": "Bearer "},
        {"Authorization": f"Bearer {token[:-1]}"},
        {"Authorization": f"Basic {token}"},
        {"Authorization": b"Bearer \xe9"},
        {"Cookie": f"{name}={token}", "Sec-Fetch-Site": "same-origin"},
        {"Cookie": f"{name}=99999999999.0", "Sec-Fetch-Site": "same-origin"},
    ]
    async with AdminClient(api.app) as anonymous_client:
        for method, path in routes:
            for headers in wrong:
                response = await anonymous_client.request(method, path, headers=headers, params={"token": token})
                assert response.status_code == 401, (method, path, headers)


async def test_unauthenticated_upload_is_rejected_before_its_body_is_read(api):
    async def body():
        pytest.fail("the body was read")
        yield b""

    async with AdminClient(api.app, headers={"Content-Type": "multipart/form-data; boundary=x"}) as anonymous_client:
        assert (await anonymous_client.post("/api/documents", content=body())).status_code == 401


def test_generated_token_is_stable_and_goes_in_the_url_fragment(sqlite_settings):
    token = load_admin_token(sqlite_settings)
    assert len(token) >= 32
    assert load_admin_token(sqlite_settings) == token
    assert build_sign_in_link("http://localhost/", "a&b") == "http://localhost/admin#token=a%26b"


@pytest.mark.skipif(os.name != "posix", reason="File modes are a POSIX feature.")
def test_token_file_is_accessible_only_to_its_owner(sqlite_settings):
    load_admin_token(sqlite_settings)
    assert (sqlite_settings.data / "admin-token").stat().st_mode & 0o777 == 0o600


async def test_cross_site_write_with_a_cookie_is_rejected(api):
    signed = await api.post("/api/sign-in")
    assert "HttpOnly" in signed.headers["set-cookie"]
    async with AdminClient(api.app, cookies=signed.cookies) as browser:
        for headers, status in [
            ({"Sec-Fetch-Site": "same-origin"}, 200),
            ({"Origin": "http://localhost"}, 200),
            ({"Sec-Fetch-Site": "same-site"}, 401),
            ({"Origin": "http://localhost:9"}, 401),
            ({}, 401),
        ]:
            assert (await browser.patch("/api/shop", json={}, headers=headers)).status_code == status


async def test_cookie_is_invalid_after_expiry_or_a_token_change(api, monkeypatch):
    cookie = (await api.post("/api/sign-in")).headers["set-cookie"].partition(";")[0]
    async with AdminClient(api.app, headers={"Cookie": cookie}) as browser:
        assert (await browser.get("/api/shop")).status_code == 200
        with monkeypatch.context() as patch:
            expired_time = time.time() + 15 * 24 * 3600
            patch.setattr(time, "time", lambda: expired_time)
            assert (await browser.get("/api/shop")).status_code == 401
        api.app.state.admin_token = "another"
        assert (await browser.get("/api/shop")).status_code == 401


async def test_query_operators_are_matched_literally(either_api):
    api = either_api
    await save_conversation(api.store, "s1", "hello")
    await api.store.save_orders([build_order()])
    for text in ['{"$ne": null}', "$where", ".*", "(", "' OR 1=1 --", "%", "_", '"', "NEAR(zz) *", "\x00", "\\"]:
        for path, field in [("sessions", "search"), ("sessions", "inquiry"), ("orders", "search")]:
            assert (await api.get_json(f"/api/{path}", **{field: text}))["items"] == [], (path, field, text)
    for path in ("sessions", "orders", "documents"):
        assert (await api.delete(f'/api/{path}/{{"$ne":""}}')).status_code == 404
    assert (await api.patch("/api/orders/AB12", json={"status": {"$ne": ""}})).status_code == 422
    assert (await api.get_json("/api/sessions"))["total"] == (await api.get_json("/api/orders"))["total"] == 1


async def test_an_export_holds_no_formula_and_imports_unchanged(api):
    names = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "'=1+1"]
    await api.store.save_orders([build_order(f"N{i}", name=name, address=name) for i, name in enumerate(names)])
    before = await api.get_json("/api/orders")
    exported = await api.get("/api/export/orders")
    assert not [
        cell for row in csv.reader(io.StringIO(exported.text)) for cell in row if cell.startswith(tuple("=+-@"))
    ]
    assert (await api.upload_file("/api/import/orders", "orders.csv", exported.content)).json() == {
        "added": 0,
        "updated": 5,
    }
    assert await api.get_json("/api/orders") == before


async def test_a_path_in_an_uploads_name_is_dropped(api, tmp_path):
    for name in ("../../hours.txt", "..\\..\\hours.txt", f"{tmp_path}/hours.txt"):
        assert (await api.upload_file("/api/documents", name, b"We open at nine.")).json()["name"] == "hours.txt"
    assert (await api.upload_file("/api/documents", "..", b"We open at nine.")).status_code == 400
    assert not list(tmp_path.parent.rglob("hours.txt"))
    assert (await api.get("/api/documents/..%2Fadmin-token")).status_code == 404


async def test_a_body_past_the_limit_is_refused_without_being_read_to_its_end(api):
    async def stream_endless_body():
        while True:
            yield b" " * 65536

    refused = await api.patch("/api/shop", content=stream_endless_body(), headers={"Content-Type": "application/json"})
    assert (refused.status_code, refused.json()["detail"]) == (413, "That is too large: the limit is 1 MB.")


@pytest.mark.parametrize(
    "body", [b"{", b"[" * 100_000, b'{"name": "\\ud800"}', b"\xff\xfe\xfd", b'{"nmae": "x"}'], ids=len
)
async def test_malformed_body_gets_a_one_line_error_and_changes_nothing(api, body):
    refused = await api.patch("/api/shop", content=body, headers={"Content-Type": "application/json"})
    assert refused.status_code in (400, 422)
    assert isinstance(refused.json()["detail"], str)
    assert (await api.get_json("/api/shop"))["name"] == ""
