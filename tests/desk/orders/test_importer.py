"""Import and export of order files, and the parsers for their values."""

import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import get_args
from zoneinfo import ZoneInfo

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crosstalk.desk.orders import cells, table_reader
from crosstalk.desk.orders.exporter import export_csv
from crosstalk.desk.orders.import_options import ImportOptions
from crosstalk.desk.orders.importer import import_orders, preview_import
from crosstalk.desk.orders.statuses import StatusReader
from crosstalk.errors import BadInputError
from crosstalk.store.desk_models import OrderItem, OrderStatus, normalize_order_number
from crosstalk.store.pagination import iterate_orders
from crosstalk.text import money
from tests.support.records import build_order

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))

HEADER = "id,name,address,status,delivery_date,product_code,product,quantity,price"
CANONICAL_CSV = f"""{HEADER}
A-1,Zoë Müller,"1 Sample Road, Exampleton",Processing,2027-01-25,T1,Oak table,1,1299.50
A-1,Zoë Müller,"1 Sample Road, Exampleton",Processing,2027-01-25,C1,Café chair,3,0.10
0042,José García,2 Sample Road,For-Delivery,2027-02-03,L1,Lamp,2,20.00
"""
EUROPEAN_CSV = """sep=;
Orders for January

Order Number;Customer;Address;STATUS;Delivery date;SKU;Product;Qty;Unit price;
A-1;Zoë Müller;1 Sample Road, Exampleton;processing;25.01.2027;T1;Oak table;1;1.299,50;
;;;;;C1;Café chair;3;0,10;
;;;;;;;;;
0042 ;José García;2 Sample Road;shipped;03.02.2027;L1;Lamp;2;$20;
Total;;;;;;;6;1.339,80;
"""
NESTED_ORDERS = [
    {
        "id": "A-1", "name": "Zoë Müller", "address": "1 Sample Road, Exampleton", "delivery_date": "Jan 25, 2027",
        "items": [
            {"product_code": "T1", "product": "Oak table", "quantity": 1, "price": 1299.5},
            {"product_code": "C1", "product": "Café chair", "quantity": 3, "price": 0.1},
        ],
    },
    {
        "id": "0042", "name": "José García", "address": "2 Sample Road", "status": "For-Delivery",
        "delivery_date": "2027-02-03T09:00:00Z",
        "items": [{"product_code": "L1", "product": "Lamp", "quantity": "2", "price": "20"}],
    },
]  # fmt: skip


def build_workbook():
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    first = ["A-1", "Zoë Müller", "1 Sample Road, Exampleton", "Processing", datetime(2027, 1, 25)]
    sheet.append(HEADER.split(","))
    sheet.append([*first, "T1", "Oak table", 1, 1299.5])
    sheet.append([*first, "C1", "Café chair", 3.0, 0.3 - 0.2])
    sheet.append(["0042", "José García", "2 Sample Road", "For-Delivery", date(2027, 2, 3), "L1", "Lamp", 2, 20])
    book.save(buffer)
    return buffer.getvalue()


async def import_content(store, content, **options):
    data = content.encode() if isinstance(content, str) else content
    return await import_orders(store, "orders.csv", data, ImportOptions(**options))


async def dump_orders(store):
    return [stored_order.model_dump(exclude={"created"}) async for stored_order in iterate_orders(store)]


