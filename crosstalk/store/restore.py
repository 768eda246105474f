"""Restore a backup into a store."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from pydantic import BaseModel

from crosstalk.errors import BadInputError
from crosstalk.store.backup import MANIFEST_NAME, ZIP_ERRORS, FormatHeader, Manifest, ProgressCallback, is_store_empty
from crosstalk.store.desk_models import DocumentBody, Order, Shop, normalize_order_number
from crosstalk.store.interface import Store, check_format
from crosstalk.store.models import RECORDING_RATE_HZ, Note, SessionRecord
from crosstalk.store.pagination import iterate_notes, iterate_orders

_SESSION_BATCH_BYTES = 2 << 20
_CONCURRENT_BATCH_COUNT = 4
_AUDIO_CHUNK_BYTES = RECORDING_RATE_HZ * 4 * 5
_MAX_LINE_BYTES = 256 << 20
_ENCRYPTED_FLAG = 0x1


@dataclass
class RestoreResult:
    """The number of records of each kind that a restore added or skipped."""

    added: Counter[str] = field(default_factory=Counter)
    kept: Counter[str] = field(default_factory=Counter)
    """The records whose keys were already in the store, and which were left unchanged."""


async def restore_backup(
    store: Store, file: Path, *, merge: bool = False, on_progress: ProgressCallback = lambda _: None
) -> RestoreResult:
    """Add the records of the backup `file` to `store`, which must be empty unless `merge` is set.

    The whole file is validated before the first write, and no stored record is replaced. `on_progress` receives the
    name of each stage. Raises `BadInputError` if the file is unreadable or invalid.
    """
    try:
        with ZipFile(file) as archive:
            if not merge and not await is_store_empty(store):
                raise BadInputError(
                    "the store is not empty: restore into a new one, or pass --merge to add only what it lacks"
                )
            on_progress("checking")
            manifest = _validate_archive(archive, file)
            return await _restore_archive(store, archive, manifest, merge, on_progress)
    except OSError as error:
        raise BadInputError(f"{file}: {error.strerror or error}") from None
    except (KeyError, *ZIP_ERRORS):
        raise BadInputError(f"{file}: not a Crosstalk backup, or a damaged one") from None


def _validate_archive(archive: ZipFile, file: Path) -> Manifest:
    if any(member.flag_bits & _ENCRYPTED_FLAG for member in archive.infolist()):
        raise BadInputError(f"{file}: the ZIP file is encrypted; decrypt it first")
    with archive.open(MANIFEST_NAME) as member:
        manifest_json = member.read(_MAX_LINE_BYTES)
    check_format(FormatHeader.model_validate_json(manifest_json).format, str(file))
    manifest = Manifest.model_validate_json(manifest_json)
    for kind, model in (("sessions", SessionRecord), ("orders", Order), ("notes", Note)):
        if sum(1 for _ in _read_json_lines(archive, kind, model)) != manifest.counts[kind]:
            raise BadZipFile
    member_names = [
        f"documents/{index}.{part}" for index in range(len(manifest.documents)) for part in ("txt", "index")
    ]
    for name in member_names + [f"audio/{index}.pcm" for index in range(len(manifest.recordings))]:
        with archive.open(name) as member:
            while member.read(1 << 20):  # `zipfile` verifies the checksum at the end of a member
                pass
    return manifest


def _read_json_lines[M: BaseModel](archive: ZipFile, kind: str, model: type[M]) -> Iterator[M]:
    with archive.open(f"{kind}.jsonl") as lines:
        while line := lines.readline(_MAX_LINE_BYTES):
            yield model.model_validate_json(line)


async def _restore_archive(
    store: Store, archive: ZipFile, manifest: Manifest, merge: bool, on_progress: ProgressCallback
) -> RestoreResult:
    result = RestoreResult()

    def record_count(kind: str, added_count: int) -> None:
        result.added[kind] = added_count
        result.kept[kind] = manifest.counts[kind] - added_count

    on_progress("sessions")
    record_count("sessions", await _add_sessions(store, archive, manifest, merge))

    on_progress("orders")
    stored_keys = {normalize_order_number(order.id) async for order in iterate_orders(store)}
    orders = [
        order
        for order in _read_json_lines(archive, "orders", Order)
        if normalize_order_number(order.id) not in stored_keys
    ]
    await store.save_orders(orders)
    record_count("orders", len(orders))

    on_progress("notes")
    stored_keys = {note.id async for note in iterate_notes(store)}
    notes = [note for note in _read_json_lines(archive, "notes", Note) if note.id not in stored_keys]
    for note in notes:
        await store.save_note(note)
    record_count("notes", len(notes))

    on_progress("documents")
    stored_keys = {document.name for document in await store.list_documents()}
    documents = [
        (index, document) for index, document in enumerate(manifest.documents) if document.name not in stored_keys
    ]
    for index, document in documents:
        text, index_bytes = archive.read(f"documents/{index}.txt").decode(), archive.read(f"documents/{index}.index")
        await store.save_document(document, DocumentBody(text=text, index=index_bytes))
    record_count("documents", len(documents))

    on_progress("recordings")
    record_count(
        "recordings",
        sum([await _add_audio(store, archive, *recording) for recording in enumerate(manifest.recordings)]),
    )

    if (shop := await store.get_shop()) == Shop():
        await store.save_shop(manifest.shop)
    elif shop != manifest.shop:
        result.kept["shop settings"] = 1
    return result


async def _add_sessions(store: Store, archive: ZipFile, manifest: Manifest, merge: bool) -> int:
    """Return the number of sessions added. Batches are saved concurrently, so parsing overlaps with writing."""
    added_count, recordings = 0, set(manifest.recordings)

    async def save_batch(lines: list[bytes]) -> None:
        nonlocal added_count
        records = map(SessionRecord.model_validate_json, lines)
        missing_records = [record for record in records if not (merge and await store.get_session(record.session.id))]
        if manifest.format == 1:
            for record in missing_records:
                if (
                    record.events
                    or record.session.id in recordings
                    or any(turn.mode == "voice" for turn in record.turns)
                ):
                    # Format 1 stored a call that began with a typed message as a chat.
                    record.session.mode = "voice"
        await store.save_records(missing_records)
        added_count += len(missing_records)

    with archive.open("sessions.jsonl") as file:
        while batches := list(
            filter(None, (file.readlines(_SESSION_BATCH_BYTES) for _ in range(_CONCURRENT_BATCH_COUNT)))
        ):
            await asyncio.gather(*map(save_batch, batches))
    return added_count


async def _add_audio(store: Store, archive: ZipFile, index: int, session_id: str) -> bool:
    """Append the part of recording `index` that the store lacks, and return whether there was any.

    Starting at the stored size lets a second run complete an interrupted restore.
    """
    has_added = False
    with archive.open(f"audio/{index}.pcm") as audio:
        audio.seek(await store.get_audio_size(session_id))
        while chunk := audio.read(_AUDIO_CHUNK_BYTES):
            await store.add_audio(session_id, chunk)
            has_added = True
    return has_added
