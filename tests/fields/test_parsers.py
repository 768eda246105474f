"""Each field type, from a user's messages to its value. The sentences are model-written."""

import enum
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic
import pytest

from crosstalk import Email, PersonName, PhoneNumber, PostalAddress
from crosstalk.fields import Field, ParseContext, build_field
from crosstalk.text.scripts import detect_script_language

NOW = datetime(2027, 1, 6, 15, tzinfo=UTC)  # a Wednesday


class Size(enum.IntEnum):
    SMALL = 1
    EXTRA_LARGE = 2


def run_dialog(field: Field, messages: str, time_zone: str = "UTC") -> Any:
    """Return the value after `messages`, which " | " separates, or else the last status in angle brackets.

    As in a form, the field is expected until it has a value.
    """
    context = ParseContext(detect_script_language(messages), time_zone, now=NOW)
    result = draft = current = None
    for text in messages.split(" | "):
        is_expected = current is None or draft is not None
        if result := field.parse(text, context, is_expected=is_expected, draft=draft, current=current):
            draft, current = result.draft, result.value if result.status == "valid" else current
            assert (result.status == "valid") != bool(result.prompt)
    return result and (result.value if result.status == "valid" else f"<{result.status}>")


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("ann lee", "Ann Lee"),
        ("im alex sample", "Alex Sample"),
        ("hi elizabeth my name is um david jones and i need a checkbook", "David Jones"),
        ("my name is john smith calling about a bill", "John Smith"),
        ("my name is john smith wishing to pay", "John Smith"),
        ("Sure, it's Dr. Ann van der Berg.", "Ann van der Berg"),
        ("Good morning, this is Mary-Jane O'Brien speaking", "Mary-Jane O'Brien"),
        ("ronald mcdonald please", "Ronald McDonald"),
        ("Max Will", "Max Will"),
        ("Max Thanks", "Max"),
        ("ann lee | no, a n n e l e i g h", "Anne Leigh"),
        ("my name is ann lay ann lee i i i need help", "Ann Lee"),
        ("hi linda this is mary jones how are you", "Mary Jones"),
        ("José García", "José García"),
        ("DeShawn J. Long", "DeShawn J. Long"),
        ("will sample", "Will Sample"),
        ("ann may", "Ann May"),
        ("last name smith, first name john", "John Smith"),
        ("john smith, that's s m y t h", "John Smyth"),
        ("j o h n, s m i t h", "John Smith"),
        ("John Smith, sorry, Smithson", "John Smithson"),
        ("Cathy Lee, Cathy with a K", "Kathy Lee"),
        ("John Smith | no, it's Smyth", "John Smyth"),
        ("John Smith | no, S-M-Y-T-H-E", "John Smythe"),
        ("John Smith | my last name is Jones", "John Jones"),
        ("John Smith | no that's wrong", None),
        ("hang on a second", None),
        ("why do you need that", None),
        ("parking is free, right?", None),
        ("I'm not sure", None),
        ("山田太郎です", "山田太郎"),
        ("はい、名前は佐藤 花子と申します", "佐藤 花子"),
        ("やまだはなこです", "やまだはなこ"),
        ("ちょっと待ってください", None),
    ],
)
def test_name(messages, expected):
    assert run_dialog(build_field("name", PersonName), messages) == expected


