"""Cleaning of the tables in a document's text, so that every record is one complete row that a customer may read.

It works on the stored text, so it also applies to a document whose file is no longer available.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import groupby

from crosstalk.desk.products.fields import (
    FIELD,
    Record,
    detect_value_type,
    find_label,
    format_fields,
    get_label_role,
    parse_fields,
    parse_number,
)
from crosstalk.desk.products.shop_exports import convert_shop_export

_MISSING_VALUE = re.compile(r"#(?:[A-Z/0_]+[!?]|N/A|#+)|Err:\d+|[-–—]|(?i:n/a|nan|null|-?inf(?:inity)?)")
_TOTAL = re.compile(r"(?:(?:grand|sub)[ -]?)?(?:totals?|sum|average)(?: \(.*\))?:?|[合小総]計", re.I)
_MAX_INLINE_CHARS = 200


def clean_tables(text: str) -> str:
    """Return `text` with each run of records cleaned. All other text is unchanged."""
    blocks: list[str] = []
    for has_records, run in groupby(re.split(r"\n{2,}", text.strip("\n")), _is_record):
        if has_records:
            blocks += [block for table in _split_tables(list(map(parse_fields, run))) for block in _clean_table(table)]
        else:
            blocks += run
    return "\n\n".join(blocks)


def _is_record(block: str) -> bool:
    return len(parse_fields(block)) == block.count("\n") + 1


def _split_tables(records: Sequence[Record]) -> Iterator[list[Record]]:
    """Yield the runs of `records` that share their labels. A record may lack any cell, including the first."""
    table: list[Record] = []
    labels: set[str] = set()
    for record in records:
        if table and next(iter(record)) not in labels:
            yield table
            table, labels = [], set()
        table.append(record)
        labels.update(record)
    yield table


def _clean_table(records: list[Record]) -> Iterator[str]:
    if (variants := convert_shop_export(records)) is not None:
        yield from (format_fields(_clean_record(variant)) for variant in variants)
        return
    first_label = next(iter(records[0]))
    is_table = any(len(record) > 1 for record in records) and len(records) > 1
    if not is_table or first_label.casefold() in ("q", "question", "質問", "問"):
        yield from (format_fields(_clean_record(record)) for record in records)
        return
    records = _transpose_comparison(records, first_label)
    first_label, previous_value, section = next(iter(records[0])), "", ""
    for index, record in enumerate(records):
        if _is_total(record, records, index):
            continue
        if list(record) == [first_label] and _is_section_row(records, index):
            section = record[first_label]
            continue
        if (
            first_label not in record and get_label_role(first_label) != "code"
        ):  # The cell is merged with the one above.
            if not any(char.isalpha() for value in record.values() for char in value):
                continue
            record = {first_label: previous_value} | record
        previous_value = record.get(first_label, "")
        if section and not find_label(record, "category"):
            record = record | {"Category": section}
        yield format_fields(_clean_record(record))


def _is_section_row(records: Sequence[Record], index: int) -> bool:
    """Return whether the single-cell row at `index` is a heading, as opposed to an item whose price is blank."""
    [value] = records[index].values()
    return index + 1 < len(records) and (len(records[0]) == 1 or value.isupper())


def _is_total(record: Record, records: Sequence[Record], index: int) -> bool:
    """Return whether `record` sums the rows before `index`. "Total body workout" is an ordinary row."""
    texts = [value for value in record.values() if not re.search(r"\d", value)]
    if len(texts) != 1 or not re.search(r"(?i)total|sum|average|計", texts[0]):
        return False
    return bool(_TOTAL.fullmatch(texts[0])) or (
        index > 1
        and any(
            parse_number(value) == sum(parse_number(earlier.get(label, "")) or 0 for earlier in records[:index])
            for label, value in record.items()
            if index == len(records) - 1
        )
    )


def _transpose_comparison(records: list[Record], first_label: str) -> list[Record]:
    """Transpose a table that has a column for each plan and a row for its price. Any other table is unchanged."""
    features = [" ".join(re.sub(r"[:.,!?]", " ", record.get(first_label, "")).split())[:30] for record in records]
    labels = [label for label in records[0] if label != first_label]
    if not 2 <= len(labels) <= 8 or len(records) > 40 or not all(FIELD.fullmatch(f"{name}: x") for name in features):
        return records
    price_rows = [detect_value_type(list(record.values())[1:]) == "price" for record in records]
    is_price_row = [re.search(r"(?i)\b(?:price|cost|fee)\b|価格|料金", name) is not None for name in features]
    if sum(price_rows) > len(records) / 2 or not any(map(all, zip(price_rows, is_price_row, strict=True))):
        return records
    return [
        {"Name": label}
        | {name: record[label] for name, record in zip(features, records, strict=True) if label in record}
        for label in labels
    ]


def _normalize_number(label: str, value: str) -> str:
    """Return a number in full-width digits or in scientific notation in plain form, or else `value` unchanged."""
    text = unicodedata.normalize("NFKC", value)
    if re.fullmatch(r"\d\.\d{1,9}[Ee][+-]?0?\d", text) and get_label_role(label) != "code":
        return f"{Decimal(text).normalize():f}"
    return text if re.fullmatch(r"[$¥]?[\d.,]+円?", text) else value


def _clean_record(record: Record) -> Record:
    """Drop spreadsheet errors and the owner's own costs, and make the sale price the price."""
    record = {
        label: _normalize_number(label, value)
        for label, value in record.items()
        if not _MISSING_VALUE.fullmatch(value) and get_label_role(label) != "internal"
    }
    if any(get_label_role(label) == "price" and "price" in label.casefold() for label in record):
        record = {label: value for label, value in record.items() if label.casefold() not in ("cost", "unit cost")}
    price, sale_price, regular_price = (find_label(record, role) for role in ("price", "sale_price", "regular_price"))
    if sale_price and not parse_number(record[sale_price]):
        sale_price = ""
    if sale_price or regular_price:
        current, regular = sale_price or price or regular_price, regular_price or price or sale_price
        is_reduced = (parse_number(record[regular]) or 0) > (parse_number(record[current]) or 0)
        replacement = {
            "Price" + current[current.find(" (") :] * (" (" in current): record[current],
            "Regular price": record[regular] if is_reduced else "",
        }
        record = {
            new_label: new_value
            for label, value in record.items()
            for new_label, new_value in (replacement if label in (price, current, regular) else {label: value}).items()
        }
    # An overlong record is split, so its long texts come last and the first chunk keeps the other fields.
    return dict(sorted(record.items(), key=lambda field: len(field[1]) > _MAX_INLINE_CHARS and len(record) > 2))
