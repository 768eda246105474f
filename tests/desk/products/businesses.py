"""Model-written files of several businesses, and questions about them.

A question comes with a substring of the expected reply, or None if the tables do not answer it. A list of questions is
one conversation.
"""

import io
import zlib

import openpyxl

from tests.support.documents import build_docx_from_xml, build_pdf, build_pdf_from_streams


def build_xlsx(sheets, number_formats=None):
    """Return a workbook of `sheets`. `number_formats` maps a column letter to its format."""
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for column, number_format in (number_formats or {}).items():
            for cell in sheet[column]:
                cell.number_format = number_format
    workbook.save(file)
    return file.getvalue()


def build_positioned_pdf(pages, offsets):
    """Return a PDF whose cells are drawn one column after another, at the horizontal `offsets`."""

    def build_page(rows):
        operators = (
            b"BT /F 10 Tf %d %d Td <%s> Tj ET" % (offset, 800 - 14 * index, row[column].encode("cp1252").hex().encode())
            for column, offset in enumerate(offsets)
            for index, row in enumerate(rows)
            if column < len(row) and row[column]
        )
        return zlib.compress(b"\n".join(operators))

    return build_pdf_from_streams([build_page(rows) for rows in pages])


def build_docx_table(rows):
    def build_row(row):
        return "".join(f"<w:tc><w:p><w:r><w:t>{cell}</w:t></w:r></w:p></w:tc>" for cell in row)

    return build_docx_from_xml([f"<w:tbl>{''.join(f'<w:tr>{build_row(row)}</w:tr>' for row in rows)}</w:tbl>".encode()])


SHOPIFY_EXPORT = b"""\
Handle,Title,Body (HTML),Vendor,Type,Published,Option1 Name,Option1 Value,Option2 Name,Option2 Value,Variant SKU,\
Variant Inventory Tracker,Variant Inventory Qty,Variant Price,Variant Compare At Price,Image Src,Cost per item,Status
fjord,Fjord Sweater,<p>Knitted from <b>merino</b> wool.</p>,Sample Knits,Sweaters,TRUE,Size,S,Color,Navy,FJ-1,\
shopify,4,80.00,,,31.00,active
fjord,,,,,,,L,,Navy,FJ-2,shopify,0,90.00,,,33.00,
fjord,,,,,,,L,,Green,FJ-3,shopify,7,90.00,,,33.00,
fjord,,,,,,,,,,,,,,,https://example.com/2.jpg,,
moss,Moss Sweater,,Sample Knits,Sweaters,TRUE,Title,Default Title,,,MS-1,shopify,3,55.00,70.00,,20.00,active
peak,Peak Beanie,,Sample Knits,Hats,TRUE,Title,Default Title,,,PK-1,,0,18.00,,,5.00,active
drift,Drift Scarf,,Sample Knits,Scarves,TRUE,Title,Default Title,,,DR-1,shopify,9,12.00,,,4.00,draft
"""
WOOCOMMERCE_EXPORT = b"""\
ID,Type,SKU,Name,Published,Date sale price starts,Date sale price ends,In stock?,Stock,Sale price,Regular price,\
Categories,Parent,Attribute 1 name,Attribute 1 value(s)
1,variable,fern,Boston fern,1,,,1,,,,Plants > Indoor plants,,Pot,"Clay, Plastic"
2,variation,fern-c,Boston fern - Clay,1,,,1,5,,24,,fern,Pot,Clay
3,variation,fern-p,Boston fern - Plastic,1,,,0,0,,19,,id:1,Pot,Plastic
4,simple,can,Watering can,1,,,1,,9.5,13,Tools,,,
5,simple,trowel,Hand trowel,1,2020-01-01 0:00:00,2020-02-01 23:59:59,1,,5,8,Tools,,,
6,simple,hose,Garden hose,-1,,,1,,,30,Tools,,,
"""
VETERINARY_FEES = [
    ["Procedure", "Animal", "Fee", "Appointment length"],
    ["Vaccination", "Dog", "£48", "15 min"],
    ["Vaccination", "Cat", "£42", "15 min"],
    ["Microchipping", "Any", "£22", "10 min"],
    ["Dental cleaning", "Dog", "£210", "2 hours"],
    ["Nail clipping", "Any", "£12", "5 min"],
]