def test_full_name_is_continued_after_a_first_name():
    assert run_dialog(build_field("full_name", PersonName), "it's ann | lee") == "Ann Lee"


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("(415) 555-0143", "415-555-0143"),
        ("it's four one five, triple five, oh one four three thanks", "415-555-0143"),
        ("four one five five five five o one forty three", "415-555-0143"),
        ("for one five. Five five five? Zero one four three.", "415-555-0143"),
        ("eight hundred five five five zero one hundred", "800-555-0100"),
        ("area code 415 and the number is 555 0143", "415-555-0143"),
        ("four one five | five five five | zero one four three", "415-555-0143"),
        ("415 555 | 555 0143", "415-555-0143"),
        ("415 | 555 0143", "415-555-0143"),
        ("415 | hang on | 415 555 0143", "415-555-0143"),
        ("four one five uh four one five five five five zero one four three", "415-555-0143"),
        ("415 555 0134, no sorry, 0143", "415-555-0143"),
        ("four one five five six sorry five five zero one four three", "415-555-0143"),
        ("415 555 0134 | no, it ends in 0143", "415-555-0143"),
        ("415 555 0134 | the last four digits are zero one four three", "415-555-0143"),
        ("415 555 0134 | no, 43 not 34", "415-555-0143"),
        ("415 555 0143 | the area code is 510", "510-555-0143"),
        ("415 555 0143 | Sorry, wrong number, it's 555-0199", "555-0199"),
        ("415 555 0143 | no, make it 3 pm", None),
        ("415 555 0143 | no, the 14th of May", None),
        ("415 555 0143 | First, please cancel ticket 7", None),
        ("415-555-0143 ext 12", "415-555-0143 ext. 12"),
        ("1 415 555 0143", "1-415-555-0143"),
        ("plus four four two zero seven nine four six zero nine five eight", "+44 20 7946 0958"),
        ("five five five oh one four four | 617", "617-555-0144"),
        ("four one five five five five oh | two one two", "415-555-0212"),
        ("+33 0 6 12 34 56 7", "<partial>"),
        ("oh seven seven double oh nine double oh one two three", "07700-900123"),
        ("order 4827-1593-60, and my phone is 415 555 0143", "415-555-0143"),
        ("it's about order 4827-1593-60", None),
        ("I ordered 2 lamps on the 5th", None),
        ("one moment", None),
        ("oh four one five five five five oh one four three", "415-555-0143"),
        ("12345", "<partial>"),
        ("415 555 0143 99", "<invalid>"),
        ("０９０－１２３４－５６７８です", "090-1234-5678"),
        ("ゼロキュウゼロの | 1234の5678です", "090-1234-5678"),
        ("03-1234-5678です | いえ、末尾は5679です", "03-1234-5679"),
        ("090-1234-567です", "<partial>"),
    ],
)
def test_phone_number(messages, expected):
    assert run_dialog(build_field("phone", PhoneNumber), messages) == expected


def test_and_is_read_as_one_only_if_that_completes_a_spoken_number():
    field, context = build_field("phone", PhoneNumber), ParseContext(spoken=True)
    assert field.parse("four and five five five five zero and four two", context).value == "415-555-0142"
    assert field.parse("four one five and five five five", context).draft == "415555"


