"""Tables and their rows, whose column roles are inferred from the labels and the values."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from crosstalk.desk.knowledge.chunking import Passage
from crosstalk.desk.knowledge.tokenizer import normalize_text
from crosstalk.desk.products.fields import (
    BARE_NUMBER,
    Record,
    attach_currency,
    detect_value_type,
    extract_currency,
    get_label_role,
    parse_fields,
)
from crosstalk.desk.products.terms import is_weekday
from crosstalk.text.scripts import detect_script_language

SALE_PERIOD_LABELS = ("Sale starts", "Sale ends")

_PRICE_WORD = re.compile(r"(?i)\b(?:price|cost|fee|charge|fare|rent|deposit|(?<!heart )rate)s?\b|価格|料|代$|運賃")
_MAX_KEY_CHARS = 60
_MAX_OPEN_TABLES = 10


@dataclass(slots=True, eq=False)
class Table:
    """The columns that a run of records shares."""

    document: str
    types: dict[str, str]
    """For each label, the role of the label if it has one, or else the type of the values."""
    name_label: str
    """The column that names a row, or "" if the heading above each record does."""
    price_labels: list[str]
    """The columns that answer a plain question about the price."""
    currency: str
    """The code or symbol that the table's own prices use, or ""."""
    qualifier_labels: list[str] = field(default_factory=list)
    """The columns that distinguish rows of the same name, such as "Size"."""

    @property
    def topic(self) -> str:
        """The file name without its suffix."""
        return PurePosixPath(self.document).stem


@dataclass(frozen=True, slots=True, eq=False)
class Row:
    """One record of a table. Instances compare by identity."""

    table: Table
    passage: Passage
    name: str
    category: str
    qualifiers: tuple[str, ...]
    """The values that distinguish this row from others of the same name."""
    cells: Mapping[str, str]

    @property
    def price(self) -> str:
        """The price as the document states it, with the table's currency, or ""."""
        return next((self.get_text(label) for label in self.table.price_labels if label in self.cells), "")

    @property
    def codes(self) -> tuple[str, ...]:
        return _split_list(self.get_value("code"))

    @property
    def variations(self) -> tuple[str, ...]:
        return () if self.qualifiers else _split_list(self.get_value("variations"))

    @property
    def language(self) -> str:
        return detect_script_language(self.name)

    def get_value(self, column_type: str) -> str:
        """Return the first cell whose column has `column_type`, or ""."""
        return next((value for label, value in self.cells.items() if self.table.types[label] == column_type), "")

    def get_text(self, label: str) -> str:
        """Return the cell at `label`. A bare price gets the currency of its label, its row or its table."""
        value = self.cells[label]
        if self.table.types[label] in ("price", "regular_price") and BARE_NUMBER.fullmatch(value):
            return attach_currency(value, extract_currency(label) or self.get_value("currency") or self.table.currency)
        return value


def build_rows(passages: Iterable[tuple[str, Passage]]) -> Iterator[Row]:
    """Yield the rows in `passages`, which are (document name, passage) pairs."""
    for document, records in _group_records(passages):
        if table := _build_table(document, records):
            yield from _build_table_rows(table, records)


def _group_records(passages: Iterable[tuple[str, Passage]]) -> Iterator[tuple[str, list[tuple[Passage, Record]]]]:
    """Yield the records of one document that start with the same label, across the sections with similar labels."""
    sections: dict[tuple[str, str, str], list[tuple[Passage, Record]]] = defaultdict(list)
    for document, passage in passages:
        if passage.kind == "record" and len(record := parse_fields(passage.text)) > 1:
            first_label = next((label for label in record if get_label_role(label) != "code"), "")
            sections[document, first_label, passage.title].append((passage, record))
    tables: dict[tuple[str, str], list[tuple[set[str], list[tuple[Passage, Record]]]]] = defaultdict(list)
    for (document, first_label, _), records in sections.items():
        labels = {label for _, record in records for label in record}
        for table_labels, table_records in tables[document, first_label][-_MAX_OPEN_TABLES:]:
            if len(labels & table_labels) > min(len(labels), len(table_labels)) / 2:
                table_labels |= labels
                table_records += records
                break
        else:
            tables[document, first_label].append((labels, records))
    return ((document, records) for (document, _), found in tables.items() for _, records in found)


