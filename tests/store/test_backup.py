"""A backup transfers every record between any two stores, and a restore replaces no record."""

import json
import os
from zipfile import ZipFile

import pytest

from crosstalk.config import Settings
from crosstalk.errors import BadInputError, StoreError
from crosstalk.store.backup import is_store_empty, write_backup
from crosstalk.store.desk_models import Document, DocumentBody, Shop
from crosstalk.store.factory import open_store
from crosstalk.store.models import Note
from crosstalk.store.pagination import iterate_notes, iterate_orders
from crosstalk.store.queries import SessionFilter
from crosstalk.store.restore import restore_backup
from tests.support.records import build_order, save_conversation


async def read_contents(store):
    return (
        await store.list_records(),
        [order async for order in iterate_orders(store)],
        [note async for note in iterate_notes(store)],
        [(document, await store.get_document_body(document.name)) for document in await store.list_documents()],
        b"".join([chunk async for chunk in store.read_audio("a")]),
        await store.get_shop(),
        await store.list_sessions(SessionFilter(search="配送")),
    )


@pytest.fixture
async def source_store(tmp_path):
    async with open_store(Settings(data=tmp_path / "source")) as store:
        await save_conversation(store, "a", "配送は?", "Two\u2028days.\n", resume_hash="abc")
        await save_conversation(store, "b")
        await store.add_events("a", [{"at": 1.5}])
        await store.add_audio("a", os.urandom(400_000))
        await store.save_orders([build_order("A1"), build_order("B2")])
        await store.save_note(Note(id="n", kind="message", session="a", text="call me"))
        await store.save_document(
            Document(name="../a.md", kind="md", size=1), DocumentBody(text="値\r\n", index=b"\xff")
        )
        await store.save_shop(Shop(name="Sample", pronunciations=[{"written": "Ekorn", "spoken": "eh corn"}]))
        yield store


@pytest.fixture
async def backup_file(source_store, tmp_path):
    await write_backup(source_store, tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


async def test_backup_and_restore_round_trip_every_record(source_store, backup_file, store, tmp_path):
    result = await restore_backup(store, backup_file)
    assert result.added == {"sessions": 2, "orders": 2, "notes": 1, "documents": 1, "recordings": 1}
    await write_backup(store, tmp_path / "again.zip")
    async with open_store(Settings(data=tmp_path / "back")) as second_store:
        await restore_backup(second_store, tmp_path / "again.zip")
        assert await read_contents(second_store) == await read_contents(store) == await read_contents(source_store)


async def test_a_non_empty_store_requires_merge_and_keeps_its_records(source_store, backup_file, store):
    await store.save_orders([build_order("A1", status="Delivered")])
    with pytest.raises(BadInputError, match="not empty"):
        await restore_backup(store, backup_file)
    result = await restore_backup(store, backup_file, merge=True)
    assert (result.added["orders"], result.kept["orders"]) == (1, 1)
    assert (await store.get_order("A1")).status == "Delivered"
    before = await read_contents(store)
    assert (await restore_backup(store, backup_file, merge=True)).added.total() == 0
    assert await read_contents(store) == before


@pytest.mark.parametrize("damage", [lambda b: b[:-99], lambda b: b[:200_000] + bytes(9) + b[200_009:], lambda b: b"hi"])
async def test_a_damaged_backup_writes_nothing(backup_file, sqlite_settings, damage):
    backup_file.write_bytes(damage(backup_file.read_bytes()))
    async with open_store(sqlite_settings) as store:
        with pytest.raises(BadInputError, match="damaged"):
            await restore_backup(store, backup_file)
        assert await is_store_empty(store)


async def test_an_encrypted_zip_is_refused(backup_file, sqlite_settings):
    with ZipFile(backup_file, "a") as archive:
        archive.getinfo("manifest.json").flag_bits |= 1
        archive.comment = b"rewrites the central directory"
    async with open_store(sqlite_settings) as store:
        with pytest.raises(BadInputError, match="is encrypted"):
            await restore_backup(store, backup_file)


async def test_a_newer_backup_is_refused(sqlite_settings, tmp_path):
    with ZipFile(tmp_path / "new.zip", "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": 99}))
    async with open_store(sqlite_settings) as store:
        with pytest.raises(StoreError, match="upgrade Crosstalk"):
            await restore_backup(store, tmp_path / "new.zip")


async def test_a_failed_backup_preserves_the_previous_file(source_store, backup_file):
    before = backup_file.read_bytes()
    await source_store.close()
    with pytest.raises(StoreError):
        await write_backup(source_store, backup_file)
    assert backup_file.read_bytes() == before
    assert not list(backup_file.parent.glob(".backup*"))


async def test_repeated_event_batches_are_read_once(store):
    await save_conversation(store, "a")
    for at in (1.0, 2.0, 1.0, 2.0):
        await store.add_events("a", [{"at": at}])
    [record] = await store.list_records()
    assert record.events == [{"at": 1.0}, {"at": 2.0}]