async def test_rows_are_grouped_into_orders_with_exact_totals(store):
    assert (await import_content(store, CANONICAL_CSV)).model_dump() == {"added": 2, "updated": 0}
    first = await store.get_order("a1")
    assert (first.total, first.currency, first.delivery_date) == (Decimal("1299.80"), "USD", date(2027, 1, 25))


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CANONICAL_CSV.replace("\n", "\r\n").encode("utf-8-sig"), id="Excel's UTF-8"),
        pytest.param(CANONICAL_CSV.encode("utf-16"), id="UTF-16"),
        pytest.param(
            CANONICAL_CSV.replace("2027-01-25", "1/25/27").replace("2027-02-03", "2/3/27"), id="American dates"
        ),
        pytest.param(CANONICAL_CSV.encode("cp1252"), id="Windows"),
        pytest.param(CANONICAL_CSV.replace("1299.50", "1.2995E+03"), id="exponent"),
        pytest.param(EUROPEAN_CSV, id="European"),
        pytest.param(f"# Orders\n// January\n{CANONICAL_CSV}", id="titles like comments"),
        pytest.param(json.dumps({"orders": NESTED_ORDERS}), id="JSON"),
        pytest.param("\n".join(map(json.dumps, NESTED_ORDERS)), id="JSON lines"),
        pytest.param(build_workbook(), id="workbook"),
    ],
)
async def test_format_variants_import_identical_orders(store, content):
    await import_content(store, content)
    imported = await dump_orders(store)
    await import_content(store, CANONICAL_CSV)
    assert imported == await dump_orders(store)


@pytest.mark.parametrize(
    ("name", "encoding"), [("滴狄弘钵 García", "utf-8"), ("見本 花子", "cp932"), ("Íñigo Muñoz", "cp1252")]
)
async def test_short_file_is_decoded_in_its_encoding(store, name, encoding):
    await import_content(store, f"{HEADER}\n7,{name},Road,,,L1,Lamp,1,5".encode(encoding))
    assert (await store.get_order("7")).name == name


async def test_shopify_export_imports_without_mapping(store):
    await import_content(
        store,
        "Name,Financial Status,Fulfillment Status,Currency,Created at,Lineitem quantity,Lineitem name,Lineitem price,"
        "Lineitem sku,Shipping Name,Shipping Address1,Shipping City,Shipping Zip,Id\n"
        "#1001,paid,fulfilled,EUR,2027-01-02 10:00:00 -0500,1,Lamp,20.00,L1,Ann Lee,1 Sample Road,Town,'01234,55\n"
        "#1001,,,,2027-01-02 10:00:00 -0500,2,Bulb,1.50,B1,,,,,\n",
    )
    found = await store.get_order("1001")
    assert (found.name, found.status, found.total, found.currency) == ("Ann Lee", "For-Delivery", 23, "EUR")
    assert found.address == "1 Sample Road, Town, 01234"


async def test_preview_reports_missing_columns_and_mapping_resolves_them(store):
    data = CANONICAL_CSV.replace("id,name", "Beleg,Kunde").encode()
    assert "no column was found for id, name" in (await preview_import(store, "f", data)).fault
    result = await preview_import(store, "f", data, ImportOptions(columns={"id": ["beleg"], "name": ["Kunde"]}))
    assert (result.fault, result.added, result.orders[0].name) == (None, 2, "Zoë Müller")
    assert await dump_orders(store) == []


