"""Formatting of document text for a spoken reply, within the reply length limit."""

import re
import textwrap
from collections.abc import Sequence

from crosstalk.desk.knowledge.chunking import BULLET, MAX_REPLY_BYTES
from crosstalk.desk.knowledge.tokenizer import select_language
from crosstalk.i18n import get_message, get_template


def format_similar_question(question: str, text: str, language: str) -> str:
    """Prefix `text` with the `question` that it answers."""
    return get_message("knowledge.if_asked", language, question=question, text=text)


def format_rows(heading: str, lines: Sequence[str], language: str) -> str:
    """Join as many `lines` of a list or a record as fit in a spoken reply, after their `heading`."""
    items = [format_yen(select_language(BULLET.sub("", line, 1), language), language).rstrip(".。") for line in lines]
    colon, separator, terminator = (
        get_template(f"language.{name}", language) for name in ("colon", "semicolon", "full_stop")
    )
    if items[0].endswith((":", "：")):
        heading = items.pop(0)[:-1] if len(items) > 1 else ""
    prefix = select_language(heading, language) + colon if heading else ""
    texts = (prefix + separator.join(items[:count]) + terminator for count in range(min(len(items), 20), 0, -1))
    return next((text for text in texts if is_speakable(text)), truncate_reply(items[0]))


def format_yen(text: str, language: str) -> str:
    """Rewrite amounts such as ¥24510 in `text` for TTS, as ¥24,510 or 24,510円."""
    return re.sub(
        r"[¥￥]([0-9]{1,12}|[0-9]{1,3}(?:,[0-9]{3}){1,3})(?![0-9]|[,.][0-9])",
        lambda match: get_message("knowledge.yen", language, amount=f"{int(match[1].replace(',', '')):,}"),
        text,
    )


def is_speakable(text: str) -> bool:
    """Return whether `text` is short enough for a spoken reply."""
    return len(text.encode()) <= MAX_REPLY_BYTES


def truncate_reply(text: str) -> str:
    """Truncate `text` to `MAX_REPLY_BYTES`, at a word boundary if it has one."""
    if is_speakable(text):
        return text
    start = text.encode()[: MAX_REPLY_BYTES - 3].decode(errors="ignore")
    return textwrap.wrap(text, len(start))[0] + "…"
