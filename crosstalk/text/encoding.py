"""Character decoding of users' files."""

import charset_normalizer

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp932"]


def decode_text(data: bytes) -> str | None:
    """Return `data` as text without its byte order mark, or None if it is in none of the supported encodings.

    Valid UTF-8 always takes precedence: for a short file such as "¥100", the library's best guess is Shift JIS.
    """
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0)
    best_match = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    return None if best_match is None else str(best_match)


def replace_surrogates(text: str) -> str:
    """Replace each lone surrogate with U+FFFD. A JSON escape can produce one, and UTF-8 cannot encode it."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
