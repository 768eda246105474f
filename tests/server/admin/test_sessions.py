"""The session routes, and the overview statistics."""

import io
import wave
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from crosstalk.config import Settings
from crosstalk.config.sections import StoreSettings
from crosstalk.store.models import Analysis, Timings
from tests.support.admin import open_admin_client
from tests.support.records import build_turn, save_conversation


async def list_session_ids(api, **query):
    return [item["id"] for item in (await api.get_json("/api/sessions", **query))["items"]]


async def test_sessions_are_paged_searched_and_filtered_by_the_shops_days(api):
    await save_conversation(api.store, "a", "a broken lamp", started=datetime(2026, 3, 1, 14, tzinfo=UTC), rating=1)
    await save_conversation(api.store, "b", "a sofa", started=datetime(2026, 3, 1, 16, tzinfo=UTC), mode="voice")
    assert (
        await list_session_ids(api)
        == await list_session_ids(api, first_day="2026-03-01", last_day="2026-03-01")
        == ["b", "a"]
    )
    assert (
        await list_session_ids(api, offset=1)
        == await list_session_ids(api, search="Lamp")
        == await list_session_ids(api, rating=1)
        == ["a"]
    )
    await api.patch("/api/shop", json={"time_zone": "Asia/Tokyo"})
    assert await list_session_ids(api, first_day="2026-03-02") == await list_session_ids(api, mode="voice") == ["b"]
    assert (await api.get("/api/sessions", params={"limit": 10**6})).status_code == 422


async def test_a_session_is_read_exported_and_deleted_and_its_secret_never_shown(api):
    await save_conversation(api.store, "s", "Hello", "Welcome", resume_hash="hash-of-secret")
    assert [each["text"] for each in (await api.get_json("/api/sessions/s"))["turns"]] == ["Hello", "Welcome"]
    assert (await api.get("/api/sessions/s/export?format=txt")).text == "caller: Hello\nagent: Welcome\n"
    for path in ("", "/s", "/s/export"):
        response = await api.get(f"/api/sessions{path}")
        assert "hash-of-secret" not in response.text
        assert response.headers["cache-control"] == "no-store"
    assert (await api.delete("/api/sessions/s")).status_code == 204
    for path in ("", "/export", "/audio", "/replay"):
        assert (await api.get(f"/api/sessions/s{path}")).status_code == 404


async def test_a_recording_is_a_stereo_wav(api):
    await save_conversation(api.store, "s", "Hello")
    for chunk in (b"abcd" * 100, b"efgh" * 60):
        await api.store.add_audio("s", chunk)
    with wave.open(io.BytesIO((await api.get("/api/sessions/s/audio")).content)) as audio:
        assert (audio.getnchannels(), audio.getframerate()) == (2, 16_000)
        assert audio.readframes(999) == b"abcd" * 100 + b"efgh" * 60


async def test_the_overview_counts_by_the_shops_days(either_api):
    api, zone = either_api, ZoneInfo("Asia/Tokyo")
    await api.patch("/api/shop", json={"time_zone": zone.key})
    midnight = datetime.combine(datetime.now(zone).date() - timedelta(days=2), time(), zone)
    solved = Analysis(summary="", inquiry="other", resolved=True)
    await save_conversation(api.store, "chat", "Hi", "Hello", started=midnight - timedelta(minutes=1), rating=2)
    await save_conversation(api.store, "old", started=midnight - timedelta(days=9), rating=1)
    await save_conversation(api.store, "call", started=midnight, mode="voice", rating=5, analysis=solved)
    for index, gap_ms in ((1, 310), (3, 420), (5, 2000)):
        reply = build_turn(index, mode="voice", at=midnight, cut=index == 3, timings=Timings(gap_ms=gap_ms))
        await api.store.save_turn("call", reply)
    figures = await api.get_json("/api/overview", days=7)
    assert [day for day in figures["days"] if day["calls"] or day["chats"]] == [
        {"day": str(midnight.date() - timedelta(1)), "calls": 0, "chats": 1, "spoken_replies": 0, "interrupted": 0},
        {"day": str(midnight.date()), "calls": 1, "chats": 0, "spoken_replies": 3, "interrupted": 1},
    ]
    assert figures["ratings"] == {"1": 0, "2": 1, "3": 0, "4": 0, "5": 1}
    assert (figures["resolved"], figures["unresolved"], figures["median_gap_ms"]) == (1, 0, 425)


async def test_a_store_that_drops_the_connection_is_named_and_then_used_again(mongod, mongo_settings):
    url = f"{mongod.get_url()}?retryReads=false"
    async with open_admin_client(Settings(data=mongo_settings.data, store=StoreSettings(url=url))) as api:
        dropping = {"failCommands": ["find"], "closeConnection": True}
        mongod.run_command("configureFailPoint", "failCommand", mode="alwaysOn", data=dropping)
        try:
            failed = await api.get("/api/export/orders")
        finally:
            mongod.run_command("configureFailPoint", "failCommand", mode="off")
        assert failed.status_code == 503
        assert failed.json()["detail"] == f"cannot use MongoDB at {mongod.host}: the connection was lost"
        assert await list_session_ids(api) == []