BUSINESSES = {
    "veterinary practice": (
        {
            "fees.docx": build_docx_table(VETERINARY_FEES),
            "surgeries.csv": b"Surgery,Where,Tel,Mon-Fri,Sat,Parking,Head vet\n"
            b"Eastfield,3 Mill Row,0113 496 0101,8am-6pm,9am-1pm,Yes,Dr A\n"
            b"Old Harbour,20 Quay Street,0113 496 0202,9am-7pm,Closed,No,Dr B\n",
        },
        [
            ("How much is microchipping?", "Microchipping costs £22."),
            ("what would it set me back to get my cat vaccinated", "Vaccination (Cat) costs £42."),
            ("How much are vaccinations?", "£48 for Dog and £42 for Cat"),
            ("how much is teeth cleaning", "£210"),
            ("price of nial cliping", "£12"),
            ("How long does microchipping take?", "10 min"),
            ("What's your most expensive procedure?", "Dental cleaning is the most expensive, at £210."),
            ("What's the number for the Eastfield surgery?", "The phone number for Eastfield is 0113 496 0101."),
            ("Whereabouts is old harbor?", "20 Quay Street"),
            ("When does Eastfield close on Wednesday?", "8am-6pm"),
            ("Is Old Harbour open on Saturdays?", "Old Harbour is closed on Sat."),
            ("Is there parking at Old Harbour?", "marked no for parking"),
            ("Who is the head vet at Eastfield?", "Dr A"),
            ("Which surgery is on Quay Street?", "Old Harbour"),
            ("My dog has been limping all week, poor thing. Anyway, how much is nail clipping?", "£12"),
            [("How much is a dog vaccination?", "£48"), ("And for a cat?", "£42"), ("How long does it take?", "15")],
            [("Saturday hours for Eastfield?", "9am-1pm"), ("What about Old Harbour?", "closed")],
            ("How much is a vaccination for a rabbit?", None),
            ("How much is ear cleaning?", None),
            ("What's the number for Westfield?", None),
            ("Is Eastfield open on Sunday?", None),
            ("What's the email for Eastfield?", None),
            ("Does microchipping hurt?", None),
        ],
    ),
    "knitwear shop": (
        {"products_export.csv": SHOPIFY_EXPORT},
        [
            ("How much is the small fjord sweater?", "The Fjord Sweater (S, Navy) costs $80."),
            ("Is the Fjord in stock in large navy?", "is out of stock"),
            ("Does the Fjord come in large?", "comes in S or L"),
            ("Does the fjord sweater come in green?", "navy or green"),
            ("How much is the moss?", "on sale at $55, down from $70"),
            ("How much for three Peak beanies?", "the total for 3 is $54."),
            ("What's your cheapest product?", "The Peak Beanie is the cheapest, at $18."),
            ("What's on sale?", "Moss Sweater"),
            ("Any sweaters under $60?", "We have the Moss Sweater at $55."),
            [("How much is the Fjord sweater?", "$90"), ("anything cheaper?", "We have the Moss Sweater at $55.")],
            [("How much is the Moss sweater?", "$55"), ("anything cheaper?", "The Moss Sweater is the cheapest")],
            ("How much is the Drift scarf?", None),
            ("Is the Peak beanie in stock?", None),
            ("Can I wash the Fjord sweater?", None),
            ("How much is the Moss beanie?", None),
        ],
    ),
    "garden shop": (
        {"wc-product-export.csv": WOOCOMMERCE_EXPORT},
        [
            ("How much is the watering can?", "on sale at $9.50, down from $13"),
            ("How much is a trowel?", "The Hand trowel costs $8."),
            ("How much is the Boston fern?", "$24 for Clay and $19 for Plastic. We are out of stock in Plastic."),
            ("How much are 2 trowels and a watering can?", "Together that is $25.50."),
            ("What tools do you sell?", "Watering can at $9.50 and the Hand trowel at $8"),
            ("How much is the garden hose?", None),
        ],
    ),
    "guest house": (
        {
            "rates.xlsx": build_xlsx(
                {
                    "Rooms": [
                        ["Tariff for this year"],
                        [],
                        ["Room", "Per night", "Sleeps", "Sea view"],
                        ["Attic single", 65, 1, False],
                        ["Garden double", 98.5, 2, False],
                        ["Family suite", 140, 4, True],
                        ["Boathouse", "#REF!", 6, True],
                        ["Total", 303.5],
                    ],
                    "Extras": [["Extra", "Charge"], ["Breakfast", 14], ["Airport transfer", 45]],
                },
                {"B": "#,##0.00\\ [$€-407]"},
            )
        },
        [
            ("How much is the garden double?", "€98.50"),
            ("How much is the family suite for three nights?", "the total for 3 is €420."),
            ("How many people can stay in the family suite?", "Family suite sleeps 4."),
            ("Which is your dearest room?", "Family suite is the most expensive"),
            ("What's the cheapest room?", "Attic single"),
            ("Which rooms have a sea view?", "Family suite at €140.00 and Boathouse"),
            ("what do you charge for brekfast", "€14.00"),
            ("How much is the boathouse?", None),
            ("How much is a twin room?", None),
        ],
    ),
    "restaurant": (
        {
            "lunch.pdf": build_pdf(
                [
                    "Soups",
                    "Leek and potato",
                    "Simmered slowly with cream and thyme, and served with",
                    "warm rye bread...........................£6.50",
                    "Smoked haddock chowder",
                    "With sweetcorn, bacon and plenty of fresh parsley....£8.25",
                    "Pies",
                    "Steak and ale",
                    "Braised overnight under a butter pastry lid.",
                    "£14.00",
                ]
            ),
            "drinks.md": "# Coffee\n\n- Espresso £2.40\n- Flat white - £3.30\n\n# Pizza\n\n"
            "| | Small | Large |\n|-|-|-|\n| Margherita | £8 | £11 |\n| Diavola | £9 | £13 |\n".encode(),
            "desserts.pdf": build_positioned_pdf(
                [[["Apple crumble", "£5.50", "Lemon tart", "£6.00"], ["Rice pudding", "£4.75", "Trifle", "£5.25"]]],
                [40, 200, 300, 460],
            ),
        },
        [
            ("How much is the chowder?", "The Smoked haddock chowder costs £8.25."),
            ("How much is the steak and ale pie?", "£14.00"),
            ("What's in the leek and potato soup?", "cream and thyme"),
            ("What soups do you have?", "the Leek and potato at £6.50 and the Smoked haddock chowder at £8.25"),
            ("how much is an expresso", "£2.40"),
            ("How much for two flat whites?", "£6.60"),
            ("How much is a large margherita?", "£11"),
            ("How much is the diavola pizza?", "£9 for small and £13 for large"),
            ("How much is the lemon tart?", "The Lemon tart costs £6.00."),
            ("How much is the tomato soup?", None),
            ("How much is a large espresso?", None),
            ("Is the chowder gluten free?", None),
        ],
    ),
    "gym": (
        {
            "timetable.pdf": build_positioned_pdf(
                [
                    [["Day", "Time", "Class", "Led by"], ["Monday", "18:00", "Yoga", "Coach A"]],
                    [["Tuesday", "07:00", "Spinning", "Coach B"], ["Thursday", "19:30", "Yoga", "Coach C"]],
                ],
                [40, 140, 240, 380],
            ),
            "plans.html": b"<h1>Membership</h1><table><tr><th><th>Basic<th>Premium<tr><td>Monthly fee<td>$29<td>$59"
            b"<tr><td>Guest passes<td>0<td>4<tr><td>Sauna<td>No<td>Yes</table>",
        },
        [
            ("What time is spinning?", "07:00"),
            ("Who teaches yoga on Thursday?", "Coach C"),
            ("What classes are there on Tuesday?", "Spinning"),
            ("How much is the premium membership?", "$59"),
            ("How many guest passes do I get with premium?", "are 4"),
            ("Does Basic include the sauna?", "marked no for sauna"),
            ("What time is yoga on Friday?", None),
            ("When is pilates?", None),
        ],
    ),
    "repair shop": (
        {
            "prices.md": b"|Model|Screen|Battery|\n|-|-|-|\n|Nova 12|$129|$59|\n|Nova 13|$159|n/a|\n\n"
            b"# Postage\n\n|Parcel|Price|\n|-|-|\n|Up to 1 kg|$4|\n|1-5 kg|$9|\n|Over 5 kg|$15|",
            "parts.csv": b"Name,Price,Shipping weight\nTravel charger,$20,90 g\nCharger cable,$6,30 g",
        },
        [
            ("How much to replace the battery in my Nova 12?", "For the Nova 12, the battery price is $59."),
            ("I cracked the screen on my Nova 13, how much is that?", "$159"),
            [("How much is a Nova 12 screen?", "$129"), ("what about the 13?", "$159")],
            ("How much is postage for a 3 kg parcel?", "1-5 kg costs $9."),
            ("What's your cheapest charger?", "Travel charger"),
            ("How much is a Nova 13 battery?", None),
            ("How much is a screen for the Nova 14?", None),
            ("How much is shipping for the travel charger?", None),
        ],
    ),
    "ferry": (
        {
            "sailings.csv": b"Departs,From,To\n4:45 pm,Oban,Mull\n9:15 am,Oban,Mull\n"
            b"6:10 pm,Mull,Oban\n10 am,Mull,Oban",
            "freight.csv": "Region,Price\nNorthern Ireland,£30\nScotland,£12\nOld Harbour,£4".encode(),
        },
        [
            ("When is the last ferry to Mull?", "The last is at 4:45 pm (from Oban, to Mull)."),
            ("What time is the first ferry from Mull?", "10 am"),
            ("How much is freight to Northern Ireland?", "£30"),
            ("How much is freight to Ireland?", None),
            ("how much is freight to ireland", None),
            ("How much is it if I am old?", None),
        ],
    ),
    "Japanese salon": (
        {
            "menu.csv": "メニュー,料金,所要時間\nカット,4400,60分\n"
            "パーマ,8800,120分\n縮毛矯正,13200,180分\n合計,26400,\n".encode("cp932")
        },
        [
            ("カットはいくらですか？", "カットは4,400円です。"),
            ("パーマは何分かかりますか？", "120分"),
            ("一番高いメニューは何ですか？", "縮毛矯正"),
            [("縮毛矯正の料金を教えてください", "13,200円"), ("パーマは？", "8,800円")],
            ("ネイルはいくらですか？", None),
        ],
    ),
}
