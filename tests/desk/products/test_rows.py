"""The records that tables, menus and shop exports yield, which are also what a hosted LLM receives."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosstalk.desk.knowledge.chunking import Passage, split_passages
from crosstalk.desk.knowledge.converters import convert_to_text
from crosstalk.desk.knowledge.extraction import extract_text
from crosstalk.desk.products.catalog import Catalog
from crosstalk.desk.products.fields import parse_number
from tests.desk.products.businesses import (
    SHOPIFY_EXPORT,
    VETERINARY_FEES,
    build_docx_table,
    build_positioned_pdf,
    build_xlsx,
)

FEE_FILES = {
    "a.csv": "\n".join(map(",".join, VETERINARY_FEES)).encode(),
    "a.xlsx": build_xlsx({"Sheet1": VETERINARY_FEES}),
    "a.docx": build_docx_table(VETERINARY_FEES),
    "a.md": "\n".join(f"|{'|'.join(row)}|" for row in [VETERINARY_FEES[0], "----", *VETERINARY_FEES[1:]]).encode(),
    "a.html": f"<table>{''.join('<tr><td>' + '<td>'.join(row) for row in VETERINARY_FEES)}</table>".encode(),
    "a.pdf": build_positioned_pdf(
        [VETERINARY_FEES[:3], VETERINARY_FEES[:1] + VETERINARY_FEES[3:]], [40, 170, 260, 340]
    ),
}


def list_prices(kind, text):
    passages = split_passages(convert_to_text(kind, text.encode()))
    return [(row.name, *row.qualifiers, row.price) for row in Catalog(("a", passage) for passage in passages).products]


@pytest.mark.parametrize("name", FEE_FILES)
def test_every_format_gives_the_same_records(name):
    header, *rows = VETERINARY_FEES
    assert [passage.text for passage in split_passages(extract_text(name, FEE_FILES[name]))] == [
        "\n".join(map(": ".join, zip(header, row, strict=True))) for row in rows
    ]


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("csv", "Job,Price\nHem,$5\nZip,$9\nTotal,$14"),
        ("csv", "Job,Price\nHem,$5\nZip,$9\nTotal of all jobs,$14"),
        ("csv", "Job,Price\nHem,$5\nZip,$9\n,$14"),
        ("csv", "Job,Price\nHem,$5\nPatch,#VALUE!\nZip,$9\nLining,"),
        ("csv", "Job,Price,Sale price,Cost price\nHem,$7,$5,$1\nZip,$9,,$2"),
        ("csv", "Job,Price 2027\nHem,$5\nZip,$9"),
        ("csv", "Hem,Any trousers,$5\nZip,Any jacket,$9"),
        ("csv", "Job,Price\nTROUSERS,\nHem,$5\nJACKETS,\nZip,$9"),
        ("csv", "Job,Price\nHem,$5\n,\nRepair,Charge\nZip,$9\nLining,POA"),
        ("text", "Hem $5\nZip $9"),
        ("text", "Hem ........ $5\nwhile you wait\nZip ........ $9\nin any colour"),
        ("text", "Hem\nShortened and pressed while you wait $5\nZip\nReplaced in any colour that we stock $9"),
        ("markdown", "### Hem\nShortened and pressed.\n\n$5\n\n### Zip\nIn any colour.\n\n**$9**"),
        ("html", "<dl><dt>Hem<dd>$5<dt>Zip<dd>$9</dl>"),
    ],
)
def test_price_list_gives_only_its_items(kind, text):
    assert [item for item in list_prices(kind, text) if item[1] != "POA"] == [("Hem", "$5"), ("Zip", "$9")]


@pytest.mark.parametrize("price", ["15.5", "1.55E+01", "\uff11\uff15\uff0e\uff15"])
def test_spelling_of_a_name_or_a_number_does_not_change_the_rows(price):
    text = f"Job,Cloth,Price\nHem,Wool,{price}\nHEM.,Silk,9"
    assert list_prices("csv", text) == [("Hem", "Wool", "15.5"), ("Hem", "Silk", "9")]


def test_row_of_units_belongs_to_the_header():
    text = convert_to_text("csv", "Item,Price,Weight kg,Stock\n,€,kg,-\nRug,310,8,2\nLamp,45,1,17".encode())
    rows = Catalog(("a.csv", passage) for passage in split_passages(text)).rows
    assert [(row.name, row.price, row.cells["Weight kg"]) for row in rows] == [
        ("Rug", "€310", "8"),
        ("Lamp", "€45", "1"),
    ]


def test_markdown_drops_null_characters():
    assert convert_to_text("markdown", b"# Returns\0\n\nFree.") == "# Returns\n\nFree."


def test_item_whose_name_starts_with_total_is_kept():
    assert list_prices("csv", "Class,Price\nYoga,$8\nSpin,$9\nTotal body,$10")[-1] == ("Total body", "$10")


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("html", "<table><tr><th>Job<th>Cloth<th>Price<tr><td rowspan=2>Hem<td>Wool<td>$5<tr><td>Silk<td>$9</table>"),
        ("csv", "Job,Cloth,Price\nHem,Wool,$5\n,Silk,$9"),
    ],
)
def test_merged_cell_applies_to_each_of_its_rows(kind, text):
    assert list_prices(kind, text) == [("Hem", "Wool", "$5"), ("Hem", "Silk", "$9")]


@pytest.mark.parametrize(
    "text",
    [
        "Standard delivery costs $39\nOrders are free over $500",
        "A hem is $5.\nA zip is $9.",
        "Monday 9.00 - 17.30\nTuesday 9.00 - 12.00",
    ],
)
def test_sentences_and_opening_hours_are_no_menu(text):
    assert list_prices("text", text) == []


def test_row_of_a_topic_and_sentences_is_prose():
    text = convert_to_text("csv", b"Topic,Policy\nRefunds,We refund any alteration that does not fit you.")
    assert split_passages(text) == [Passage("prose", "Refunds", "We refund any alteration that does not fit you.")]


def test_shop_export_loses_drafts_costs_and_markup():
    text = "\n".join(passage.text for passage in split_passages(convert_to_text("csv", SHOPIFY_EXPORT)))
    assert text.count("Name: Fjord Sweater") == text.count("Description: Knitted from merino wool.") == 3
    assert not any(private in text for private in ("Drift", "31.00", "https", "Option1"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [("1.299,00 €", 1299), ("$1,250", 1250), ("from £9.50", 9.5), ("2 for $5", 5), ("Free", 0), ("on request", None)],
)
def test_price_is_parsed_in_any_notation(text, expected):
    assert parse_number(text) == expected


CELLS = ["Name", "Price", "Sale price", "Total", "Handle", "Title", "Category", "$5", "1,5", "#N/A", "", "Hem", "Mon"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=6), st.sampled_from(["csv", "text"]))
def test_any_grid_gives_named_rows(rows, kind):
    text = "\n".join(map((";" if kind == "csv" else " ").join, rows))
    assert all(name and price for name, *_, price in list_prices(kind, text))