def _build_table(document: str, records: Sequence[tuple[Passage, Record]]) -> Table | None:
    """Return the table of `records`, or None if they are a list of facts, such as opening hours by day."""
    columns: dict[str, list[str]] = defaultdict(list)
    for _, record in records:
        for label, value in record.items():
            columns[label].append(value)
    types = {label: _detect_column_type(label, values) for label, values in columns.items()}
    prices = [label for label in columns if types[label] == "price"]
    has_price_label = any(get_label_role(label) == "price" for label in prices)
    headings = {passage.heading for passage, _ in records}
    name_label = next((label for label in columns if types[label] == "name"), "")
    if not name_label:
        first_label = next(iter(columns))
        is_named_by_heading = len(headings) == len(records) and all(headings)
        if len(records) == 1 and not has_price_label:
            return None
        if not is_named_by_heading or (types[first_label] == "text" and len(records) == 1):
            name_label = _select_name_label(columns, types)
        elif len(records) == 1 and len(columns) > 2 and "code" not in types.values():
            return None
    # "Labor" is filled for each row and "Winter special" for some, so the first is the ordinary price.
    price_labels = [label for label in prices if get_label_role(label) == "price" and label != name_label][:1] or [
        label for label in prices if label != name_label
    ]
    full_labels = [label for label in price_labels if len(columns[label]) >= 0.9 * len(records)]
    sparse_count = sum(len(columns[label]) <= 0.5 * len(records) for label in price_labels)
    if len(full_labels) == 1 and sparse_count == len(price_labels) - 1:
        price_labels = full_labels
    if has_price_label and len(labelled := [label for label in prices if get_label_role(label) == "price"]) > 1:
        is_plain = [label for label in labelled if label.casefold() == "price"]
        price_labels = is_plain or labelled
    currency = next(filter(None, (extract_currency(value) for label in prices for value in columns[label][:50])), "")
    return Table(document, types, name_label, price_labels, currency)


def _detect_column_type(label: str, values: Sequence[str]) -> str:
    role, value_type = get_label_role(label), detect_value_type(values)
    if label in SALE_PERIOD_LABELS:
        return "internal"
    if role == "sale_price":
        return value_type
    if role:
        return role
    has_cents = value_type == "number" and all(re.search(r"[.,]\d\d$", value) for value in values[:20])
    is_price = extract_currency(label) or _PRICE_WORD.search(label) or (has_cents and "(" not in label)
    has_amounts = value_type == "number" or any(map(extract_currency, values[:20]))
    return "price" if is_price and has_amounts else value_type


def _select_name_label(columns: Mapping[str, Sequence[str]], types: Mapping[str, str]) -> str:
    """Return the first column of short texts that has about as many distinct values as any other."""
    first_label = next((label for label in columns if types[label] != "code"), next(iter(columns)))
    is_unique = len(set(columns[first_label])) == len(columns[first_label])
    if is_unique and types[first_label] in ("category", "variations", "duration", "weight", "size"):
        return first_label
    counts = {
        label: len(set(values))
        for label, values in columns.items()
        if types[label] == "text"
        and sum(map(len, values)) <= _MAX_KEY_CHARS * len(values)
        and not all(map(is_weekday, values[:20]))
        and (label == first_label or sum(value[0].isdigit() for value in values) < len(values) / 2)
    }
    return next((label for label, count in counts.items() if count > 0.4 * max(counts.values())), first_label)


def _build_table_rows(table: Table, records: Sequence[tuple[Passage, Record]]) -> Iterator[Row]:
    labels = list(table.types)
    leading_labels = labels[: labels.index(table.name_label)] if table.name_label else []
    category_labels = [label for label in labels if table.types[label] == "category" and label != table.name_label]
    groups: dict[str, list[Record]] = defaultdict(list)
    spellings: dict[str, str] = {}  # "WASH" and "Wash." are variants of one row.
    named_records = []
    for passage, record in records:
        parent_title, _, heading = passage.title.rpartition(" > ")
        name = record.get(table.name_label, "") if table.name_label else heading
        default_category = heading if table.name_label else parent_title.rpartition(" > ")[2]
        category = next((record[label] for label in category_labels if label in record), default_category)
        if name:
            name = spellings.setdefault(" ".join(normalize_text(name).rstrip(".").split()), name)
            groups[name].append(keyed_record := record | {"": category})
            named_records.append((passage, name, category, record, keyed_record))
    candidates = [
        label
        for label in (*leading_labels, *labels)
        if label != table.name_label
        and table.types[label] not in ("price", "regular_price", "stock", "code", "description", "internal")
    ]
    qualifier_labels = {name: _select_qualifiers(group, [*candidates, ""]) for name, group in groups.items()}
    table.qualifier_labels = list(
        dict.fromkeys(label for found in qualifier_labels.values() for label in found if label)
    )
    for passage, name, category, record, keyed_record in named_records:
        qualifiers = tuple(keyed_record[label] for label in qualifier_labels[name] if keyed_record.get(label))
        yield Row(table, passage, name, category, qualifiers, record)


def _select_qualifiers(records: Sequence[Record], labels: Sequence[str]) -> list[str]:
    """Return the leftmost of `labels` whose values together distinguish `records`."""
    selected: list[str] = []
    distinct_count = 1
    for label in labels:
        if distinct_count == len(records):
            break
        count = len({tuple(record.get(key) for key in (*selected, label)) for record in records})
        if count > distinct_count and all(len(record.get(label, "")) <= _MAX_KEY_CHARS for record in records):
            selected.append(label)
            distinct_count = count
    return selected


def _split_list(value: str) -> tuple[str, ...]:
    return tuple(filter(None, (part.strip() for part in re.split(r"[/,;|、／]", value))))
