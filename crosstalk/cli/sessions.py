"""`crosstalk sessions`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from crosstalk.cli.common import (
    DEFAULT_LIMIT,
    AsJson,
    ConfigFile,
    DataDirectory,
    Limit,
    Search,
    print_json,
    print_truncation_notice,
    run_store_command,
    run_with_store,
    stderr_console,
    stdout_console,
)
from crosstalk.cli.streams import write_utf8
from crosstalk.errors import BadInputError

if TYPE_CHECKING:
    from crosstalk.store.models import Session

sessions = typer.Typer(help="Stored calls and chats.", no_args_is_help=True)
SessionId = Annotated[str, typer.Argument(metavar="ID", help="As `crosstalk sessions list` shows it.")]


@sessions.command("list")
def list_sessions(
    search: Search = "",
    limit: Limit = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
    data: DataDirectory = None,
) -> None:
    """List sessions, newest first."""
    from crosstalk.store.interface import Store
    from crosstalk.store.pagination import iterate_sessions
    from crosstalk.store.queries import SessionFilter

    max_row_count = limit or (None if as_json else DEFAULT_LIMIT)

    async def print_sessions(store: Store) -> None:
        row_count = 0
        async for session in iterate_sessions(store, SessionFilter(search=search)):
            if row_count == max_row_count:
                print_truncation_notice(row_count)
                break
            if as_json:
                print_json(session.model_dump(mode="json", exclude={"resume_hash", "state"}))
            else:
                stdout_console.print(
                    _format_session(session),
                    no_wrap=True,
                    overflow="ellipsis",
                    soft_wrap=not stdout_console.is_terminal,
                )
            row_count += 1
        if not row_count:
            stderr_console.print("No sessions.")

    run_store_command(config, data, print_sessions, create=False)


def _format_session(session: Session) -> str:
    summary = "".join(filter(str.isprintable, session.analysis.summary)) if session.analysis else ""
    rating = f"{session.rating}/5" if session.rating else "-"
    inquiry = (session.analysis or session).inquiry
    start_time = f"{session.started.astimezone():%Y-%m-%d %H:%M}"
    return f"{session.id}  {start_time}  {session.mode:5}  {inquiry:7}  {rating:3}  {summary}".rstrip()


@sessions.command("export")
def print_session(
    session_id: SessionId,
    export_format: Annotated[
        Literal["json", "vtt", "rttm", "txt"], typer.Option("--format", case_sensitive=False)
    ] = "json",
    config: ConfigFile = None,
    data: DataDirectory = None,
) -> None:
    """Print a session: all of it as JSON, or its subtitles, speaker times or text."""
    from crosstalk.store.export import export_session, read_record

    record = run_store_command(config, data, lambda store: read_record(store, session_id), create=False)
    if not record:
        raise _build_not_found_error(session_id)
    write_utf8(export_session(record, export_format))


@sessions.command("delete")
def delete_session(session_id: SessionId, config: ConfigFile = None, data: DataDirectory = None) -> None:
    """Delete a session permanently, with its notes and any audio."""
    from crosstalk.config import load_settings
    from crosstalk.store.answer_erasure import erase_deleted_questions
    from crosstalk.store.interface import Store
    from crosstalk.store.spool import Spool

    settings = load_settings(config, data)

    async def delete_from_store(store: Store) -> bool:
        await Spool(settings.data).replay(store, session_id)  # removes any spool file that a stopped server left
        async with erase_deleted_questions(store):
            return await store.delete_session(session_id)

    if not run_with_store(settings, delete_from_store, create=False):
        raise _build_not_found_error(session_id)
    stdout_console.print(f"Deleted {session_id}.")


def _build_not_found_error(session_id: str) -> BadInputError:
    return BadInputError(f"there is no session {session_id!r}")


def register_commands(app: typer.Typer) -> None:
    """Add this module's commands to `app`."""
    app.add_typer(sessions, name="sessions")
