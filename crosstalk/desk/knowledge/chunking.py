"""Chunking: splits a document's text into passages at its headings, questions, records, lists and paragraphs."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from crosstalk.desk.products.cleaning import clean_tables
from crosstalk.desk.products.fields import FIELD
from crosstalk.desk.products.menus import convert_menus
from crosstalk.text.scripts import JAPANESE_LETTER, detect_script_language
from crosstalk.text.sentences import ends_with_question_mark, find_sentence_spans

PassageKind = Literal["prose", "pair", "answer", "record", "list"]

MAX_REPLY_BYTES = 300  # About 20 seconds of speech, in English or Japanese.

# Each limit is about 250 tokens, which the rerankers and the QA model accept without truncation.
_MAX_PASSAGE_CHARS = {"en": 1150, "ja": 500}
_MAX_TITLE_CHARS = 200
_MIN_WRAPPED_COLUMNS = 55  # An unterminated line of this width was hard-wrapped.

_HEADING = re.compile(r"(#{1,6}) +(.+)")
_QUESTION = re.compile(r"(?:Q\d*|Question|質問|問) ?[:：.．] ?(.+)", re.I)
_ANSWER = re.compile(r"(?:A\d*|Answer|回答|答え?) ?[:：.．] ?(.+)", re.I)
BULLET = re.compile(r"^(?:[-*•◦▪–] |[・●■]|\d{1,2}[.)] )")
_TERMINAL_PUNCTUATION = re.compile(r"[.!?。！？:：][\"”’')）」]*$")
_CATEGORY_LABELS = {"category", "カテゴリ", "カテゴリー", "分類"}


@dataclass(frozen=True, slots=True)
class Passage:
    """A chunk of a document, which is the unit of retrieval and citation."""

    kind: PassageKind
    title: str
    """The enclosing headings, outermost first, joined by " > "."""
    text: str
    """A pair is "Q: ...", then "A: ..."; an answer has no question; a record has one "Field: value" a line."""

    @property
    def heading(self) -> str:
        return self.title.rpartition(" > ")[2]


def split_pair(pair: Passage) -> tuple[str, str]:
    """Return the question and the answer of a passage of kind "pair"."""
    question, _, answer = pair.text.partition("\nA: ")
    return question.removeprefix("Q: "), answer


def split_passages(text: str) -> list[Passage]:
    """Split the plain `text` of a document into passages, with a clean record for each row of a table or menu."""
    return [
        chunk
        for title, lines in _split_sections(_unwrap_lines(clean_tables(convert_menus(text))))
        for passage in _merge_lists(_parse_section(title, lines))
        for chunk in split_long_passage(passage)
    ]


def _unwrap_lines(text: str) -> list[str]:
    """Return the lines of `text`, rejoining those that a PDF or an editor hard-wrapped."""
    lines: list[list[str]] = []
    previous = ""
    for line in text.split("\n"):
        if line and previous and _is_continuation(previous, line):
            lines[-1].append(line if JAPANESE_LETTER.match(line) else f" {line}")
        else:
            lines.append([line])
        previous = line
    return ["".join(parts) for parts in lines]


def _is_continuation(previous: str, line: str) -> bool:
    if previous[0] == "#" or any(pattern.match(line) for pattern in (_HEADING, _QUESTION, _ANSWER, BULLET, FIELD)):
        return False
    return (
        not _TERMINAL_PUNCTUATION.search(previous)
        and len(previous) + len(JAPANESE_LETTER.findall(previous)) >= _MIN_WRAPPED_COLUMNS
    )


def _split_sections(lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield the title and the body lines of each section."""
    has_markup = any(map(_HEADING.fullmatch, lines))
    headings: dict[int, str] = {}
    body: list[str] = []

    def format_title() -> str:
        return " > ".join(headings.values())[-_MAX_TITLE_CHARS:]

    for index, line in enumerate(lines):
        if match := _HEADING.fullmatch(line):
            level, heading = len(match[1]), match[2]
        else:
            level, heading = 7, _detect_plain_heading(lines, index, has_markup)
        if ends_with_question_mark(heading):
            body += ["", f"Q: {heading}"]
        elif heading:
            yield format_title(), body
            headings = {outer_level: text for outer_level, text in headings.items() if outer_level < level} | {
                level: heading
            }
            body = []
        else:
            body.append(line)
    yield format_title(), body


def _detect_plain_heading(lines: list[str], index: int, has_markup: bool) -> str:
    """Return the heading at `lines[index]`, or "".

    A heading without markup is short, unterminated, and either isolated or followed by prose.
    """
    line = lines[index]
    before, after, after_next = (
        lines[neighbor] if 0 <= neighbor < len(lines) else "" for neighbor in (index - 1, index + 1, index + 2)
    )
    if not line or not (after or after_next) or any(pattern.match(line) for pattern in (_QUESTION, _ANSWER, BULLET)):
        return ""
    if field := FIELD.fullmatch(line):
        return field[2] if field[1].casefold() in _CATEGORY_LABELS and not before and not after else ""
    if ends_with_question_mark(line) and len(line) < 160 and len(find_sentence_spans(line)) == 1:
        return line
    if has_markup or len(line) > 50 or _TERMINAL_PUNCTUATION.search(line) or re.search(r"[\d¥$€£%@|]", line[2:]):
        return ""
    starts_block = not before or _TERMINAL_PUNCTUATION.search(before)
    return (
        line
        if starts_block and (not (before or after) or _TERMINAL_PUNCTUATION.search(after) or re.search(r"\d", after))
        else ""
    )


