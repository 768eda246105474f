"""Formatting of a grid of cells, from any file format, as records."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest

from crosstalk.desk.products.fields import MONEY_PATTERN, get_label_role

_PRICE_CELL = re.compile(rf"(?:[Ff]rom )?{MONEY_PATTERN}|\d+[.,]\d\d")
_UNIT_CELL = re.compile(r"\D{1,10}")


def format_grid(rows: Sequence[Sequence[str]]) -> str:
    """Format `rows` as records. Blank rows may separate several tables."""
    cleaned = [[" ".join(cell.split()) for cell in row] for row in rows]
    return "\n\n".join(map(_format_table, _split_tables(cleaned)))


def _split_tables(rows: Sequence[list[str]]) -> Iterator[list[list[str]]]:
    """A table starts after blank rows, at a row that has only text in a column where the next row has a number."""
    table: list[list[str]] = []
    has_body = False
    for block in (list(group) for has_cells, group in groupby(rows, any) if has_cells):
        header, first_row, *_ = [row for row in block[:5] if sum(map(bool, row)) > 1] + [[], []]
        is_header = not re.search(r"\d", "".join(header)) and any(
            re.search(r"\d", cell) and label for label, cell in zip(header, first_row, strict=False)
        )
        if (
            has_body
            and is_header
            and not any(cell.casefold() in ("free", "poa") or cell.startswith("#") for cell in header)
        ):
            yield table
            table = []
        table += block
        has_body = has_body or bool(first_row)
    yield table


def _format_table(table: Sequence[list[str]]) -> str:
    """The header is the first row with about as many non-empty cells as the rest, and the rows above it are a title."""
    cell_counts = [sum(map(bool, row)) for row in table]
    typical_count = (
        Counter(count for count in cell_counts if count > 1).most_common(1)[0][0]
        if max(cell_counts, default=0) > 1
        else 0
    )
    header_index = next(
        (
            index
            for index, count in enumerate(cell_counts)
            # The corner cell of a matrix is empty.
            if count + (typical_count > 2 and not table[index][0]) >= max(typical_count, 2)
        ),
        len(table),
    )
    lines = ["\n".join(" ".join(filter(None, row)) for row in table[:header_index])]
    header, *body = table[header_index:] or [[]]
    values = [cell for cell in header if cell]
    price_indexes = [index for index, cell in enumerate(header) if _PRICE_CELL.fullmatch(cell)]
    if typical_count > 2 and len(price_indexes) == 1:  # A menu has no header.
        text_labels = iter(("Name", "Description"))
        body = [header, *body]
        header = [
            "Price" if index in price_indexes else next(text_labels, "") if cell else ""
            for index, cell in enumerate(header)
        ]
    elif not body or (typical_count <= 2 and re.search(r"\d", values[-1]) and not get_label_role(values[-1])):
        # A table such as "Monday | 9 to 5" has no header either.
        return "\n\n".join([*lines, "\n".join(": ".join(filter(None, row)) for row in table[header_index:])])
    if _is_units_row(header, body):
        header = [_add_unit(label, unit) for label, unit in zip_longest(header, body.pop(0), fillvalue="")]
    labels = _build_labels(header, max(map(len, body)))
    for row in body:
        if row != header:  # The header is repeated on each page.
            lines.append("\n".join(f"{label}: {cell}" for label, cell in zip(labels, row, strict=False) if cell))
    return "\n\n".join(lines)


def _is_units_row(header: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Return whether the first row of `body` has only units, such as "kg", each between a label and a number."""
    if len(body) < 2 or body[0][0]:
        return False
    return all(
        label and _UNIT_CELL.fullmatch(unit) and re.search(r"\d", value)
        for label, unit, value in zip_longest(header, body[0], body[1], fillvalue="")
        if unit
    )


def _add_unit(label: str, unit: str) -> str:
    unit = unit.strip("()[]-–")
    return f"{label} ({unit})" if unit and unit not in re.split(r"[ (),]", label) else label


def _build_labels(header: Sequence[str], column_count: int) -> list[str]:
    """Return distinct field labels, which are short, unpunctuated and start with a letter."""
    labels, counts = [], Counter[str]()
    for index, heading in zip_longest(range(column_count), header, fillvalue=""):
        label = " ".join(re.sub(r"[:：.。,、!?]", " ", str(heading)).split()) or ("Note" if index else "Name")
        label = (label if label[0].isalpha() else f"Column {label}")[:30].strip()
        counts[label] += 1
        labels.append(label if counts[label] == 1 else f"{label[:25]} {counts[label]}")
    return labels
