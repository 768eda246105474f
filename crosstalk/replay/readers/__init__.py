"""Detects the format of a transcript file and reads it."""

import gzip
import re
import unicodedata
import zlib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from crosstalk.errors import BadInputError
from crosstalk.replay.conversation import Source
from crosstalk.replay.readers.assembly import build_source
from crosstalk.replay.readers.base import ParsedTranscript
from crosstalk.replay.readers.tables import parse_table
from crosstalk.text.encoding import decode_text

MAX_TEXT_BYTES = 200 * 2**20  # 24 hours of Deepgram JSON is about 100 MB

# reader: (file suffixes, content signature). A signature match takes precedence over the suffix.
_READERS = {
    "subtitles.read_vtt": (".vtt .webvtt", r"WEBVTT"),
    "subtitles.read_srt": (".srt", r"\d+\s*\n\d+:\d\d:\d\d[,.]\d+ *-->"),
    "annotations.read_textgrid": (".textgrid", r'File type = "ooTextFile'),
    "annotations.read_elan": (".eaf", r"(?s:<.{0,1000}ANNOTATION_DOCUMENT)"),
    "annotations.read_chat": (".cha", r"@(?:UTF8|Begin)"),
    "json_formats.read_json": (".json .jsonl .ndjson", r'\[\s*[{\[]|\{\s*"'),
    "nist.read_rttm": (".rttm", r"(?:;;.*\n\s*)*+(?:SPEAKER|SPKR-INFO)\s+\S+\s+\S+\s+(?:\d|<NA>)"),
    "nist.read_ctm": (".ctm", None),
    "nist.read_stm": (".stm", None),
    "tables.read_csv": (".csv .tsv", None),
}


def read_text(path: Path) -> str:
    """Return the decoded, NFC-normalized text of `path`, which may be gzipped.

    Raises `BadInputError` if the file is unreadable, binary, empty or larger than `MAX_TEXT_BYTES`.
    """
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BadInputError(getattr(error, "strerror", None) or str(error)) from None
    if len(data) > MAX_TEXT_BYTES:
        raise BadInputError(f"more than {MAX_TEXT_BYTES >> 20} MB of text")
    # Windows-1252 decodes almost any bytes, so a NUL character is what identifies a binary file.
    if (text := decode_text(data)) is None or "\0" in text:
        raise BadInputError("byte 0: neither text nor a recording")
    if not text.strip():
        raise BadInputError("the file is empty")
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")


def read_transcript(path: Path, name: str | None = None) -> Source:
    """Return the conversations in `path`. Raises `BadInputError` with the location and cause of an error."""
    text = read_text(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return build_source(name or str(path), _select_reader(text, suffix)(text))


def _select_reader(text: str, suffix: str) -> Callable[[str], ParsedTranscript]:
    head = text.lstrip()[:4000]
    by_content = (name for name, (_, signature) in _READERS.items() if signature and re.match(signature, head))
    by_suffix = (name for name, (suffixes, _) in _READERS.items() if suffix in suffixes.split())
    name = next(by_content, None) or next(by_suffix, None)
    name = name or ("tables.read_csv" if parse_table(head, ["text"]) else "plain_text.read_lines")
    module, function = name.split(".")
    reader: Callable[[str], ParsedTranscript] = getattr(import_module(f"{__name__}.{module}"), function)
    return reader
