"""Backups and exports are consistent while the store is being written."""

import asyncio
from contextlib import asynccontextmanager
from io import BytesIO
from itertools import count
from zipfile import ZipFile

from crosstalk.config import Settings
from crosstalk.store.backup import write_backup
from crosstalk.store.desk_models import Document, DocumentBody, Order
from crosstalk.store.factory import open_store
from crosstalk.store.models import Note
from crosstalk.store.pagination import iterate_notes, iterate_orders
from crosstalk.store.restore import restore_backup
from tests.support.records import build_order, save_conversation


@asynccontextmanager
async def write_continuously(write):
    """Call `write(0)`, then `write(1)` and so on in the background."""
    stopped = False

    async def repeat_write():
        for version in count(1):
            await write(version)
            if stopped:
                return

    await write(0)
    task = asyncio.create_task(repeat_write())
    try:
        yield
    finally:
        stopped = True
        await task


async def test_an_import_is_atomic_in_backups_and_exports(store, tmp_path):
    await store.save_orders([build_order(f"{index:04}") for index in range(3000)])

    async def import_orders(version):
        await store.save_orders([build_order(f"{index:04}", name=f"v{version}") for index in range(0, 3000, 30)])

    versions = set()
    async with write_continuously(import_orders):
        while len(versions) < 6:
            await write_backup(store, tmp_path / "backup.zip")
            with ZipFile(tmp_path / "backup.zip") as archive:
                backed_up = list(map(Order.model_validate_json, archive.read("orders.jsonl").splitlines()))
            for orders in (backed_up, [each async for each in iterate_orders(store)]):
                assert len(orders) == 3000
                [version] = {each.name for each in orders[::30]}
                versions.add(version)


async def test_sessions_keep_their_parts_and_documents_their_text(store, tmp_path):
    async def replace_session_and_document(version):
        session_id = f"s{version}"
        await save_conversation(store, session_id, "hello")
        await store.add_audio(session_id, bytes(400))
        await store.save_note(Note(id=session_id, kind="message", session=session_id, text="call me"))
        await store.save_document(
            Document(name="a", kind="md", size=version), DocumentBody(text=str(version), index=b"")
        )
        await store.delete_session(f"s{version - 2}")

    async with write_continuously(replace_session_and_document):
        for index in range(8):
            await write_backup(store, tmp_path / "backup.zip")
            async with open_store(Settings(data=tmp_path / str(index))) as copy:
                await restore_backup(copy, tmp_path / "backup.zip")
                records = {record.session.id: record for record in await copy.list_records()}
                noted = {note.session async for note in iterate_notes(copy)}
                # A deletion removes the audio first, and only the oldest of three sessions can be under deletion.
                retained = set(sorted(noted, key=lambda session_id: int(session_id[1:]))[-2:])
                last_version = max((int(session_id[1:]) for session_id in records), default=0)
                session_ids = [f"s{version}" for version in range(max(last_version - 5, 0), last_version + 5)]
                recorded = {session_id for session_id in session_ids if await copy.get_audio_size(session_id)}
                assert retained <= recorded <= records.keys()
                assert noted <= records.keys()
                assert all(records[session_id].turns for session_id in noted)
                [document] = await copy.list_documents()
                assert (await copy.get_document_body("a")).text == str(document.size)


async def test_a_session_deleted_during_a_snapshot_is_complete_or_absent(store):
    await save_conversation(store, "a", "hello")
    await store.add_audio("a", b"1234")
    async with store.open_snapshot() as snapshot:
        [bundle] = [each async for each in snapshot.read_sessions()]
        await store.delete_session("a")
        audio = BytesIO()
        assert (await snapshot.copy_audio(bundle, audio), audio.getvalue()) in [(True, b"1234"), (False, b"")]


async def test_a_note_without_a_session_is_backed_up(store, tmp_path):
    await store.save_note(Note(id="n", kind="message", session="unsaved", text="call me"))
    assert (await write_backup(store, tmp_path / "backup.zip"))["notes"] == 1
