"""Conversion of menus and price lists, which are lines of text, to records."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import mean

from crosstalk.desk.knowledge.tokenizer import STOP_WORDS, select_language
from crosstalk.desk.products.fields import FIELD, MONEY_PATTERN, Record, format_fields, get_label_role

_AMOUNT = rf"(?:{MONEY_PATTERN}|(?<![\d.,:])\d{{1,5}}[.,]\d\d(?!\d))"
_PRICE = re.compile(
    rf"(?:\b[Ff]rom )?{_AMOUNT}(?:(?: ?[/|–-] ?| to | ){_AMOUNT}){{0,3}}(?: each| ?(?:per |/ ?)[a-z]+| ?pp)?$"
    r"|(?:(?<=\.\.)|(?<=\.\. )|(?<=…)|(?<=… ))\d{1,6}$|(?:(?<=: )|(?<=\.\.)|(?<=\.\. )|(?<=[-–—] ))(?:Free|FREE|free)$"
)
_MARKUP = re.compile(r"^(?:#{1,6} |[-*•◦▪–] |[・●■]|\d{1,2}[.)] )")
_SEPARATOR_CHARACTERS = " .…·_:：|–—-"
_MAX_LINE_CHARS = 240
_MAX_NAME_WORDS = 8
_MAX_LINES_BETWEEN_PRICES = 6
# A line that ends with one of these words before its price is a sentence.
_SENTENCE_WORDS = (STOP_WORDS - {"a", "s", "m", "d"}) | {"cost", "costs", "over", "under", "only", "just", "pay"}


@dataclass(frozen=True, slots=True)
class _PricedLine:
    index: int
    text: str
    """The part before the price."""
    price: str


def convert_menus(text: str) -> str:
    """Return `text` with each item of a menu or price list as a record. All other text is unchanged."""
    lines = text.split("\n")
    replacements: dict[int, str | None] = {}
    for menu in _group_menus(lines):
        replacements |= _convert_menu(lines, menu)
    return "\n".join(new for index, line in enumerate(lines) if (new := replacements.get(index, line)) is not None)


def _group_menus(lines: Sequence[str]) -> Iterator[list[_PricedLine]]:
    """Yield each run of at least two priced lines that are close together."""
    menu: list[_PricedLine] = []
    gap = 0
    for _, group in groupby(range(len(lines)), lambda index: bool(lines[index])):
        block = [index for index in group if lines[index]]
        fields = [FIELD.fullmatch(lines[index]) for index in block]
        is_record = all(fields) and (
            not all(_parse_priced_line(lines, index) for index in block[:1])
            or any(field and get_label_role(field[1]) for field in fields)
        )
        for index in block:
            priced_line = None if is_record else _parse_priced_line(lines, index)
            gap = 0 if priced_line else gap + 1 + is_record * _MAX_LINES_BETWEEN_PRICES
            if priced_line:
                menu.append(priced_line)
            elif gap > _MAX_LINES_BETWEEN_PRICES:
                if len(menu) > 1:
                    yield menu
                menu = []
    if len(menu) > 1:
        yield menu


def _parse_priced_line(lines: Sequence[str], index: int) -> _PricedLine | None:
    line = _MARKUP.sub("", lines[index])
    if len(line) > _MAX_LINE_CHARS or not (match := _PRICE.search(line, max(0, len(line) - 60))):
        return None
    text = line[: match.start()].rstrip(_SEPARATOR_CHARACTERS)
    has_separator = len(text) < match.start() - 1
    is_sentence = not has_separator and text.rpartition(" ")[2].casefold() in _SENTENCE_WORDS
    is_clock_time = bool(re.fullmatch(r"\d\d?\.[03]0 ?(?:[-–]|to) ?\d\d?\.[03]0", match[0]))
    if is_sentence or is_clock_time or select_language(line, "en") != line or text.endswith(("?", "？")):
        return None
    return _PricedLine(index, "" if get_label_role(text) == "price" else text, match[0])


def _is_title(line: str) -> bool:
    text = _MARKUP.sub("", line)
    return (
        0 < len(text.split()) <= _MAX_NAME_WORDS
        and not text[0].islower()
        and not re.search(r"[.!?。！？,]$|: ", text)
        and text.rpartition(" ")[2] not in _SENTENCE_WORDS
    )


def _convert_menu(lines: Sequence[str], menu: Sequence[_PricedLine]) -> dict[int, str | None]:
    """Return the new text of each line that belongs to an item of `menu`, or None for a line to delete."""
    boundaries = [max(-1, menu[0].index - 2 * _MAX_LINES_BETWEEN_PRICES), *(item.index for item in menu)]
    gaps = [[index for index in range(start + 1, end) if lines[index]] for start, end in pairwise(boundaries)]
    has_descriptions = sum(map(bool, gaps[1:])) > len(gaps[1:]) * 0.6
    # A description is longer than a name, which tells whether the price follows the name or the description.
    is_price_last = (
        has_descriptions
        and mean(len(item.text) or _MAX_LINE_CHARS for item in menu) > mean(len(lines[gap[-1]]) for gap in gaps if gap)
        and not any(
            lines[gap[-1]].startswith("#") and item.text
            for gap, item in zip(gaps, menu, strict=True)
            if gap and len(item.text) < 30
        )
    )
    replacements: dict[int, str | None] = {}
    records: dict[int, Record] = {}
    previous: Record | None = None
    column_labels: list[str] = []
    for item, gap in zip(menu, gaps, strict=True):
        name, _, description = (
            part.strip() for part in re.sub(r" [-–—] |: ", "\n", item.text, count=1).partition("\n")
        )
        if len(description.split()) < 3:  # It is a variant, as in "Latte - large".
            name, description = item.text, ""
        if is_price_last or not name or name[0].islower() or len(name.split()) > _MAX_NAME_WORDS:
            name_index = _find_name_line(lines, gap)
            if name_index is not None and (has_descriptions or not name):
                rest = [index for index in gap if index > name_index]
                name = _MARKUP.sub("", lines[name_index]).rstrip(":：")
                description = " ".join([*(lines[index] for index in rest), item.text]).strip()
                replacements |= dict.fromkeys([name_index, *rest])
                gap, previous = [index for index in gap if index < name_index], None
            elif not name or len(name.split()) > _MAX_NAME_WORDS:
                previous = None
                continue
        if previous is not None:
            gap = _attach_description(previous, lines, gap, has_descriptions, replacements)
        amounts = re.findall(_AMOUNT, item.price)
        if gap and len(amounts) > 1 and len(words := re.findall(r"[^\W\d]+", lines[gap[-1]])) >= len(amounts):
            column_labels = words[-len(amounts) :] if _is_title(lines[gap[-1]]) else []
        elif gap and _is_title(heading := lines[gap[-1]].rstrip(":：")) and not heading.startswith("#"):
            is_header_row = get_label_role(heading.rpartition(" ")[2]) == "price" and not heading.endswith("s")
            replacements[gap[-1]] = "" if is_header_row else f"\nCategory: {heading}\n"
        prices = (
            dict(zip(column_labels, amounts, strict=True))
            if len(column_labels) == len(amounts) > 0
            else {"Price": item.price}
        )
        records[item.index] = record = {"Name": name, **prices, "Description": description}
        previous = None if description else record
    if previous is not None and has_descriptions:
        following = range(menu[-1].index + 1, min(menu[-1].index + 3, len(lines)))
        _attach_description(previous, lines, [index for index in following if lines[index]][:1], True, replacements)
    return replacements | {index: f"\n{format_fields(record)}\n" for index, record in records.items()}


def _find_name_line(lines: Sequence[str], gap: Sequence[int]) -> int | None:
    """Return the index of the last title in `gap`. A line that the next one continues in lower case is no title."""
    titles = [index for index in gap if _is_title(lines[index])]
    short_titles = [index for index in titles if len(lines[index]) <= 32 or lines[index].startswith("#")]
    return max(short_titles or titles, default=None)


def _attach_description(
    record: Record,
    lines: Sequence[str],
    gap: Sequence[int],
    has_descriptions: bool,
    replacements: dict[int, str | None],
) -> list[int]:
    """Move the leading lines of `gap` that describe the item `record` into it, and return the other lines."""
    parts: list[str] = []
    for index in gap:
        line = lines[index]
        is_continuation = line[0].islower() and not _MARKUP.match(line)
        is_first = not parts and (has_descriptions or (bool(lines[index - 1]) and not _is_title(line.rstrip(":："))))
        if line.startswith("#") or line.endswith(("?", "？")) or not (is_continuation or is_first):
            break
        parts.append(line)
        replacements[index] = None
    record["Description"] = " ".join(parts)
    return list(gap[len(parts) :])
