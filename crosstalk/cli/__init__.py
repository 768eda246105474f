"""The `crosstalk` command. Each subcommand imports its heavy modules when it runs, so that all start quickly."""

import errno
import sys
from importlib import import_module
from typing import NoReturn

import typer

from crosstalk.cli import streams
from crosstalk.errors import CrosstalkError

COMMANDS = ("serve", "chat", "doctor", "knowledge", "orders", "sessions", "replay", "scenarios", "backup", "teams")

_WRITE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def main() -> None:
    """Run the command line. An expected error is printed as one line on stderr, with a non-zero exit code."""
    streams.restart_in_utf8_mode()
    streams.configure_streams()
    app = typer.Typer(help="A voice agent that talks as people do.", add_completion=False, no_args_is_help=True)
    for name in COMMANDS:
        import_module(f"{__name__}.{name}").register_commands(app)
    try:
        try:
            streams.validate_arguments(sys.argv[1:])
            sys.exit(app(standalone_mode=False))
        finally:
            sys.stdout.flush()  # at interpreter exit, a failure could no longer be reported in one line
    except CrosstalkError as error:
        _exit_with_message(str(error))
    except typer.TyperException as error:  # its message is empty if the help was printed for lack of arguments
        _exit_with_message(error.format_message(), error.exit_code)
    except OSError as error:
        streams.discard_stdout()
        _exit_with_message(_describe_os_error(error))


def _describe_os_error(error: OSError) -> str:
    """Return an empty string for a closed pipe, which is how a reader such as `head` normally exits."""
    if isinstance(error, BrokenPipeError):
        return ""
    subject = error.filename or ("cannot write the output" if error.errno in _WRITE_ERRNOS else "I/O error")
    return f"{subject}: {error.strerror or error}"


def _exit_with_message(message: str, exit_code: int = 1) -> NoReturn:
    if message:
        print("crosstalk:", *map(str.strip, message.splitlines()), file=sys.stderr)
    sys.exit(exit_code)
