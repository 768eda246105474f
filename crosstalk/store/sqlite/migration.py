"""Create the SQLite schema, or migrate a file from an earlier format."""

import json
import re
from pathlib import Path
from sqlite3 import Connection

from crosstalk.store.models import FORMAT_VERSION
from crosstalk.store.search_terms import diff_format1_terms

_BATCH_SIZE = 2000
_MARK_CALLS = """
    UPDATE sessions SET mode = 'voice', body = json_set(body, '$.mode', 'voice') WHERE mode = 'chat' AND (
        n IN (SELECT session FROM events) OR n IN (SELECT session FROM audio)
        OR EXISTS (SELECT 1 FROM turns WHERE session = n AND json_extract(turns.body, '$.mode') = 'voice')
    )"""
"""Format 1 stored a call that began with a typed message as a chat."""


def is_schema_complete(db: Connection) -> bool:
    """Return whether `db` has every table, index and trigger. A format may gain those that start out empty."""
    existing_names = {name for (name,) in db.execute("SELECT name FROM sqlite_schema")}
    return existing_names.issuperset(re.findall(r"IF NOT EXISTS (\w+)", _read_schema()))


def migrate(db: Connection, found_format: int) -> None:
    """Bring `db` from `found_format`, which is 0 for a new file, to `FORMAT_VERSION`.

    Every step is idempotent and the version is written last, so an interrupted migration runs again.
    """
    if found_format == 1:
        _reindex_sessions(db)
        db.execute(_MARK_CALLS)
    schema = _read_schema()
    # Format 1 left fragments of deleted rows in files over 64 MB.
    request_erasure = f"UPDATE erasure SET requested = requested + {int(found_format == 1)}"
    db.executescript(f"BEGIN IMMEDIATE; {schema}; {request_erasure}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT")


def _read_schema() -> str:
    return "".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("schema.sql", "erasure.sql"))


def _reindex_sessions(db: Connection) -> None:
    select_batch = (
        "SELECT n, id, coalesce(json_extract(body, '$.analysis.summary'), ''), "
        "(SELECT json_group_array(json_extract(turns.body, '$.text')) FROM turns WHERE session = n) "
        "FROM sessions WHERE n > ? ORDER BY n LIMIT ?"
    )
    last_row_id = 0
    while rows := db.execute(select_batch, (last_row_id, _BATCH_SIZE)).fetchall():
        last_row_id = rows[-1][0]
        with db:
            db.execute("BEGIN IMMEDIATE")
            for row_id, session_id, summary, texts in rows:
                removed, added = diff_format1_terms(session_id, summary, json.loads(texts))
                for terms, sql in (
                    (removed, "DELETE FROM terms WHERE session = ? AND term IN (SELECT value FROM json_each(?))"),
                    (added, "INSERT OR IGNORE INTO terms SELECT ?, value FROM json_each(?)"),
                ):
                    if terms:
                        db.execute(sql, (row_id, json.dumps(terms)))