def test_phone_number_length_follows_the_region_of_the_time_zone():
    field = build_field("phone", PhoneNumber)
    assert run_dialog(field, "07700 90012", "Europe/London") == "<partial>"
    assert run_dialog(field, "8123 4567", "Asia/Singapore") == "8123-4567"


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("It's Robin@Example.com.", "robin@example.com"),
        ("r o b i n at g mail dot com", "robin@gmail.com"),
        ("It's robin at example.com", "robin@example.com"),
        ("R-O-B-I-N at gmail.com.", "robin@gmail.com"),
        ("you can reach me at ann dot lee eighty five at example dot co dot uk thanks", "ann.lee85@example.co.uk"),
        ("ann dot lee@example.com", "ann.lee@example.com"),
        ("my email is a double n underscore b as in boy at example dot c o m", "ann_b@example.com"),
        ("robin, that's r o b y n, at example dot com", "robyn@example.com"),
        ("r o b i n | at example | dot com", "robin@example.com"),
        ("robin@example | dot com", "robin@example.com"),
        ("robin@example.com | no, at yahoo dot com", "robin@yahoo.com"),
        ("robin@example.com | no, dot org", "robin@example.org"),
        ("robin@example.com | no, r o b y n", "robyn@example.com"),
        ("robin@example", "<invalid>"),
        ("ann..lee@example.com", "<invalid>"),
        ("hang on", None),
        ("I am at work right now", None),
        ("ｔａｒｏ＠example.jpです", "taro@example.jp"),
        ("ティーエーアールオー、アットマーク、ジーメールドットコムです", "taro@gmail.com"),
    ],
)
def test_email(messages, expected):
    assert run_dialog(build_field("email", Email), messages) == expected


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("five five five oh one nine nine", "555-0199"),
        ("01 23 45 67 89", "01234-56789"),
        ("r o b i n | at g mail dot com", "robin@gmail.com"),
        ("415 555 0143 | sorry, use robin@example.com instead", "robin@example.com"),
        ("the lamp is cracked", None),
    ],
)
def test_contact(messages, expected):
    assert run_dialog(build_field("contact", PhoneNumber | Email), messages) == expected


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("make it 123 Elm Street please", "123 Elm Street"),
        ("123 Elm St, Apt 4B, Springfield, IL 62704", "123 Elm St, Apt 4B, Springfield, IL 62704"),
        (
            "two eighty six main street in salem oregon and the zip is nine seven three oh one",
            "286 Main Street, Salem, Oregon 97301",
        ),
        ("five two zero first street", "520 First Street"),
        ("flat 2, 10 high street, london s w one a two a a", "Flat 2, 10 High Street, London SW1A 2AA"),
        ("12 Rue Lepic, Paris", "12 Rue Lepic, Paris"),
        ("one twenty three | elm street", "123 Elm Street"),
        ("elm street | number 12", "12 Elm Street"),
        ("12 Elm Street | Salem, Oregon 97301", "12 Elm Street, Salem, Oregon 97301"),
        (
            "12 Elm Street | the city is forest ranch | oregon | the zip is 97301",
            "12 Elm Street, Forest Ranch, Oregon 97301",
        ),
        ("12 Elm Street | forest ranch oregon | nine seven three oh one", "12 Elm Street, Forest Ranch, Oregon 97301"),
        ("12 Elm Street | ann lee", None),
        ("three twenty first street", "<ambiguous>"),
        ("9 elm street | dayton ohio | four five four | zero two", "9 Elm Street, Dayton, Ohio 45402"),
        ("9 elm street dayton ohio four five four zero", "<partial>"),
        ("9 elm street dayton ohio 4540 | 45402", "9 Elm Street, Dayton, Ohio 45402"),
        ("9 elm street dayton ohio 454022 | I don't know it", "9 Elm Street, Dayton, Ohio"),
        ("9 elm street | dayton iowa i mean dayton ohio", "9 Elm Street, Dayton, Ohio"),
        ("9 elm street | the city is oak park that's two words | illinois", "9 Elm Street, Oak Park, Illinois"),
        ("nine elm | street", "9 Elm Street"),
        ("9 elm street | no, it ends in 0143", None),
        ("9 elm street | no, it's in February", None),
        ("three twenty first street salem | the first one", "320 First Street, Salem"),
        ("12 Elm Street, Salem 97301 | no, the zip is 97302", "12 Elm Street, Salem 97302"),
        ("12 Elm Street, Salem | no, 14 Elm Street", "14 Elm Street, Salem"),
        ("12 Elm Street, Salem | no, 14, not 12", "14 Elm Street, Salem"),
        ("12 Elm Street, Salem | sorry, Oak Street", "12 Oak Street, Salem"),
        ("12 Elm Street, Salem | it's apartment 4", "12 Elm Street, Apartment 4, Salem"),
        ("one moment please", None),
        ("do you deliver to 5 Oak Road?", None),
        ("住所は東京都千代田区三番町1-2-3です", "東京都千代田区三番町1-2-3"),
        ("大阪市北区梅田です | 1の2の3です", "大阪市北区梅田1-2-3"),
        ("えっとひたちなか市東石川2-10-1です", "ひたちなか市東石川2-10-1"),
        ("はいさいたま市浦和区常盤6-4-4です", "さいたま市浦和区常盤6-4-4"),
    ],
)
def test_address(messages, expected):
    assert run_dialog(build_field("address", PostalAddress), messages) == expected


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("the twenty third of may nineteen eighty five", "1985-05-23"),
        ("June nineteenth nineteen oh five", "1905-06-19"),
        ("may twenty twenty ten", "2010-05-20"),
        ("march third two thousand and one", "2001-03-03"),
        ("Sept. 3, '85", "1985-09-03"),
        ("4th of the 6th 85", "1985-06-04"),
        ("25-06 1920", "1920-06-25"),
        ("4/19/85", "1985-04-19"),
        ("1985-04-06", "1985-04-06"),
        ("04131985", "1985-04-13"),
        ("oh four one three one nine eight five", "1985-04-13"),
        ("13th of June 1970 13th of June 1957", "1957-06-13"),
        ("12th March 5th 1970", "<ambiguous>"),
        ("04/06/1985", "<ambiguous>"),
        ("04/06/1985 | yes", None),
        ("04/06/1985 | June", "1985-06-04"),
        ("04/06/1985 | the first one", "1985-04-06"),
        ("June 4th | nineteen eighty five", "1985-06-04"),
        ("June 1985 | the 4th", "1985-06-04"),
        ("June 4 1985 | no, 1986", "1986-06-04"),
        ("June 4 1985 | no, the 14th, not the 4th", "1985-06-14"),
        ("February 30 1985", "<invalid>"),
        ("June 4 2085", "<invalid>"),
        ("昭和六十年四月六日です", "1985-04-06"),
        ("1985年4月です | 6日です", "1985-04-06"),
    ],
)
def test_birth_date(messages, expected):
    assert run_dialog(build_field("date_of_birth", date), messages) == expected


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("the day after tomorrow", "2027-01-08"),
        ("may I come on Tuesday", "2027-01-12"),
        ("next Tuesday", "2027-01-12"),
        ("next Friday", "<ambiguous>"),
        ("on Christmas Eve", "2027-12-24"),
        ("大晦日です", "2027-12-31"),
        ("next Friday | the 15th", "2027-01-15"),
        ("Wednesday | today", "2027-01-06"),
        ("next week | Friday", "2027-01-15"),
        ("in two weeks", "2027-01-20"),
        ("January 2nd", "2028-01-02"),
        ("the 5th", "2027-02-05"),
        ("Monday the 12th", "<ambiguous>"),
        ("Monday or Tuesday", "<ambiguous>"),
        ("I can't do Monday, how about Tuesday?", "2027-01-12"),
        ("Monday, no wait, Tuesday", "2027-01-12"),
        ("are you open on Sunday?", None),
        ("one second", None),
        ("First, I need a second opinion", None),
        ("来週の火曜日でお願いします", "2027-01-12"),
        ("三月五日", "2027-03-05"),
        ("月曜ではなく明後日", "2027-01-08"),
    ],
)
def test_date(messages, expected):
    assert run_dialog(build_field("day", date), messages) == expected


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("uh nine thirty a m please", "09:30:00"),
        ("two forty five p m", "14:45:00"),
        ("twelve fifteen", "12:15:00"),
        ("one p m", "13:00:00"),
        ("ten oh five", "10:05:00"),
        ("I am free at 3", "15:00:00"),
        ("half past two", "14:30:00"),
        ("quarter to one", "12:45:00"),
        ("ten to eleven at night", "22:50:00"),
        ("eight o'clock in the morning", "08:00:00"),
        ("2.30pm", "14:30:00"),
        ("1430", "14:30:00"),
        ("fourteen hundred", "14:00:00"),
        ("noon", "12:00:00"),
        ("12 am", "00:00:00"),
        ("nine a m no sorry ten thirty", "10:30:00"),
        ("11 am, actually make it 2", "14:00:00"),
        ("at eight", "<ambiguous>"),
        ("at eight | in the evening", "20:00:00"),
        ("in the evening | seven", "19:00:00"),
        ("nine thirty | no, pm", "21:30:00"),
        ("2 or 3 pm", "<ambiguous>"),
        ("do you have nine a m", "09:00:00"),
        ("10-11am", "<ambiguous>"),
        ("25:00", "<invalid>"),
        ("quarter of five", "16:45:00"),
        ("half-past four", "16:30:00"),
        ("threeish", "15:00:00"),
        ("14h30", "14:30:00"),
        ("Four. Thirty.", "16:30:00"),
        ("two at night", "02:00:00"),
        ("twelve thirty at night", "00:30:00"),
        ("dinner at nine", "21:00:00"),
        ("wake me at six thirty", "06:30:00"),
        ("six thirty | no, in the morning", "06:30:00"),
        ("five thirty | can we do the morning instead", "<partial>"),
        ("ten | in the afternoon", "<partial>"),
        ("any time after four", "<partial>"),
        ("between 2 and 3 | two thirty", "14:30:00"),
        ("twenty past", "<partial>"),
        ("昼の11時", "11:00:00"),
        ("深夜2時", "02:00:00"),
        ("午後0時半", "12:30:00"),
        ("0時", "00:00:00"),
        ("3時以降", "<partial>"),
        ("one moment", None),
        ("午後二時半でお願いします", "14:30:00"),
        ("8時です | 夜です", "20:00:00"),
    ],
)
def test_time(messages, expected):
    assert run_dialog(build_field("time", time), messages) == expected


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("Tuesday at 2", "2027-01-12T14:00:00-05:00"),
        ("July 1st at 9:30", "2027-07-01T09:30:00-04:00"),
        ("tomorrow morning at eight", "2027-01-07T08:00:00-05:00"),
        ("tuesday two thirty", "2027-01-12T14:30:00-05:00"),
        ("Tuesday | 2", "2027-01-12T14:00:00-05:00"),
        ("3 pm | the 12th", "2027-01-12T15:00:00-05:00"),
        ("Tuesday evening | seven", "2027-01-12T19:00:00-05:00"),
        ("next Friday at 8 | the 15th | am", "2027-01-15T08:00:00-05:00"),
        ("Tuesday at 2 | no, Thursday", "2027-01-07T14:00:00-05:00"),
        ("Tuesday at 2 | make it 3 pm", "2027-01-12T15:00:00-05:00"),
        ("Tuesday at 2 pm Pacific", "2027-01-12T17:00:00-05:00"),
        ("in two hours", "2027-01-06T12:00:00-05:00"),
        ("March 14 at 2:30 am", "<invalid>"),
        ("明日の午後3時", "2027-01-07T15:00:00-05:00"),
    ],
)
def test_datetime(messages, expected):
    assert run_dialog(build_field("slot", datetime), messages, "America/New_York") == expected


