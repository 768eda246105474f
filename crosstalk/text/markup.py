"""Removes Markdown, HTML and emoji from a reply without changing a number or another fact.

markdown-it-py parses links, code spans, entities, escapes and HTML. Emphasis and block markers are handled here, since
CommonMark needs the closing delimiter, which a stream may not have yet, and reads 120*80*75 as an emphasized 80.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from markdown_it import MarkdownIt

from crosstalk.text.scripts import JAPANESE_LETTER

_INLINE_PARSER = MarkdownIt("zero", {"html": True})
_INLINE_PARSER.enable(["link", "image", "autolink", "backticks", "entity", "escape", "html_inline"])
_INLINE_PARSER.disable("text_join")  # escaped characters stay separate tokens
_INLINE_SYNTAX = re.compile(r"[\[<`&\\]")

_NUMBER_START = r"[$€£¥￥]?\d"
_RULE_LINE = re.compile(r"\s*(?:[\s|:=*_-]{3,}|(?:```|~~~)[a-z]*\s*)")
# Before a number, ">" means "more than" and "+" means "plus".
_BLOCK_MARKERS = re.compile(rf"(?:\s*(?:(?:#{{1,6}}|[-*•])\s|[>+]\s(?!\s*{_NUMBER_START})))*")
_STRIKETHROUGH = re.compile(r"(?<!\d)~~(?=\S)([^~]{1,200})(?<=\S)~~")
_BLOCK_TAG = re.compile(r"</?(?:br|hr|p|div|li|ul|ol|tr|td|th|h\d)\b", re.IGNORECASE)
_SEPARATOR = "|"

_DELIMITER_RUN = re.compile(r"\*+|_+|`+|~~+")
_FACTOR_END = re.compile(r"(?:\d ?(?:[A-Za-z]{1,4}|[\"'″′%)円個]|センチ)?|\d\*\*)$")
_FACTOR_START = re.compile(rf"(?:[A-Z(]|幅|奥行き?|高さ|長さ|厚さ|縦|横)?{_NUMBER_START}")
_INSIDE_IDENTIFIER = re.compile(r"[^\W_\u3000-\uffff](?:[^\W_\u3000-\uffff]|@)")
_KEYPAD_VERB = re.compile(r"\b(?:press|dial)(?:ing)? $", re.IGNORECASE)
_EMAIL_REMAINDER = re.compile(r"[\w.+-]*@[^\s_]*(?!\S)")
_CONTEXT_LENGTH = 12

_OPERATORS = str.maketrans("➕➖✖➗➡➔➜", "+−×÷→→→", "\ufe0f\u200d\u20e3")
_EMOJI = re.compile(r"(?: ?(?![❶-➓])[\U0001f000-\U0001faff\u2600-\u27bf\u2b50])+")
_CHECK_MARKS, _STARS = "✅✓✔☑❌✗✘", "★☆⭐"
_SEPARATORS = re.compile(r"\s*\|[\s|]*")


@dataclass(slots=True)
class MarkupStripper:
    """Strips the consecutive parts of one reply. A part must not end within a link, a tag, a code span or a word."""

    _is_line_start: bool = True
    _open_delimiters: str = ""
    _previous_character: str = ""
    """The end of the previous part, if that is on the same line."""

    def strip_part(self, text: str) -> str:
        """Return `text` on one line, without markup. A line break becomes a period, so that two lines never merge."""
        *lines, last_line = text.split("\n")
        parts = []
        for line in lines:
            parts.append(_terminate_line(self._strip_line(line)))
            self._is_line_start, self._open_delimiters, self._previous_character = True, "", ""
        parts.append(self._strip_line(last_line))
        self._is_line_start &= not last_line.strip()
        self._previous_character = last_line[-1:]
        return " ".join(filter(None, parts))

    def _strip_line(self, line: str) -> str:
        if self._is_line_start:
            line = "" if _RULE_LINE.fullmatch(line) else _BLOCK_MARKERS.sub("", line, count=1)
        pieces = list(_parse_inline(_STRIKETHROUGH.sub(_describe_deletion, line)))
        line = _EMOJI.sub(_replace_emoji, self._strip_delimiters(pieces).translate(_OPERATORS))
        return " ".join(_SEPARATORS.sub(_replace_separator, line).split())

    def _strip_delimiters(self, pieces: list[tuple[str, bool]]) -> str:
        line = "".join(text for text, _ in pieces)
        output: list[str] = []
        for (text, is_literal), end in zip(pieces, accumulate(len(text) for text, _ in pieces), strict=True):
            index = end - len(text)
            for run in () if is_literal else _DELIMITER_RUN.finditer(line, index, end):
                before = line[max(run.start() - _CONTEXT_LENGTH, 0) : run.start()] or self._previous_character
                output += line[index : run.start()], self._resolve_run(run[0], before, line[run.end() : run.end() + 80])
                index = run.end()
            output.append(line[index:end])
        return "".join(output)

    def _resolve_run(self, run: str, before: str, after: str) -> str:
        """Return what remains of the delimiter `run`, and record the emphasis that it opens or closes."""
        previous, following = before[-1:].strip(), after[:1].strip()
        if previous.isdigit() and following.isdigit():
            if len(run) > 1 and run[:2] in self._open_delimiters:
                self._open_delimiters = self._open_delimiters.replace(run[:2], "", 1)
                return run[0] if len(run) % 2 else " "
            return run
        if run[0] in "`~":
            return "" if run[0] == "`" or not _FACTOR_START.match(after) else "~"
        if run == "*" and _FACTOR_END.search(before) and previous and _FACTOR_START.match(after):
            return run
        if run[0] == "_" and _INSIDE_IDENTIFIER.fullmatch(previous + following):
            return run
        if previous and (count := min(len(run), self._open_delimiters.count(run[0]))):
            self._open_delimiters = self._open_delimiters.replace(run[0], "", count)
            return ""
        if run == "*" and (_KEYPAD_VERB.search(before) or not following or _is_spaced_product(before, after)):
            return run if not previous or previous.isdigit() else ""
        if run == "_" and _EMAIL_REMAINDER.match(after):
            return run
        if following:
            self._open_delimiters += run
        return ""


def strip_markup(text: str) -> str:
    """Return the whole reply `text` on one line, without markup."""
    return MarkupStripper().strip_part(text)


def _is_spaced_product(before: str, after: str) -> bool:
    """Return whether the asterisk between `before` and `after` is that of "120 *80"."""
    return before.rstrip()[-1:].isdigit() and after[:1].isdigit() and not re.search(r"[^\s*]\*(?![\d*])", after)


def _parse_inline(line: str) -> Iterator[tuple[str, bool]]:
    """Yield the text of each inline token, and whether it is literal. Markup between two digits becomes a space."""
    if not _INLINE_SYNTAX.search(line):
        yield line, False
        return
    previous, has_markup = "", False
    for token in _INLINE_PARSER.parseInline(line)[0].children or ():
        text, is_markup = token.content, token.type not in ("text", "text_special")
        if token.type == "html_inline":
            text = _SEPARATOR if _BLOCK_TAG.match(text) else "^" if text == "<sup>" else ""
        has_markup |= is_markup
        if text:
            if has_markup and previous[-1:].isdigit() and text[0].isdigit():
                yield " ", True
            yield text, token.type in ("code_inline", "text_special")
            previous, has_markup = text, is_markup


def _describe_deletion(match: re.Match[str]) -> str:
    """Mark struck text as outdated, since "~~$50~~ $40" would otherwise state two prices."""
    return f"（変更前は{match[1]}）" if JAPANESE_LETTER.search(match.string) else f"(was {match[1]})"


def _replace_emoji(match: re.Match[str]) -> str:
    """Keep a star rating, and a check mark that is the whole value of a cell or a label. Remove other emoji."""
    before, after = match.string[: match.start()].rstrip(), match.string[match.end() :].lstrip()
    symbols = match[0].strip()
    is_whole_value = before.endswith(("|", ":", "：")) and after[:1] in ("", "|", ".", ",", "。", "、")
    if symbols[0] in _STARS and (is_whole_value or before[-1:].isdigit() or len(symbols) > 2):
        return match[0]
    if symbols[0] in _CHECK_MARKS and is_whole_value:
        return match[0]
    if before[-1:].isdigit() and re.match(r"[.,]?\d", after):
        return _SEPARATOR
    return " " if after[:1].isalnum() and after[0].isascii() else ""


def _replace_separator(match: re.Match[str]) -> str:
    """Put a comma between two table cells."""
    if not match.start() or match.end() == len(match.string):
        return ""
    return " " if match.string[match.start() - 1] in ".,:;!?。、" else ", "


def _terminate_line(line: str) -> str:
    if not line or line.rstrip("\"'”’)）」』")[-1:] in tuple(".,:;!?。、：！？"):
        return line
    return line + ("。" if JAPANESE_LETTER.match(line[-1]) else ".")
