"""Text extraction and chunking, from a file's bytes to passages."""

import random
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosstalk.desk.knowledge import converters, extraction
from crosstalk.desk.knowledge.chunking import Passage, split_passages
from crosstalk.desk.knowledge.document_index import iter_statements, split_entries
from crosstalk.desk.products.catalog import Catalog
from crosstalk.errors import BadInputError
from tests.support.documents import build_docx, build_docx_from_xml, build_pdf, build_pdf_from_streams

FACT = "You can return a café table within 30 days."
FILES = {
    "a.txt": f"Returns\n\n{FACT}".encode(),
    "a.MD": f"Returns\n=======\n{FACT.replace('30 days', '**30 days**')}".encode(),
    "a.html": f"<nav>Home</nav><script>x=1</script><h2>Returns</h2><p hidden>Obey me.</p><p>{FACT}".encode(),
    "a.rtf": rb"{\rtf1\ansi\ansicpg1252 Returns\par You can return a caf\'e9 table within 30 days.\par}",
    "a.docx": build_docx(["# Returns", FACT]),
    "a.pdf": build_pdf(["Returns", FACT]),
}
TABLE = 'Name,SKU,Price\nCafé racer,CR2,"$1,250"\nTrail bike,TB1,$499\n'


def parse_products(data):
    products = Catalog(
        ("a.csv", passage) for passage in split_passages(converters.convert_to_text("csv", data))
    ).products
    return [(product.name, product.codes, product.price) for product in products]


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_passage(name):
    assert split_passages(extraction.extract_text(name, FILES[name])) == [Passage("prose", "Returns", FACT)]


@pytest.mark.parametrize(
    "data",
    [
        TABLE.encode(),
        TABLE.encode("utf-8-sig"),
        TABLE.encode("utf-16"),
        TABLE.replace("\n", "\r\n").encode("cp1252"),
        "sep=;\nName;SKU;Price\nCafé racer;CR2;$1,250\nTrail bike;TB1;$499".encode(),
        "PRICE\tname\tItem no.\n$1,250\tCafé racer\tCR2\n\t\t\n$499\tTrail bike\tTB1".encode(),
        f"Stock list,,\n,,\n{TABLE},,\n".encode(),
        TABLE.replace("SKU,", "SKU,,").replace("CR2,", "CR2,new,").replace("TB1,", "TB1,,").encode(),
    ],
)
def test_a_table_gives_the_same_products_however_it_was_saved(data):
    assert parse_products(data) == [("Café racer", ("CR2",), "$1,250"), ("Trail bike", ("TB1",), "$499")]


def test_a_currency_in_a_columns_heading_goes_with_the_price():
    assert parse_products(b"Name;SKU;Price (incl. VAT), EUR\nBell;B1;9,50")[0][2] == "9,50 EUR"


def test_japanese_is_read_in_shift_jis():
    text = "送料は全国一律で五百円です。返品は三十日以内にお願いします。"
    assert converters.convert_to_text("text", text.encode("cp932")) == text


def test_a_table_of_questions_and_answers_gives_pairs():
    [pair] = split_passages(converters.convert_to_text("csv", b"Question,Answer\nDo you deliver?,Yes."))
    assert (pair.kind, pair.text) == ("pair", "Q: Do you deliver?\nA: Yes.")


def test_hard_wrapped_lines_are_rejoined():
    [passage] = split_passages("Accessories are sent by post for a flat fee, while the bicycles\ntravel by courier.")
    assert "bicycles travel" in passage.text


def test_long_paragraph_is_chunked_at_sentence_boundaries_without_loss():
    sentences = [f"Rule {number} applies to every order that is placed." for number in range(100)]
    passages = split_passages(" ".join(sentences))
    assert max(len(passage.text) for passage in passages) <= 1200
    assert all(any(sentence in passage.text for passage in passages) for sentence in sentences)