def test_today_is_the_day_in_the_time_zone():
    assert run_dialog(build_field("day", date), "today", "Asia/Tokyo") == "2027-01-07"


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("the bill is a hundred and five dollars", "105"),
        ("$1,234.50", "1234.50"),
        ("1.299,50 €", "1299.50"),
        ("twelve dollars and five cents", "12.05"),
        ("four point oh five", "4.05"),
        ("one point five million", "1500000"),
        ("one sixty two dollars", "162"),
        ("one hundred and | five dollars", "105"),
        ("fifty cents", "0.50"),
        ("$40 for 2 chairs", "40"),
        ("fifty, no, sixty dollars", "60"),
        ("twelve fifty", "<ambiguous>"),
        ("twelve fifty | the first one", "12.50"),
        ("one moment", None),
        ("1万5千円です", "15000"),
    ],
)
def test_decimal(messages, expected):
    assert run_dialog(build_field("amount", Decimal), messages) == expected


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("there will be four of us", 4),
        ("just me", 1),
        ("a table for two at 7 pm", 2),
        ("three, not two", 3),
        ("2.5", "<invalid>"),
        ("twenty", "<invalid>"),
        ("2 or 3", "<ambiguous>"),
        ("just me and my wife", 2),
        ("三名です", 3),
        ("ふたりです", 2),
    ],
)
def test_integer(messages, expected):
    assert run_dialog(build_field("guests", Annotated[int, pydantic.Field(ge=1, le=12)]), messages) == expected


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("yes please", True),
        ("I am", True),
        ("yes, no problem", True),
        ("I'm not", False),
        ("of course not", False),
        ("2", False),
        ("I'm not sure", None),
        ("yes | actually I'm not a new patient", False),
        ("いいえ", False),
    ],
)
def test_boolean(messages, expected):
    assert run_dialog(build_field("is_new_patient", bool), messages) == expected


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("a check-up please", "checkup"),
        ("just the cleening", "teeth_cleaning"),
        ("not a checkup, whitening", "teeth_whitening"),
        ("the last one", "teeth_whitening"),
        ("1", "checkup"),
        ("my teeth", "<ambiguous>"),
        ("my teeth | the first one", "teeth_cleaning"),
        ("a haircut", "<invalid>"),
        ("how much is a checkup?", None),
    ],
)
def test_choice(messages, expected):
    field = build_field("service", Literal["checkup", "teeth_cleaning", "teeth_whitening"])
    assert run_dialog(field, messages) == expected