async def test_reimport_updates_order_and_preserves_omitted_fields(store):
    await import_content(store, CANONICAL_CSV)
    counts = await import_content(store, "id,name,address,product,quantity,price\n0042,José García,Elsewhere,Lamp,5,20")
    found = await store.get_order("0042")
    assert counts.model_dump() == {"added": 0, "updated": 1}
    assert (found.total, found.status, found.delivery_date) == (100, "For-Delivery", date(2027, 2, 3))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("7,Ann,Road,Lost,,L1,Lamp,1,5", "the status 'Lost'"),
        ("7,Ann,Road,,soon,L1,Lamp,1,5", "'soon' is not a date"),
        ("7,Ann,Road,,2027-02-30,L1,Lamp,1,5", "not a date"),
        ("7,Ann,Road,,03/04/2027,L1,Lamp,1,5", "ambiguous"),
        ("7,Ann,Road,,,L1,Lamp,0,5", "the quantity '0'"),
        ("7,Ann,Road,,,L1,Lamp,1,-5", "the price '-5'"),
        ("7,Ann,Road,,,L1,Lamp,1,5.1234", "more decimal places"),
        ("7,,Road,,,L1,Lamp,1,5", "the name is missing"),
        ("7,Ann,Road,,,,,1,5", "the product is missing"),
        ("4.8E+09,Ann,Road,,,L1,Lamp,1,5", "a spreadsheet has rounded"),
        ("7,Ann,1 Road, Town,,,L1,Lamp,1,5", "more cells than the header"),
        ("a1,Ann,,,,L1,Lamp,1,5", "its name differs"),
        ("a1,,,,,L1,Lamp,1,€5", "its currency differs"),
    ],
)
async def test_invalid_row_is_reported_and_nothing_is_imported(store, row, cause):
    with pytest.raises(BadInputError, match=f"^orders.csv: row 5: .*{cause}"):
        await import_content(store, CANONICAL_CSV + row)
    assert await dump_orders(store) == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no orders"),
        (HEADER, "no orders"),
        (b"PK\x03\x04 broken", "not a readable Excel"),
        (b"\xd0\xcf\x11\xe0", "save it as .xlsx"),
        ('[{"id": 1,]', "line 1: not valid JSON"),
        (f"```json\n{json.dumps(NESTED_ORDERS)}\n```", "no orders|no column was found"),
        (f"// January\n{json.dumps(NESTED_ORDERS, indent=2)}", "no column was found"),
        ('[\n{"id": 1, // the first\n"name": "A"}]', "line 2: not valid JSON"),
        ('{"id": 1}\n{"id": 2}\n# the last\n{"id": 3}', "line 3: not valid JSON"),
        (bytes(range(256)), "not a CSV|no column was found"),
        ("[" * 100_000, "nested too deeply"),
        ("[1]", "entry 1"),
        ("x," * 600, "more than 500 columns"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_file_without_order_table_is_rejected(store, content, cause):
    with pytest.raises(BadInputError, match=cause):
        await import_content(store, content)


async def test_file_over_size_limits_is_rejected(store, monkeypatch):
    monkeypatch.setattr(table_reader, "MAX_ROWS", 2)
    with pytest.raises(BadInputError, match="more than 2 rows"):
        await import_content(store, CANONICAL_CSV)
    with pytest.raises(BadInputError, match="larger than 50 MB"):
        await import_content(store, bytes(table_reader.MAX_FILE_BYTES + 1))


async def test_export_escapes_formulas_and_round_trips(store):
    item = OrderItem(product_code="007", product='@SUM(1) "x"', quantity=1, price=Decimal("1.250"))
    await store.save_orders(
        [build_order("0123456789012", name="=1+1", address="-2, 東京", currency="KWD", items=[item])]
    )
    before, exported = await dump_orders(store), "".join([chunk async for chunk in export_csv(store)])
    assert "'0123456789012,'=1+1,\"'-2" in exported
    await import_content(store, exported)
    assert await dump_orders(store) == before


@settings(seeded, max_examples=200)
@given(st.integers(0, 10**11), st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")]))
def test_price_is_parsed_exactly_with_any_separators(cents, separators):
    numeral = f"{cents // 100:,}".replace(",", separators[0]) + f"{separators[1]}{cents % 100:02}"
    assert money.parse_amount(money.split_price(f"{numeral} €")[0], "EUR") == Decimal(cents) / 100


def test_ambiguous_price_is_rejected():
    with pytest.raises(BadInputError, match="ambiguous"):
        money.parse_amount("1.299", "EUR")
    assert money.parse_amount("1.299", "EUR", decimal_separator=",") == money.parse_amount("1,299", "JPY") == 1299


def test_amount_is_formatted_for_display_and_tts():
    assert money.format_money(Decimal("1139.5"), "USD") == "$1,139.50"
    assert money.format_money(Decimal("1139.5"), "GBP", spoken=True) == "1,139 pounds and 50 pence"
    assert money.format_money(Decimal(5000), "JPY", "ja") == "5,000円"
    assert money.format_money(Decimal("1.25"), "KWD") == "1.250 KWD"


@settings(seeded, max_examples=200)
@given(
    st.dates(date(2000, 1, 1), date(2060, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d 10:30", "%Y%m%d", "%d/%m/%Y", "%d.%m.%y", "%d %B %Y", "%a, %b %d, %Y"]),
)
def test_date_is_parsed_in_common_formats(day, date_format):
    assert cells.parse_date(day.strftime(date_format), "day-first") == day


def parse_price(text):
    return money.parse_amount(money.split_price(text)[0], "USD")


def parse_status(text):
    return StatusReader(["status"], {}, {}).read_status((text,))


def parse_timestamp(text):
    return cells.parse_timestamp(text, None, ZoneInfo("Asia/Tokyo"))


def parse_date(text):
    return cells.parse_date(text, None)


@pytest.mark.parametrize(
    ("parse", "cell", "expected"),
    [
        (cells.parse_order_number, "１００１", "1001"),
        (cells.parse_order_number, "1001.0", "1001"),
        (cells.parse_order_number, "5\u00a0101", "5101"),
        (cells.parse_order_number, "5,101.00", "5101"),
        (cells.parse_order_number, "4827 1593", "4827 1593"),
        (cells.parse_order_number, '="0042"', "0042"),
        (cells.parse_quantity, "1,200", 1200),
        (cells.parse_quantity, "3.00", 3),
        (parse_status, "wc-on-hold", "Pending"),
        (parse_status, "発送済み", "For-Delivery"),
        (parse_timestamp, "2027-01-02 10:00:00 -0500", datetime(2027, 1, 2, 15, tzinfo=UTC)),
        (parse_timestamp, "1/25/2027, 1:58 PM", datetime(2027, 1, 25, 4, 58, tzinfo=UTC)),
        (parse_timestamp, "25 Jan 2027", datetime(2027, 1, 24, 15, tzinfo=UTC)),
        (parse_timestamp, "46412.5", datetime(2027, 1, 25, 3, tzinfo=UTC)),
        (parse_date, "2027年1月25日", date(2027, 1, 25)),
        (parse_date, "46412", date(2027, 1, 25)),
        (parse_date, "n/a", None),
        (parse_price, "$1,299", Decimal(1299)),
        (parse_price, ".5", Decimal("0.50")),
    ],
)
def test_cell_is_parsed_to_its_value(parse, cell, expected):
    assert parse(cell) == expected


@settings(seeded, max_examples=400)
@given(st.text("0123456789.,-/:+ '$€eEJanTZ٣²\0") | st.text(max_size=12))
def test_arbitrary_cell_yields_valid_value_or_one_line_error(cell):
    for parse, is_valid in [
        (
            cells.parse_order_number,
            lambda number: number.isprintable() and 1 <= len(normalize_order_number(number)) <= 40,
        ),
        (cells.parse_quantity, lambda quantity: 0 <= quantity <= 1_000_000),
        (parse_status, lambda status: status in (None, *get_args(OrderStatus))),
        (parse_timestamp, lambda timestamp: timestamp is None or timestamp.tzinfo is UTC),
        (parse_date, lambda day: day is None or parse_date(day.isoformat()) == day),
        (parse_price, lambda price: price >= 0 and price.as_tuple().exponent == -2),
    ]:
        try:
            value = parse(cell)
        except BadInputError as error:
            assert len(str(error).splitlines()) == 1
        else:
            assert is_valid(value)


@settings(seeded, max_examples=300)
@given(
    st.sampled_from(
        [CANONICAL_CSV.encode(), EUROPEAN_CSV.encode(), json.dumps(NESTED_ORDERS).encode(), build_workbook()]
    ),
    st.lists(
        st.tuples(
            st.floats(0, 1),
            st.integers(0, 12),
            st.sampled_from([b'"', b",", b"\n", b"null", b"NaN", b"1e999999", b"[]", b"{}", b"\\ud800"])
            | st.binary(max_size=3),
        ),
        max_size=3,
    ),
)
async def test_corrupt_file_imports_atomically_or_raises_one_line_error(store, data, edits):
    for position, length, replacement in edits:
        offset = int(position * len(data))
        data = data[:offset] + replacement + data[offset + length :]
    before = await dump_orders(store)
    try:
        await import_content(store, data)
    except BadInputError as error:
        assert "\n" not in str(error)
        assert await dump_orders(store) == before
