"""Stores and backups that release 566dd4c wrote in format 1 open intact, on both stores."""

import asyncio
import json
import math
from pathlib import Path
from zipfile import ZipFile

import pytest

from crosstalk.dialog.interfaces import UserMessage
from crosstalk.replay import as_json, replay
from crosstalk.store.export import export_session, read_record
from crosstalk.store.factory import open_store
from crosstalk.store.queries import SessionFilter
from crosstalk.store.restore import restore_backup
from crosstalk.turns.event_log import decode_entries, encode_entry
from tests.support.admin import open_admin_client

FIXTURES = Path(__file__).with_name("format1")
EXPECTED = json.loads((FIXTURES / "expected.json").read_text(encoding="utf-8"))
SESSION_IDS = EXPECTED["session_ids"]
ANSWERS = "Your answers.txt"


def read_member(archive_name, member_name):
    with ZipFile(FIXTURES / archive_name) as archive:
        return archive.read(member_name)


def read_backup_rows(kind):
    return [json.loads(line) for line in read_member("backup.zip", f"{kind}.jsonl").splitlines()]


def assert_contains(actual, expected):
    """Assert that `actual` has every value of `expected`. Later formats may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


def install_native_store(settings):
    if not settings.store.url:
        settings.data.mkdir()
        (settings.data / "crosstalk.db").write_bytes(read_member("stores.zip", "crosstalk.db"))
        return
    from bson import json_util
    from pymongo import MongoClient

    with MongoClient(settings.store.url) as client:
        client.drop_database("crosstalk")
        for name, collection in json_util.loads(read_member("stores.zip", "mongodb.json")).items():
            client.crosstalk.command("createIndexes", name, indexes=collection["indexes"])
            if collection["documents"]:
                client.crosstalk[name].insert_many(collection["documents"])


@pytest.fixture(params=["native", "backup"])
async def format1_settings(request, settings):
    if request.param == "native":
        install_native_store(settings)
    else:
        async with open_store(settings) as store:
            await restore_backup(store, FIXTURES / "backup.zip")
    return settings


async def test_every_record_is_read_intact(format1_settings):
    manifest = json.loads(read_member("backup.zip", "manifest.json"))
    assert manifest["counts"] == {"sessions": 3, "orders": 2, "notes": 3, "documents": 3, "recordings": 1}
    async with open_store(format1_settings) as store:
        stored = {"sessions": store.list_records, "orders": store.list_orders_after, "notes": store.list_notes_after}
        for kind, read_rows in stored.items():
            assert_contains([row.model_dump(mode="json") for row in await read_rows()], read_backup_rows(kind))
        assert [note.contact for note in await store.list_notes_after()] == [""] * 3
        assert_contains((await store.get_shop()).model_dump(mode="json"), manifest["shop"])

        documents = {document.name: document.model_dump(mode="json") for document in await store.list_documents()}
        for index, document in enumerate(manifest["documents"]):
            text = (await store.get_document_body(document["name"])).text
            if document["name"] == ANSWERS:
                assert "Yes, we repair tandems on Saturdays." in text
            else:
                assert_contains(documents[document["name"]], document)
                assert text == read_member("backup.zip", f"documents/{index}.txt").decode()

        audio = b"".join([chunk async for chunk in store.read_audio(SESSION_IDS["call"])])
        assert audio == read_member("backup.zip", "audio/0.pcm")
        found = await store.list_sessions(SessionFilter(search="kayaks"))
        assert [session.id for session in found.items] == [SESSION_IDS["chat"]]


async def test_orders_have_defaults_for_later_fields_and_accept_them(format1_settings):
    async with open_store(format1_settings) as store:
        order = (await store.list_orders_after())[0]
        assert (order.email, order.tracking_number, order.stated_total, order.pre_edit_digests) == ("", "", None, {})
        assert order.total == order.items_total > 0
        shop = await store.get_shop()
        assert (shop.import_mappings, shop.pronunciations) == ({}, [])
        edited = order.apply_edits(email="alex@example.com", tracking_number="1Z 999")
        await store.compare_and_set_order(edited, order)
        assert await store.find_orders("Alex@example.com") == await store.find_orders("1z999") == [edited]


def get_live_decisions(path):
    return as_json(replay(path, policies=["silence"], sweep=False).files[0])["live_decisions"]


async def test_the_stored_call_replays_with_the_same_decisions(format1_settings, tmp_path):
    async with open_store(format1_settings) as store:
        record = await read_record(store, SESSION_IDS["call"])
    path = tmp_path / "call.json"
    path.write_text(export_session(record, "json"), encoding="utf-8")
    assert_contains(await asyncio.to_thread(get_live_decisions, path), EXPECTED["live_decisions"])


def test_the_exported_call_replays_with_the_same_decisions(tmp_path, monkeypatch):
    monkeypatch.setattr("crosstalk.turns.endpointing.DELAY_BY_PROBABILITY", ((0.0, 3.0), (1.0, 2.0)))
    path = tmp_path / "call.json"
    path.write_bytes(read_member("stores.zip", "call.json"))
    assert_contains(get_live_decisions(path), EXPECTED["live_decisions"])


async def test_documents_answer_and_the_open_chat_keeps_its_order(format1_settings, monkeypatch):
    monkeypatch.setattr("crosstalk.dialog.agent.RESUMABLE_S", math.inf)
    async with open_admin_client(format1_settings) as api:
        runtime = api.app.state.runtime
        trial = await runtime.answer_question("How much is delivery?")
        assert trial.reply == "Delivery costs £5 and takes three days."
        answered = await api.post("/api/try", json={"question": "Do you repair tandems?"})
        assert "tandems on Saturdays" in answered.json()["reply"]
        assert "Robin" not in answered.text

        conversation = await runtime.agent.resume_conversation(SESSION_IDS["open_chat"], EXPECTED["resume_secret"])
        reply = conversation.create_response(UserMessage("Alex Sample", "chat"))
        assert "£34.99" in "".join([text async for text in reply.stream_text()])


WORD = {"speaker": "caller", "text": "hello", "start": 0.5, "end": 0.75}
OPTIONS = {"interrupt": "eager", "patience": 1.5, "fixed_wait_s": 0.8, "finalize_after_s": 0.2}
STORED_EVENTS = [
    {"type": "FloorOptions", **OPTIONS, "recognition_lag_s": 0.4, "check_in_after_s": 9.0, "hang_up_after_s": 11.0},
    {"type": "VoiceStarted", "at": 1.0},
    {"type": "VoiceStopped", "at": 1.0, "since": 0.9},
    {"type": "Recognised", "at": 1.0, "words": [WORD], "final": False, "until": 0.8, "noisy": True},
    {"type": "Predicted", "at": 1.0, "revision": 2, "p_change": 0.7, "p_stop": 0.3},
    {"type": "Drafted", "at": 1.0, "draft": 3},
    {"type": "Announced", "at": 1.0},
    {"type": "Played", "at": 1.0, "word": WORD, "left_s": 2.5},
    {"type": "Finished", "at": 1.0},
    {"type": "Held", "at": 1.0, "down": True},
    {"type": "Switched", "at": 1.0, "interrupt": "never"},
    {"type": "Tick", "at": 1.0},
    {"type": "Finalize"},
    {"type": "Predict", "revision": 2, "words": [WORD]},
    {"type": "Draft", "draft": 3, "words": [WORD], "cuts_in": True},
    {"type": "Discard", "draft": 3},
    {"type": "Speak", "draft": 3, "words": [WORD], "reason": "change predicted", "cuts_in": True},
    {"type": "Prompt", "line": "check_in"},
    {"type": "Duck"},
    {"type": "Pause", "at_once": True},
    {"type": "Resume", "reason": "backchannel"},
    {"type": "Stop", "reason": "interruption"},
]


@pytest.mark.parametrize("stored", STORED_EVENTS, ids=lambda stored: stored["type"])
def test_every_event_tag_and_key_round_trips(stored):
    [entry] = decode_entries([stored])
    assert_contains(encode_entry(entry), stored)
