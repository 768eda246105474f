"""Make the standard streams and the command line independent of the locale."""

import io
import os
import sys
from pathlib import Path

from crosstalk.errors import BadInputError
from crosstalk.text.encoding import replace_surrogates


def restart_in_utf8_mode() -> None:
    """In an ASCII locale, replace this process with one that decodes arguments, file names and variables as UTF-8.

    The interpreter fixes that encoding at start-up. Output keeps the locale's encoding.
    """
    if sys.getfilesystemencoding() == "ascii":
        environment = {"PYTHONIOENCODING": "ascii", **os.environ, "PYTHONUTF8": "1"}
        os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], environment)


def configure_streams() -> None:
    """Escape the characters that stdout cannot encode, and replace the bytes that stdin cannot decode."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the parent closed the descriptor
            setattr(sys, name, Path(os.devnull).open(mode, encoding="utf-8"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8" if sys.stdin.encoding == "ascii" else None, errors="replace")


def validate_arguments(arguments: list[str]) -> None:
    """Refuse an argument with undecodable bytes, unless it is the path of an existing file or directory."""
    for argument in arguments:
        if replace_surrogates(argument) != argument and not Path(argument).exists():
            raise BadInputError(f"the argument {argument!r} is not valid {sys.getfilesystemencoding().upper()} text")


def write_utf8(text: str) -> None:
    """Write `text` to stdout as UTF-8, whatever the console's encoding."""
    remaining = memoryview(text.encode())
    while remaining:  # with PYTHONUNBUFFERED, a full disk first causes a short write and no error
        remaining = remaining[sys.stdout.buffer.write(remaining) :]


def discard_stdout() -> None:
    """Redirect stdout to the null device after a failed write, so that later writes and the final flush succeed."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
