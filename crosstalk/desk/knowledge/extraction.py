"""Text extraction from uploaded files, within resource limits.

A small archive or PDF can expand without bound, so the conversion runs in a monitored child process.
"""

import re
import subprocess
import sys
import tempfile
import time
import unicodedata
from contextlib import suppress
from pathlib import PurePosixPath

import psutil

from crosstalk.desk.knowledge import converters
from crosstalk.errors import BadInputError

KINDS_BY_SUFFIX = {
    ".txt": "text",
    ".text": "text",
    ".md": "markdown",
    ".markdown": "markdown",
    ".pdf": "pdf",
    ".docx": "word",
    ".xlsx": "excel",
}
KINDS_BY_SUFFIX |= {".rtf": "rtf", ".html": "html", ".htm": "html", ".csv": "csv", ".tsv": "csv"}

MAX_NAME_CHARS = 200
MAX_TEXT_CHARS = 5_000_000  # About 2,000 pages.
MAX_LINES = 400_000
MAX_MEMORY_MB = 600
MAX_CPU_S = 30
_MAX_IN_PROCESS_BYTES = 2**20  # Plain text cannot expand, so a small text file needs no child process.
_BAD_INPUT_EXIT_CODE = 3  # With this exit code, the child's output is an error message.


def sanitize_document_name(name: str) -> str:
    """Return the stored name for the file `name`, without POSIX or Windows directories.

    Raises `BadInputError` if the result is empty or too long.
    """
    base_name = unicodedata.normalize("NFC", re.split(r"[/\\]", name)[-1])
    base_name = "".join(filter(str.isprintable, re.sub(r"\s", " ", base_name))).strip()
    if not base_name.strip(".") or len(base_name) > MAX_NAME_CHARS:
        raise BadInputError(f"a document needs a file name of 1 to {MAX_NAME_CHARS} characters")
    return base_name


def get_document_kind(name: str) -> str:
    """Return the format that the suffix of `name` denotes. Raises `BadInputError` if it is unsupported."""
    suffix = PurePosixPath(name).suffix.lower()
    if suffix not in KINDS_BY_SUFFIX:
        advice = f"save it as {suffix}x" if suffix in (".doc", ".xls") else f"use one of {' '.join(KINDS_BY_SUFFIX)}"
        raise BadInputError(f"{name}: this kind of file cannot be read; {advice}")
    return KINDS_BY_SUFFIX[suffix]


def extract_text(name: str, data: bytes) -> str:
    """Return the text of the file `name` with content `data`. Blocks, and raises `BadInputError`."""
    kind = get_document_kind(name)
    try:
        text = (
            converters.convert_to_text(kind, data)
            if kind == "text" and len(data) < _MAX_IN_PROCESS_BYTES
            else _convert_in_subprocess(kind, data)
        )
    except BadInputError as error:
        raise BadInputError(f"{name}: {error}") from None
    if len(text) > MAX_TEXT_CHARS or text.count("\n") > MAX_LINES:
        raise BadInputError(
            f"{name}: it holds more than {MAX_TEXT_CHARS:,} characters or {MAX_LINES:,} lines; split it up"
        )
    return text


def _convert_in_subprocess(kind: str, data: bytes) -> str:
    command = [sys.executable, "-P", "-m", converters.__name__, kind]
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as result:
        source.write(data)
        source.seek(0)
        with psutil.Popen(command, stdin=source, stdout=result, stderr=subprocess.DEVNULL) as child:
            try:
                _enforce_limits(child)
            finally:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        result.seek(0)
        output = result.read(4 * MAX_TEXT_CHARS + 4).decode(errors="replace")
    if child.returncode:
        raise BadInputError(output if child.returncode == _BAD_INPUT_EXIT_CODE else "it is damaged: its reader crashed")
    return output


def _enforce_limits(child: psutil.Popen) -> None:
    """Wait for `child`, and raise `BadInputError` if it exceeds a limit.

    It polls because only Linux enforces a memory limit on a process.
    """
    while child.poll() is None:
        with suppress(psutil.NoSuchProcess):
            # On Windows, the child is a launcher that starts Python.
            processes = [child, *child.children()] if psutil.WINDOWS else [child]
            if sum(process.memory_info().rss for process in processes) > MAX_MEMORY_MB * 2**20:
                raise BadInputError(f"reading it takes more than {MAX_MEMORY_MB} MB of memory")
            if sum(sum(process.cpu_times()[:2]) for process in processes) > MAX_CPU_S:
                raise BadInputError(f"reading it takes more than {MAX_CPU_S} seconds")
        time.sleep(0.02)
