"""Minimal PDF and Word writers, so that a test controls the exact content of a file."""

import io
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from xml.sax.saxutils import escape

_LINES_PER_PAGE = 50
_WORD_NAMESPACE = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def build_pdf(lines: Sequence[str]) -> bytes:
    def build_page(start: int) -> bytes:
        text_operators = b" ".join(
            b"<%s> Tj T*" % line.encode("cp1252").hex().encode() for line in lines[start:][:_LINES_PER_PAGE]
        )
        return zlib.compress(b"BT /F 9 Tf 14 TL 30 800 Td %s ET" % text_operators)

    return build_pdf_from_streams([build_page(start) for start in range(0, len(lines), _LINES_PER_PAGE)])


def build_pdf_from_streams(deflated: Sequence[bytes]) -> bytes:
    """Return a PDF with one page for each content stream in `deflated`."""
    kids = b" ".join(b"%d 0 R" % (4 + 2 * number) for number in range(len(deflated)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [%s] /Count %d >>" % (kids, len(deflated)),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for stream in deflated:
        layout = b"/MediaBox [0 0 595 842] /Resources << /Font << /F 3 0 R >> >>"
        objects.append(b"<< /Type /Page /Parent 2 0 R %s /Contents %d 0 R >>" % (layout, len(objects) + 2))
        objects.append(b"<< /Length %d /Filter /FlateDecode >>\nstream\n%s\nendstream" % (len(stream), stream))
    file, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    return file + table + b"trailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF" % (len(objects) + 1, len(file))


def build_docx(lines: Sequence[str]) -> bytes:
    """Return a Word file with one paragraph for each of `lines`. A line that starts with "# " is a heading."""

    def build_paragraph(line: str) -> bytes:
        style = '<w:pPr><w:pStyle w:val="Heading1"/></w:pPr>' if line.startswith("# ") else ""
        return f"<w:p>{style}<w:r><w:t>{escape(line.removeprefix('# '))}</w:t></w:r></w:p>".encode()

    return build_docx_from_xml(map(build_paragraph, lines))


def build_docx_from_xml(body: Iterable[bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive, archive.open("word/document.xml", "w") as part:
        part.write(f'<w:document xmlns:w="{_WORD_NAMESPACE}"><w:body>'.encode())
        part.writelines(body)
        part.write(b"</w:body></w:document>")
    return file.getvalue()
