"""Log lines never quote the message of an unexpected exception, which may hold a user's text."""

import logging

import pytest

from crosstalk.server.logs import JsonFormatter, TextFormatter
from crosstalk.tasks import log_error

USER_TEXT = "I live at 4 Elm Road"


def catch_nested_error():
    try:
        try:
            int(USER_TEXT)
        except ValueError as cause:
            raise ExceptionGroup(USER_TEXT, [KeyError(USER_TEXT)]) from cause
    except ExceptionGroup as error:
        return error


@pytest.mark.parametrize("formatter", [TextFormatter(), JsonFormatter()])
def test_unexpected_error_is_logged_by_type_and_location(caplog, formatter):
    error = catch_nested_error()
    log_error("The reply", error)
    logging.getLogger("library").error("Exception in ASGI application", exc_info=error)
    logging.getLogger("asyncio").error("Task exception was never retrieved\nfuture: %r", error, exc_info=error)
    lines = [formatter.format(record) for record in caplog.records]
    assert len(lines) == 3
    assert all("ExceptionGroup" in line and "test_logs.py" in line and USER_TEXT not in line for line in lines)
    assert "ValueError" in lines[1]
    assert "KeyError" in lines[1]
