"""The spoken form of values, in English and Japanese, and the pronunciation list. The sentences are model-written."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosstalk.text.spoken.options import SpeechOptions
from crosstalk.text.spoken.pronunciations import Pronunciation
from crosstalk.text.spoken.verbalizer import verbalize_text


def get_spoken_text(written, language="en", time_zone="UTC", currency="USD", entries=()):
    options = SpeechOptions.from_business(time_zone, currency, [Pronunciation(*entry) for entry in entries])
    return verbalize_text(written, language, options).text


ENGLISH_CASES = [
    ("3~5 days, 3-5 days, 3 – 5 days", "3 to 5 days, 3 to 5 days, 3 to 5 days"),
    ("500-1000 units in 2025-2027", "500 to 1000 units in 2025 to 2027"),
    ("~5 days, <5 kg, -5°C", "about 5 days, less than 5 kilograms, minus 5 degrees Celsius"),
    ("120*80 cm, 1kg", "120 by 80 centimeters, 1 kilogram"),
    ("120x80x75cm", "120 by 80 by 75 centimeters"),
    ("W120 x D80 cm", "120 wide by 80 centimeters deep"),
    ("2 x 500 ml or 2 x $50", "2 times 500 milliliters or 2 times 50 dollars"),
    ("2,5 kg, 1 1/2 in. thick, 25 m²", "2.5 kilograms, 1 and a half inches thick, 25 square meters"),
    ("$3.50, $1 or $0.99", "3 dollars and 50 cents, 1 dollar or 99 cents"),
    ("£1,299.00, ￥１２００, $0.125", "1,299 pounds, 1,200 yen, 0.125 dollars"),
    ("$2-3 million, $25-$500, 20-30 €", "2 to 3 million dollars, 25 dollars to 500 dollars, 20 to 30 euros"),
    ("1.299,50 €", "1,299 euros and 50 cents"),
    ("1 299,50 €", "1,299 euros and 50 cents"),
    ("1.299 € or 49,- €", "1,299 euros or 49 euros"),
    ("€1.150 or $1.150", "1,150 euros or 1.150 dollars"),
    ("180°C/350°F", "180 degrees Celsius or 350 degrees Fahrenheit"),
    ("1420 N. Main St., sizes S-XL", "1420 North Main Street, sizes S to X L"),
    ('A 3/4" pipe, 1/2 kg, $2 per ft', "A 3 quarter inch pipe, half a kilogram, 2 dollars per foot"),
    ("$50 - $10 = $40", "50 dollars minus 10 dollars equals 40 dollars"),
    ("Gate 12 - 15 minutes, 10 000 units, AUD$50", "Gate 12, 15 minutes, 10,000 units, 50 Australian dollars"),
    ("Your order 1042 costs", "Your order 1 0 4 2 costs"),
    ("1.799 €/l", "1.799 euros per liter"),
    ("CHF 1'299.50, $50 CAD, 99p", "1,299.50 Swiss francs, 50 Canadian dollars, 99 pence"),
    ("a $50 voucher, $9/month", "a 50 dollar voucher, 9 dollars per month"),
    ("Mon-Fri, 9am-5pm.", "Monday to Friday, 9 AM to 5 PM."),
    ("9:05-11:00, 09:00–17:30", "9 oh 5 to 11 o'clock, 9 AM to 5 30 PM"),
    ("2h 15m, 3d 4h, 5m 30s, 1hr 1min", "2 hours 15 minutes, 3 days 4 hours, 5 minutes 30 seconds, 1 hour 1 minute"),
    ("about 1h30, from 9h30", "about 1 hour 30 minutes, from 9 30"),
    ("The wait is 10-15m, ready in 20m", "The wait is 10 to 15 minutes, ready in 20 minutes"),
    ("It takes 2m of fabric and a 20m cable", "It takes 2 meters of fabric and a 20 meter cable"),
    ("Open 9h-18h, call back in 24h-48h", "Open 9 o'clock to 6 PM, call back in 24 hours to 48 hours"),
    ("2 ft 3 in, 6'x4', CN¥30", "2 feet 3 inches, 6 feet by 4 feet, 30 Chinese yuan"),
    ("12.-14. March", "the twelfth to the fourteenth of March"),
    ("on 14.03.2027 or 15/3", "on March fourteenth, twenty twenty-seven or March fifteenth"),
    ("Sat 10-2, closed Sun.", "Saturday 10 to 2, closed Sunday."),
    ("2027-01-14", "January fourteenth, twenty twenty-seven"),
    ("Jan. 14, 2027 or 3-5 March", "January fourteenth, twenty twenty-seven or the third to the fifth of March"),
    ("Dec 24 - Jan 2, due 3/14", "December twenty-fourth to January second, due March fourteenth"),
    ("sizes 8/10/12, 4.5/5, 24/7", "sizes 8, 10, 12, 4.5 out of 5, 24 7"),
    ("SF2101, 4172938", "S F 2 1 0 1, 4 1 7 2 9 3 8"),
    ("Order 1042 - 3 items", "Order 1 0 4 2, 3 items"),
    ("555-0100 ext. 204", "5 5 5, 0 1 0 0 extension 2 0 4"),
    ("+44 (0)20 7946 0958", "plus 4 4, 2 0, 7 9 4 6, 0 9 5 8"),
    ("help.desk@north-shop.co.uk.", "help dot desk at north dash shop dot co dot U K."),
    ("https://www.example.com/returns/", "W W W dot example dot com slash returns"),
]
JAPANESE_CASES = [
    ("品番SF21は¥1,200、3〜5日", "品番SFニーイチは1,200円、3日から5日"),
    ("月〜金の9:00〜18:30、土・日・祝", "月曜日から金曜日の9時から18時30分、土曜日、日曜日、祝日"),
    ("2027/3/14(日)か3/15（月）", "2027年3月14日、日曜日か3月15日、月曜日"),
    ("120×80cm、W120*D80", "120かける80センチメートル、幅120かける奥行き80"),
    ("1,000円〜、〜5kgは1/2です", "1,000円から、5キログラムまでは2分の1です"),
    ("9:30～12:30／14:00～18:00は2～8℃", "9時30分から12時30分、14時から18時は2から8度"),
    ("03-1234-5678", "ゼロサン、イチニーサンヨン、ゴーロクナナハチ"),
    ("丸の内1-9-1まで3-5営業日", "丸の内1の9の1まで3から5営業日"),
    ("1.299,50 €と12000円", "1,299.50ユーロと12000円"),
    ("info@example.com", "info、アットマーク、exampleドットcom"),
]


@pytest.mark.parametrize(("written", "expected"), ENGLISH_CASES)
def test_english_values_are_read_as_a_person_would(written, expected):
    assert get_spoken_text(written) == expected


@pytest.mark.parametrize(("written", "expected"), JAPANESE_CASES)
def test_japanese_values_are_read_as_a_person_would(written, expected):
    assert get_spoken_text(written, "ja") == expected


@pytest.mark.parametrize(
    "text",
    [
        "Today's ledger lists everything, including both orders. Nothing seems overdue",
        "order 120 chairs in 2027 for 12,500 people, or 15000 points",
        "3.14159, 5 in stock, 5G, COVID-19, a 3-seater, the 1st, the TOP 10",
        "Ask Jan about the Sun lounger. In March 20 were sold.",
        "4 1 5, 5 5 5",
        'He said "size 10", and we have 2 in.',
    ],
)
def test_plain_text_is_unchanged(text):
    assert get_spoken_text(text) == text


@pytest.mark.parametrize(
    ("time_zone", "written", "expected"),
    [
        ("America/New_York", "03/04/2027", "March fourth, twenty twenty-seven"),
        ("Europe/London", "03/04/2027", "the third of April, twenty twenty-seven"),
        ("Europe/London", "03/14/2027", "the fourteenth of March, twenty twenty-seven"),
        ("Europe/London", "03/04/27 to 03/14/27", "the fourth of March, twenty twenty-seven to the fourteenth"),
        ("UTC", "14/03/2027", "March fourteenth, twenty twenty-seven"),
        ("UTC", "03.04.2027", "April third, twenty twenty-seven"),
        ("UTC", "03/04/2027", "3, 4, twenty twenty-seven"),
        ("America/Toronto", "03/04/27", "3, 4, 27"),
        ("America/Toronto", "27/03/04", "27, 3, 4"),
        ("America/New_York", "02/30/2027", "2, 30, twenty twenty-seven"),
    ],
)
def test_date_order_follows_the_business_and_is_never_guessed(time_zone, written, expected):
    assert get_spoken_text(written, time_zone=time_zone).startswith(expected)


def test_price_notation_follows_the_business():
    assert get_spoken_text("€1.299 or 5 kr", time_zone="Europe/Copenhagen", currency="DKK") == (
        "1,299 euros or 5 Danish kroner"
    )


def test_other_language_gets_only_pronunciations():
    assert get_spoken_text("Ekorn: 3-5 €", "de", entries=[("ekorn", "Eh korn")]) == "Eh korn: 3-5 €"


@pytest.mark.parametrize(
    ("entries", "written", "expected"),
    [
        ([("Ekorn", "eh corn")], "EKORN's ekorn, not Ekorna", "eh corn's eh corn, not Ekorna"),
        ([("US", "U S")], "US stores tell us", "U S stores tell us"),
        ([("Oak", "x"), ("Oak Hill", "y"), ("y", "z")], "Oak Hill, Oak", "y, x"),
        ([("3M", "three em"), ("12", "dozen")], "3M: 12 at $12 or 12.50", "three em: dozen at 12 dollars or 12.50"),
        ([("Ekorn", "eh corn")], "help@ekorn.com", "help at eh corn dot com"),
        ([("a.*(", r"\1 {0} <break/> [[x]]")], "abc a.*( d", "abc 1 0 break/ x d"),
        ([("Ekorn", "any"), ("Ekorn", "english", "en"), ("Oak", "オーク", "ja")], "Ekorn Oak", "english Oak"),
    ],
)
def test_pronunciation_replaces_whole_words_literally(entries, written, expected):
    assert get_spoken_text(written, entries=entries) == expected


def test_japanese_pronunciation_needs_no_spaces():
    entries = [("東海林", "しょうじ"), ("EK", "イーケー"), ("ソファ", "ソファー")]
    assert (
        get_spoken_text("東海林様のＥＫとソファベッド", "ja", entries=entries) == "しょうじ様のイーケーとソファベッド"
    )


def test_spoken_indexes_map_to_written_ones_at_the_edges_of_a_value():
    spoken = verbalize_text("Pay $3.50, now", "en")
    word_ends = [word.end() for word in re.finditer(r"\S+", spoken.text)]
    assert [spoken.get_written_index(end) for end in word_ends] == [3, None, None, None, None, 10, 14]


TOKENS = [
    *"0123456789 $€¥.,:/-~x*#@%'\"()+時月日¼〜",
    "00",
    "2027",
    "12",
    "kg",
    "pm",
    "Mar",
    "Mon",
    "USD",
    "on ",
    ".com",
    "W",
]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(TOKENS), max_size=20).map("".join), st.sampled_from(["en", "ja"]))
def test_any_text_has_a_spoken_form_with_rising_indexes(written, language):
    spoken = verbalize_text(written, language)
    indexes = [index for index in map(spoken.get_written_index, range(len(spoken.text) + 1)) if index is not None]
    assert indexes == sorted(indexes)
    assert indexes[-1] == len(written)