def test_enum_without_string_values_is_chosen_by_member_name():
    field = build_field("size", Size | None)
    assert field.get_question("en") == "Which size: small or extra large?"
    assert run_dialog(field, "extra large") == Size.EXTRA_LARGE


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("sam@outlook.com | sorry it's hotmail not outlook", "sam@hotmail.com"),
        ("sam.hill@example.com | not hill, hall", "sam.hall@example.com"),
        ("sam@example.com | it's org not com", "sam@example.org"),
        ("sam@example.com | Tuesday not Monday", None),
    ],
)
def test_correction_replaces_one_word_of_an_email_address(messages, expected):
    assert run_dialog(build_field("email", Email), messages) == expected


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ("4827-1593-60", "4827-1593-60"),
        ("I think it's ab 7731, thanks", "ab 7731"),
        ("abc 123 xy", "abc 123 xy"),
        ("five five oh nine one two", "550912"),
        ("its k x four two z nine", "kx42z9"),
        ("SPRING", "SPRING"),
        ("550912です", "550912"),
        ("Lucy Marsh", None),
        ("550912 | no, the order number is 550913", "550913"),
    ],
)
def test_identifier_is_read_from_a_sentence(messages, expected):
    assert run_dialog(build_field("order_number", str), messages) == expected


@pytest.mark.parametrize("answer", ["2番目で", "二つ目をお願いします", "the second one"])
def test_option_is_selected_by_its_position(answer):
    assert run_dialog(build_field("size", Literal["small", "medium", "large"]), answer) == "medium"


@pytest.mark.parametrize("answer", ["that would be great", "go on", "please"])
def test_accepted_offer_is_true(answer):
    assert run_dialog(build_field("packing", bool), answer) is True


def test_parameter_name_implies_the_meridiem():
    assert run_dialog(build_field("wake_time", time), "five thirty") == "05:30:00"


def test_repeated_group_corrects_a_phone_number():
    assert run_dialog(build_field("phone", PhoneNumber), "617 555 0129 | oops its 0192") == "617-555-0192"
