"""Text extraction from a PDF, which recovers tables and price columns from the positions of the text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from crosstalk.desk.knowledge.table_text import format_grid
from crosstalk.desk.products.fields import MONEY_PATTERN

_PRICE = re.compile(rf"(?:[Ff]rom )?{MONEY_PATTERN}|\d+[.,]\d\d")
_MAX_RECTANGLES = 3000  # Reading a cell scans the page, so a denser page is read as plain text.
_MIN_PROSE_CHARS = 30  # Two cells of this length are columns of prose.


@dataclass(slots=True)
class _Cell:
    left: float
    bottom: float
    right: float
    top: float
    text: str = ""


type _Line = list[_Cell]


def extract_pdf_text(data: bytes) -> str:
    """Return the text of the PDF `data`, with the rows of its tables as records."""
    import pypdfium2

    parts: list[str] = []
    header: _Line = []
    for page in pypdfium2.PdfDocument(data):
        text_page = page.get_textpage()
        lines = _read_lines(text_page)
        split_lines = [line for line in lines if len(line) > 1]
        prose_count = sum(sum(len(cell.text) >= _MIN_PROSE_CHARS for cell in line) == len(line) for line in split_lines)
        if len(split_lines) < (1 if header else 2) or prose_count > len(split_lines) / 2:
            parts.append(text_page.get_text_bounded())
            continue
        for column in _split_menu_columns(lines):
            text, header = _format_lines(column, header)
            parts.append(text)
    # PDFium marks end-of-line hyphens with these characters.
    return "\n".join(parts).replace("\x02", "").replace("\ufffe", "")


def _read_lines(text_page: Any) -> list[_Line]:
    """Return the lines of a page from top to bottom, each split at the gaps that are wider than the text is high."""
    rectangle_count = text_page.count_rects()
    if rectangle_count > _MAX_RECTANGLES:
        return []
    rectangles = [_Cell(*text_page.get_rect(index)) for index in range(rectangle_count)]
    groups: list[_Line] = []
    for rectangle in sorted(rectangles, key=lambda cell: -cell.top):
        if groups and rectangle.top > groups[-1][0].bottom + 0.5:
            groups[-1].append(rectangle)
        else:
            groups.append([rectangle])
    lines = []
    for group in groups:
        top, bottom = group[0].top, min(cell.bottom for cell in group)
        line: _Line = []
        for rectangle in sorted(group, key=lambda cell: cell.left):
            if line and rectangle.left - line[-1].right < top - bottom:
                line[-1].right = max(line[-1].right, rectangle.right)
            else:
                line.append(_Cell(rectangle.left, bottom, rectangle.right, top))
        for cell in line:
            cell.text = " ".join(text_page.get_text_bounded(cell.left, bottom, cell.right, top).split())
        if line := [cell for cell in line if any(map(str.isalnum, cell.text)) or cell.text in ("✓", "✔", "✗", "×")]:
            lines.append(line)
    return lines


def _split_menu_columns(lines: Sequence[_Line]) -> Iterator[list[_Line]]:
    """Yield the columns of a page on which lines read "name, price, name, price", or else the whole page."""
    starts = [
        line[2].left
        for line in lines
        if len(line) >= 4 and [bool(_PRICE.fullmatch(cell.text)) for cell in line[:4]] == [False, True, False, True]
    ]
    if len(starts) < 2:
        yield list(lines)
        return
    gutter = min(starts) - 2
    yield [cells for line in lines if (cells := [cell for cell in line if cell.left < gutter])]
    yield from _split_menu_columns(
        [cells for line in lines if (cells := [cell for cell in line if cell.left >= gutter])]
    )


def _format_lines(lines: Sequence[_Line], header: _Line) -> tuple[str, _Line]:
    """Return the text of `lines` and its last table header. `header` is that of a table that may continue here."""
    parts: list[str] = []
    rows: list[list[str]] = []

    def flush_table() -> None:
        if rows:
            parts.append(f"\n{format_grid([[cell.text for cell in header], *rows])}\n")
            rows.clear()

    for index, line in enumerate(lines):
        following = next((later for later in lines[index + 1 : index + 3] if len(later) > 1), [])
        cells = _align_cells(line, header) if header else []
        is_adjacent = index > 0 and lines[index - 1][0].bottom - line[0].top < line[0].top - line[0].bottom
        if rows and is_adjacent and cells and len(line) < len(header) and _is_wrapped(cells):
            rows[-1] = [f"{above} {below}".strip() for above, below in zip(rows[-1], cells, strict=True)]
        elif _is_header(line, following) and not (cells and _resembles_row(line, rows)):
            flush_table()
            header = line
        elif len(line) > 1 and cells and (rows or len(line) >= len(header) - 1):
            rows.append(cells)
        else:
            flush_table()
            parts.append(" ".join(cell.text for cell in line))
    flush_table()
    return "\n".join(parts), header


def _resembles_row(line: _Line, rows: Sequence[Sequence[str]]) -> bool:
    """Return whether `line` has digits, or follows `rows` that have none either."""
    return any(re.search(r"\d", cell.text) for cell in line) or (bool(rows) and not re.search(r"\d", "".join(rows[-1])))


def _is_wrapped(cells: Sequence[str]) -> bool:
    return not cells[0] or cells[0][0].islower()


def _is_header(line: _Line, following: _Line) -> bool:
    return (
        len(line) > 1
        and len(following) > 1
        and all(len(cell.text) <= 30 and not _PRICE.search(cell.text) for cell in line)
        and sum(bool(re.search(r"\d", cell.text)) for cell in line) <= (len(line) - 1) // 3
        and not any(cell.text.casefold() in ("free", "closed", "poa") for cell in line)
        and bool(_align_cells(following, line))
    )


def _align_cells(line: _Line, header: _Line) -> list[str]:
    """Return the text under each cell of `header`, or [] if `line` does not fit its columns."""
    cells = [""] * len(header)
    for cell in line:
        overlaps = [min(cell.right, label.right) - max(cell.left, label.left) for label in header]
        index = overlaps.index(max(overlaps))
        if cells[index] or sum(overlap > 0 for overlap in overlaps) > 1:
            return []
        cells[index] = cell.text
    return cells