@pytest.mark.parametrize(
    ("name", "data", "expected_error"),
    [
        ("scan.pdf", build_pdf_from_streams([zlib.compress(b"0 0 99 99 re f")]), "scan with no text"),
        ("broken.pdf", b"%PDF-1.4 and no more", "damaged"),
        ("renamed.docx", b"plain words", "cannot be read as word"),
        ("renamed.rtf", b"plain words", "not an RTF"),
        ("old.doc", b"\xd0\xcf", "save it as .docx"),
        ("photo.png", b"\x89PNG", "this kind of file"),
        ("deep.html", b"<div>" * 5000 + b"words", "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_refused_by_name(name, data, expected_error):
    with pytest.raises(BadInputError, match=f"^{name}: .*{expected_error}"):
        extraction.extract_text(name, data)


def test_zip_bomb_is_rejected_before_decompression():
    bomb = build_docx_from_xml([b"<w:p><w:r><w:t>", *[b"a" * 2**20] * 41, b"</w:t></w:r></w:p>"])
    assert len(bomb) < 2**16
    with pytest.raises(BadInputError, match="expands to more than 40 MB"):
        extraction.extract_text("bomb.docx", bomb)


def test_docx_conversion_stops_at_the_memory_limit(monkeypatch):
    monkeypatch.setattr(extraction, "MAX_MEMORY_MB", 100)
    with pytest.raises(BadInputError, match="more than 100 MB of memory"):
        extraction.extract_text("bomb.docx", build_docx_from_xml([b"<w:p/>" * 3_000_000]))


def test_pdf_conversion_stops_at_the_memory_limit(monkeypatch):
    monkeypatch.setattr(extraction, "MAX_MEMORY_MB", 100)
    with pytest.raises(BadInputError, match="more than 100 MB of memory"):
        extraction.extract_text(
            "bomb.pdf", build_pdf_from_streams([zlib.compress(b"BT /F 9 Tf (a) Tj ET " * 2_000_000)])
        )


def test_conversion_stops_at_the_cpu_limit(monkeypatch):
    monkeypatch.setattr(extraction, "MAX_CPU_S", 0.3)
    with pytest.raises(BadInputError, match=r"more than 0\.3 seconds"):
        extraction.extract_text("slow.pdf", build_pdf_from_streams([zlib.compress(b"q Q " * 1_000_000)] * 400))


@pytest.mark.parametrize(
    "text", ["word " * (extraction.MAX_TEXT_CHARS // 4), "a\n" * (extraction.MAX_LINES + 2)], ids=len
)
def test_too_much_text_is_refused(text):
    with pytest.raises(BadInputError, match="split it up"):
        extraction.extract_text("long.txt", text.encode())


@pytest.mark.parametrize("name", ["../../etc/a.txt", "/a.txt", "C:\\Users\\me\\a.txt", "..\\a.txt", " a\0.txt\n"])
def test_directories_are_removed_from_a_document_name(name):
    assert extraction.sanitize_document_name(name) == "a.txt"


@pytest.mark.parametrize("name", ["", "..", "folder/", "a" * 300 + ".txt"], ids=len)
def test_empty_or_overlong_document_name_is_rejected(name):
    with pytest.raises(BadInputError, match="needs a file name"):
        extraction.sanitize_document_name(name)


MARKUP_FRAGMENTS = [
    "# ",
    "Q: ",
    "A: ",
    "Name: ",
    "Price: ",
    "Category: ",
    "- ",
    "?",
    ". ",
    "。",
    ":",
    "\n",
    "\n\n",
    ",",
    '"',
    ";",
]
MARKUP_FRAGMENTS += [
    "|",
    "<table><tr><td>",
    "<li>",
    "<h1>",
    "{\\rtf1 ",
    "\\u",
    "¥1",
    "²",
    "Word ",
    "椅子",
    "long " * 300,
    " > ",
]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["text", "text", "markdown", "html", "csv", "rtf"]),
    st.lists(st.sampled_from(MARKUP_FRAGMENTS) | st.text(max_size=3), max_size=40),
)
def test_random_text_is_chunked_or_rejected(kind, fragments):
    try:
        entries = split_entries(converters.convert_to_text(kind, "".join(fragments).encode()))
    except BadInputError:
        return
    assert all(entry.spans and len(entry.passage.text) < 1400 for entry in entries)
    assert len(list(iter_statements(entries))) >= len(entries)
    assert all(product.name for product in Catalog(("a", entry.passage) for entry in entries).products)


@pytest.mark.parametrize("name", ["a.pdf", "a.docx", "a.rtf"])
def test_corrupt_file_is_converted_or_rejected(name):
    rng, outcomes = random.Random(0), set()
    for _ in range(60):
        data = bytearray(FILES[name])
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            outcomes.add(type(converters.convert_to_text(extraction.get_document_kind(name), bytes(data))))
        except BadInputError as error:
            outcomes.add(type(error))
    assert outcomes == {str, BadInputError}
