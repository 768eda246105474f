"""Converters from file formats to plain text.

In the output, "# " marks a heading, "- " marks a list item, and a table row is a run of "Field: value" lines. Run as a
module, it converts standard input to standard output, so that a parent process can enforce resource limits.
"""

import io
import re
import sys
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from crosstalk.desk.knowledge.excel import extract_workbook_text
from crosstalk.desk.knowledge.pdf_layout import extract_pdf_text
from crosstalk.desk.knowledge.table_text import format_grid
from crosstalk.errors import BadInputError
from crosstalk.text.encoding import decode_text
from crosstalk.text.tables import detect_delimiter, read_rows

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

MAX_XML_MB = 40

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\u200b\ufeff\xad]")
_IGNORED_ELEMENTS = "script, style, noscript, template, nav, svg, iframe, button, select, [hidden]"
_BLOCK_TAGS = {"p", "div", "section", "article", "header", "footer", "main", "aside", "blockquote", "pre", "figure"}
_BLOCK_TAGS |= {"ul", "ol", "dl", "dd", "details", "address", "hr"}


def _decode_text(data: bytes) -> str:
    if (text := decode_text(data)) is None:
        raise BadInputError("it is not a text file")
    return text


def _convert_markdown(data: bytes) -> str:
    from markdown_it import MarkdownIt

    source = _decode_text(data).replace("\0", "")  # CommonMark would replace it with a visible U+FFFD
    return _convert_html(MarkdownIt("commonmark", {"breaks": True}).enable("table").render(source))


def _check_archive_size(data: bytes) -> None:
    parts = [part for part in zipfile.ZipFile(io.BytesIO(data)).infolist() if part.filename.endswith((".xml", ".rels"))]
    if sum(part.file_size for part in parts) > MAX_XML_MB * 2**20:
        raise BadInputError(f"its text expands to more than {MAX_XML_MB} MB")


def _convert_excel(data: bytes) -> str:
    _check_archive_size(data)
    return extract_workbook_text(data)


def _convert_docx(data: bytes) -> str:
    import mammoth

    _check_archive_size(data)
    no_images = mammoth.images.img_element(lambda _: {})
    return _convert_html(mammoth.convert_to_html(io.BytesIO(data), convert_image=no_images).value)


def _convert_rtf(data: bytes) -> str:
    from striprtf.striprtf import rtf_to_text

    source = _decode_text(data)
    if not source.lstrip().startswith("{\\rtf"):
        raise BadInputError("it is not an RTF file")
    return str(rtf_to_text(source, errors="replace"))


def _convert_pdf(data: bytes) -> str:
    text = extract_pdf_text(data)
    if not any(map(str.isalpha, text)):
        raise BadInputError("it is a scan with no text; run it through text recognition (OCR) first")
    return text


def _convert_csv(data: bytes) -> str:
    text = re.sub(r"\Asep=.\s*", "", _decode_text(data))  # Excel's delimiter declaration.

    def score_delimiter(delimiter: str) -> tuple[int, int]:
        """Return how many rows have the most common column count, and that count."""
        widths = Counter(len(row) for row in read_rows(text, delimiter) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    return format_grid(list(read_rows(text, detect_delimiter(score_delimiter))))


def _convert_html(html: str) -> str:
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(html)
    for node in reversed(page.css(_IGNORED_ELEMENTS)):
        node.decompose()
    return "".join(_iter_text_fragments(page.body)) if page.body else ""


def _iter_text_fragments(parent: LexborNode) -> Iterator[str]:
    for node in parent.iter(include_text=True):
        tag = node.tag or ""
        if tag == "-text":
            text = node.text_content or ""
            yield text if parent.tag in ("pre", "code") else re.sub(r"\s+", " ", text)
        elif tag == "br":
            yield "\n"
        elif re.fullmatch(r"h[1-6]|dt|summary", tag):
            level = int(tag[1]) if tag[0] == "h" else 6
            yield f"\n\n{'#' * level} {' '.join(node.text().split())}\n\n"
        elif tag == "li":
            yield f"\n- {''.join(_iter_text_fragments(node)).strip()}"
        # A table that contains tables or headings is only page layout.
        elif tag == "table" and not node.css_first("td table, td h1, td h2, td h3"):
            if caption := node.css_first("caption"):
                yield f"\n\n###### {' '.join(caption.text().split())}"
            yield f"\n\n{format_grid(_read_html_grid(node))}\n\n"
        elif tag in _BLOCK_TAGS or tag == "td":
            yield from ("\n\n", *_iter_text_fragments(node), "\n\n")
        else:
            yield from _iter_text_fragments(node)


def _read_html_grid(table: LexborNode) -> list[list[str]]:
    """Return the cells of `table`. A merged cell is repeated in each position, unless it is alone in its row."""
    rows: list[list[str]] = []
    merged: dict[tuple[int, int], str] = {}
    for row_index, row_node in enumerate(table.css("tr")):
        cells = [cell for cell in row_node.iter() if cell.tag in ("td", "th")]
        row: list[str] = []
        for cell in (*cells, None):
            while (row_index, len(row)) in merged:
                row.append(merged.pop((row_index, len(row))))
            if cell is None:
                break
            text = "".join(_iter_text_fragments(cell))
            for _ in range(_get_span(cell, "colspan") if len(cells) > 1 else 1):
                merged |= {(row_index + offset, len(row)): text for offset in range(1, _get_span(cell, "rowspan"))}
                row.append(text)
        rows.append(row)
    return rows


def _get_span(cell: LexborNode, attribute: str) -> int:
    value = cell.attributes.get(attribute) or ""
    return int(value) if re.fullmatch(r"[1-9][0-9]?", value) else 1


_CONVERTERS: dict[str, Callable[[bytes], str]] = {
    "text": _decode_text,
    "markdown": _convert_markdown,
    "pdf": _convert_pdf,
    "word": _convert_docx,
    "excel": _convert_excel,
    "rtf": _convert_rtf,
    "html": lambda data: _convert_html(_decode_text(data)),
    "csv": _convert_csv,
}


def convert_to_text(kind: str, data: bytes) -> str:
    """Return the plain text of `data`, a file of format `kind`. Raises `BadInputError` if it is unreadable."""
    try:
        text = _CONVERTERS[kind](data)
    except BadInputError:
        raise
    except RecursionError:
        raise BadInputError("it is nested too deeply") from None
    except Exception:  # Each library raises its own exception types for a corrupt file.
        raise BadInputError(f"it cannot be read as {kind}: it is damaged, locked or of another kind") from None
    lines = (" ".join(_INVISIBLE.sub("", line).split()) for line in text.splitlines())
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(convert_to_text(sys.argv[1], sys.stdin.buffer.read()).encode(errors="replace"))
    except BadInputError as error:
        sys.stdout.buffer.write(str(error).encode())
        sys.exit(3)