def _parse_section(title: str, lines: list[str]) -> Iterator[Passage]:
    has_blocks = False
    for block in _split_blocks(lines):
        has_blocks = True
        question_index = next((index for index, line in enumerate(block[:-1]) if _QUESTION.fullmatch(line)), None)
        if question_index is not None:
            answer = "\n".join(
                _ANSWER.sub(r"\1", line) if _ANSWER.match(line) else line for line in block[question_index + 1 :]
            )
            yield Passage("pair", title, _QUESTION.sub(r"Q: \1", block[question_index], 1) + f"\nA: {answer}")
        elif len(block) > 1 and all(map(FIELD.fullmatch, block)):
            yield _parse_record(title, block)
        elif any(map(str.isalnum, "".join(block))):
            unterminated_count = sum(not _TERMINAL_PUNCTUATION.search(line) for line in block)
            is_list = unterminated_count > len(block) / 2 and max(map(len, block)) < 120
            yield Passage("list" if is_list else "prose", title, "\n".join(block))
    # A heading with no body can be a fact, such as "Open 9 to 5".
    if not has_blocks and re.search(r"\d", title.rpartition(" > ")[2]):
        yield Passage("list", *title.rpartition(" > ")[::2])


def _parse_record(title: str, block: list[str]) -> Passage:
    """A row of a topic and full sentences is prose under that topic. Labelled sentences are prose too."""
    topic, *values = (FIELD.sub(r"\2", line, 1) for line in block)
    if all(len(value.split()) > 3 and _TERMINAL_PUNCTUATION.search(value) for value in (topic, *values)):
        return Passage("prose", title, "\n".join(block))
    if len(values) == 1 and len(topic) <= 50 and len(values[0]) > 40 and _TERMINAL_PUNCTUATION.search(values[0]):
        return Passage("prose", f"{title} > {topic}" if title else topic, values[0])
    return Passage("record", title, "\n".join(block))


def _merge_lists(passages: Iterable[Passage]) -> Iterator[Passage]:
    """Merge adjacent lists of one section, so that a blank line does not split a table of fees."""
    for (kind, title), group in groupby(passages, lambda passage: (passage.kind, passage.title)):
        parts = list(group)
        yield from [Passage(kind, title, "\n".join(part.text for part in parts))] if kind == "list" else parts


def _split_blocks(lines: list[str]) -> Iterator[list[str]]:
    """Yield the blocks of `lines`. A blank line ends a block, unless it follows a question or a colon."""
    block: list[str] = []
    follows_blank = False
    for line in lines:
        if not line:
            follows_blank = True
            continue
        if block and _is_block_start(block, line, follows_blank):
            yield block
            block = []
        block.append(line)
        follows_blank = False
    if block:
        yield block


def _is_block_start(block: list[str], line: str, follows_blank: bool) -> bool:
    if _QUESTION.fullmatch(line):
        return follows_blank or not FIELD.fullmatch(block[0]) or bool(_QUESTION.fullmatch(block[0]))
    if _QUESTION.fullmatch(block[-1]) or _ANSWER.fullmatch(line) or block[-1].endswith((":", "：")):
        return False
    first, field = FIELD.fullmatch(block[0]), FIELD.fullmatch(line)
    return follows_blank or bool(first and field and first[1] == field[1])


def split_long_passage(passage: Passage) -> Iterator[Passage]:
    """Split an overlong `passage` at sentence boundaries.

    Chunks overlap by one sentence, because a sentence may refer to its predecessor.
    """
    max_chars = _MAX_PASSAGE_CHARS[detect_script_language(passage.text[:200])]
    if len(passage.text) <= max_chars:
        yield passage
        return
    prefix, text = "", passage.text
    if passage.kind == "pair":
        question, text = split_pair(passage)
        prefix = f"Q: {question[:_MAX_TITLE_CHARS]}\nA: "
    buffered: list[str] = []
    for start, end in find_sentence_spans(text):
        is_overlong = end - start > max_chars
        for chunk in (
            textwrap.wrap(text[start:end], max_chars - 1, drop_whitespace=False) if is_overlong else [text[start:end]]
        ):
            if sum(map(len, buffered)) + len(chunk) > max_chars:
                yield Passage(passage.kind, passage.title, prefix + "".join(buffered).strip())
                buffered = (
                    buffered[-1:] if len(buffered) > 1 and len(buffered[-1]) + len(chunk) < max_chars * 0.7 else []
                )
            buffered.append(chunk)
    yield Passage(passage.kind, passage.title, prefix + "".join(buffered).strip())


def find_statement_spans(passage: Passage) -> list[tuple[int, int]]:
    """Return the (start, end) offsets of the statements in `passage`.

    A statement is a part that could answer a question alone: a sentence, a line, or a whole record or short pair.
    """
    text = passage.text
    if passage.kind == "record":
        return [(0, len(text))]
    spans = find_sentence_spans(text)
    if passage.kind != "pair":
        return spans
    answer = [span for span in spans if span[0] > text.index("\n")]
    if len(split_pair(passage)[1].encode()) <= MAX_REPLY_BYTES:
        return [(0, len(text))]
    return [(0, answer[0][1]), *answer[1:]]
