"""An operator's link opens the live sessions and the inbox, and nothing else."""

import re

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from crosstalk.store.models import Note
from tests.support.console import open_operator

OPERATOR_PATHS = re.compile(
    r"/api/(identity|sign-in|sign-out|live.*|notes(/x)?|sessions/x/(takeover|release|messages))"
)


async def test_every_other_route_refuses_an_operator(start_workers):
    async with start_workers() as (worker, admin):
        link = await admin.create_operator("Desk 1")
        assert link["link"] == f"{worker.url}/admin#token={link['token']}"
        assert link["token"] not in (await admin.get("/api/operators")).text
        routes = [
            (method, re.sub(r"\{.*?\}", "x", path))
            for path, methods in worker.app.openapi()["paths"].items()
            for method in methods
            if path.startswith("/api/") and path != "/api/messages"
        ]
        refused_routes = [route for route in routes if not OPERATOR_PATHS.fullmatch(route[1])] + [("get", "/metrics")]
        assert len(refused_routes) > 20
        async with open_operator(worker.url, link["token"]) as operator:
            for method, path in refused_routes:
                assert (await operator.request(method, path)).status_code == 403, (method, path)
        async with open_operator(worker.url, link["token"][:-4] + "AAAA") as impostor:
            assert (await impostor.get("/api/live")).status_code == 401


async def test_an_operators_cookie_opens_only_messages_and_only_from_the_same_origin(start_workers):
    async with start_workers() as (worker, admin):
        for kind in ("message", "unanswered"):
            await worker.store.save_note(Note(id=kind, kind=kind, session="s", text="Hello"))
        async with open_operator(worker.url, (await admin.create_operator("Desk 1"))["token"]) as operator:
            (await operator.post("/api/sign-in")).raise_for_status()
            del operator.headers["Authorization"]
            assert [note["id"] for note in (await operator.get_json("/api/notes"))["items"]] == ["message"]
            assert (await operator.get("/api/notes?kind=unanswered")).status_code == 403
            assert (await operator.patch("/api/notes/message", json={"done": True})).status_code == 401
            operator.headers["Origin"] = worker.url
            assert (await operator.patch("/api/notes/message", json={"done": True})).status_code == 200
            assert (await operator.patch("/api/notes/unanswered", json={"done": True})).status_code == 403
            assert (await operator.post("/api/sign-in")).status_code == 401
            cookie = "; ".join(f"{name}={value}" for name, value in operator.cookies.items())
    widget_site = "https://shop.example.com"
    async with start_workers(server={"allowed_sites": [widget_site]}) as (worker, admin):
        url = worker.url.replace("http", "ws") + "/api/live/socket"
        async with connect(url, proxy=None, origin=worker.url, additional_headers={"Cookie": cookie}) as socket:
            assert "ready" in await socket.recv()
        for options in ({"origin": widget_site, "additional_headers": {"Cookie": cookie}}, {"origin": worker.url}):
            with pytest.raises(InvalidStatus):
                await connect(url, proxy=None, **options)
