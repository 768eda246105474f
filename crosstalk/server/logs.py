"""Logging configuration. Each line is text or JSON, and carries the id of the session that caused it."""

import json
import logging
import re
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

from crosstalk.errors import CrosstalkError

DUPLICATE_INTERVAL_S = 60

session_id: ContextVar[str | None] = ContextVar("session_id", default=None)
"""Each channel sets this when a session starts, and the tasks that it then creates inherit the value."""


def _get_session_id(record: logging.LogRecord) -> str | None:
    return getattr(record, "session", None) or session_id.get()


class DuplicateFilter(logging.Filter):
    """Passes one warning or error for each cause every `DUPLICATE_INTERVAL_S`, however many sessions it affects.

    The cause is the `CrosstalkError` among a record's arguments, or else its message. Tracebacks always pass.
    """

    def __init__(self) -> None:
        super().__init__()
        self._logged_at: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING or record.exc_info:
            return True
        snapshot = self._logged_at.copy()  # other threads also log
        cutoff = record.created - DUPLICATE_INTERVAL_S
        self._logged_at = {cause: timestamp for cause, timestamp in snapshot.items() if timestamp > cutoff}
        errors = (str(argument) for argument in record.args or () if isinstance(argument, CrosstalkError))
        cause = next(errors, record.getMessage())
        if cause in self._logged_at:
            return False
        self._logged_at[cause] = record.created
        return True


def _format_traceback(error: BaseException | None) -> str:
    """Return the stack frames and type of `error` and of its causes, without messages, which may quote a user."""
    pending, visited_ids, sections = [error], set(), []
    while pending:
        if (current := pending.pop()) is None or id(current) in visited_ids:
            continue
        visited_ids.add(id(current))
        sections.append("".join(traceback.format_tb(current.__traceback__)) + type(current).__name__)
        pending.append(current.__cause__ or current.__context__)
        if isinstance(current, BaseExceptionGroup):
            pending += current.exceptions
    return "Traceback (most recent call last):\n" + "\nCaused by:\n".join(sections)


def _get_message(record: logging.LogRecord) -> str:
    """Return the message of `record`. Of asyncio's, omit the `repr` of the task, its exception and its arguments."""
    message = record.getMessage()
    return re.split(r"[(\n]", message, maxsplit=1)[0] if record.name == "asyncio" and record.exc_info else message


class TextFormatter(logging.Formatter):
    """Formats a record as `time LEVEL [session] message`."""

    def format(self, record: logging.LogRecord) -> str:
        session = f" [{current_id}]" if (current_id := _get_session_id(record)) else ""
        line = f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {record.levelname}{session} {_get_message(record)}"
        return f"{line}\n{_format_traceback(record.exc_info[1])}" if record.exc_info else line


class JsonFormatter(logging.Formatter):
    """Formats a record as one JSON object, without its empty fields."""

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "session": _get_session_id(record),
            "message": _get_message(record),
            "traceback": record.exc_info and _format_traceback(record.exc_info[1]),
        }
        return json.dumps({name: value for name, value in fields.items() if value})


def configure_logging(log_format: str) -> None:
    """Replace the root logger's handlers with one that writes `log_format`, "text" or "json", to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if log_format == "json" else TextFormatter())
    handler.addFilter(DuplicateFilter())
    # Below WARNING, libraries log URLs, addresses and headers, and some of them set their own level.
    handler.addFilter(lambda record: record.levelno >= logging.WARNING or record.name.startswith("crosstalk"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("crosstalk").setLevel(logging.INFO)
