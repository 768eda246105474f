"""Several fields and one message; questions and read-backs; a model's arguments; arbitrary input."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from crosstalk import Email, PersonName, PhoneNumber, PostalAddress
from crosstalk.fields import ParseContext, build_field, extract_values

CONTEXT = ParseContext(now=datetime(2027, 1, 6, 15, tzinfo=UTC))  # a Wednesday
VOICE = ParseContext(spoken=True, now=CONTEXT.now)
ANNOTATIONS = {
    "name": PersonName,
    "phone": PhoneNumber,
    "email": Email,
    "address": PostalAddress,
    "date_of_birth": date,
    "slot": datetime,
    "day": date,
    "time": time,
    "check_in": date,
    "check_out": date,
    "guests": int,
    "children": int,
    "amount": Decimal,
    "service": Literal["checkup", "cleaning"],
    "needs_parking": bool,
    "first_name": PersonName,
    "last_name": PersonName,
    "contact": PhoneNumber | Email,
    "reason": str,
    "order_number": str,
}
FIELDS = {name: build_field(name, annotation) for name, annotation in ANNOTATIONS.items()}
CLINIC = "name phone date_of_birth slot service"
BOOKED = {
    "name": "Ann Lee",
    "phone": "415-555-0143",
    "date_of_birth": "1985-06-04",
    "slot": "2027-01-12T14:00:00+00:00",
    "service": "checkup",
}


def extract(names, text, expected=None, values=None):
    fields = {name: FIELDS[name] for name in names.split()}
    results = extract_values(fields, text, CONTEXT, expected=expected, values=values)
    return {name: result.value if result.status == "valid" else result.status for name, result in results.items()}


@pytest.mark.parametrize(
    ("names", "expected_field", "text", "expected"),
    [
        (CLINIC, None, "I'm Ann Lee, born June 4 1985, 415 555 0143, and I want a checkup Tuesday at 2", BOOKED),
        (CLINIC, "name", "ann lee 415 555 0143", {"name": "Ann Lee", "phone": "415-555-0143"}),
        (CLINIC, "name", "ann lee june 4th 1985", {"name": "Ann Lee", "date_of_birth": "1985-06-04"}),
        (CLINIC, "service", "checkup, tuesday 2pm, Ann Lee, 4 June 1985, 415 555 0143", BOOKED),
        (
            CLINIC,
            "slot",
            "火曜日の午後2時で、1985年6月4日生まれです",
            {"date_of_birth": BOOKED["date_of_birth"], "slot": BOOKED["slot"]},
        ),
        ("guests phone", "guests", "415 555 0143", {"phone": "415-555-0143"}),
        ("order_number name", None, "cancel order 5509, I'm Ann Lee", {"order_number": "5509", "name": "Ann Lee"}),
        ("order_number name", None, "I want to order 2 lamps", {}),
        (CLINIC, "name", "April Sunday", {"name": "April Sunday"}),
        (CLINIC, "phone", "my name is June Lee", {"name": "June Lee"}),
        (CLINIC, "date_of_birth", "June 4th", {"date_of_birth": "partial"}),
        (CLINIC, "date_of_birth", "04131985", {"date_of_birth": "1985-04-13"}),
        (CLINIC, "slot", "June 4th at 2", {"slot": "2027-06-04T14:00:00+00:00"}),
        (CLINIC, "slot", "How much is a cleaning on Sunday?", {}),
        (CLINIC, "service", "tomorrow at 3", {"slot": "2027-01-07T15:00:00+00:00"}),
        (
            CLINIC,
            None,
            "山田太郎と申します。明日の午後3時でお願いします",
            {"name": "山田太郎", "slot": "2027-01-07T15:00:00+00:00"},
        ),
        ("day time guests", None, "a table for 4 tonight at 8", {"day": "2027-01-06", "time": "20:00:00", "guests": 4}),
        ("slot guests", None, "Friday for 4 people at 7 pm", {"slot": "2027-01-08T19:00:00+00:00", "guests": 4}),
        ("day time guests", "guests", "four at 7 pm", {"time": "19:00:00", "guests": 4}),
        ("guests children", "guests", "2 adults and 3 children", {"guests": 2, "children": 3}),
        ("check_in check_out", None, "from June 4 to June 8", {"check_in": "2027-06-04", "check_out": "2027-06-08"}),
        (
            "check_in check_out",
            "check_in",
            "June 4th to the 8th",
            {"check_in": "2027-06-04", "check_out": "2027-06-08"},
        ),
        ("check_in check_out", "check_out", "June 8", {"check_out": "2027-06-08"}),
        ("check_in check_out", "check_in", "I check out on June 8", {"check_out": "2027-06-08"}),
        ("address day", "day", "12 May Street, tomorrow", {"address": "12 May Street", "day": "2027-01-07"}),
        ("first_name last_name", "first_name", "ann lee", {"first_name": "Ann", "last_name": "Lee"}),
        ("first_name last_name", "first_name", "ann", {"first_name": "Ann"}),
        ("first_name last_name", "last_name", "lee", {"last_name": "Lee"}),
        ("name email", "name", "Ann Lee, ann at example dot com", {"name": "Ann Lee", "email": "ann@example.com"}),
        ("reason slot", "reason", "It has hurt since Monday.", {"reason": "It has hurt since Monday"}),
    ],
)
def test_each_value_reaches_its_field(names, expected_field, text, expected):
    assert extract(names, text, expected_field) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("no, it ends in 0134", {"phone": "415-555-0134"}),
        ("no, Thursday", {"slot": "2027-01-07T14:00:00+00:00"}),
        ("make it 3", {"slot": "2027-01-12T15:00:00+00:00"}),
        ("no, the 14th", {"slot": "2027-01-14T14:00:00+00:00"}),
        ("no, I was born in 1986", {"date_of_birth": "1986-06-04"}),
        ("no, my birthday is June 14th", {"date_of_birth": "1985-06-14"}),
        ("no, it's Anne", {"name": "Anne Lee"}),
        ("no, the name is Bo Wu", {"name": "Bo Wu"}),
        ("a cleaning, not a checkup", {"service": "cleaning"}),
        ("no", {}),
        ("no, it ends in 01", {"phone": "415-555-0101"}),
        ("no, that one is wrong", {}),
        ("yes, go ahead", {}),
    ],
)
def test_correction_changes_one_field(text, expected):
    assert extract(CLINIC, text, values=BOOKED) == expected


@pytest.mark.parametrize(
    ("name", "question"),
    [
        ("slot", "What day and time would you like?"),
        ("date_of_birth", "What's your date of birth?"),
        ("check_in", "What's the check in date?"),
        ("guests", "How many guests?"),
        ("needs_parking", "Do you need parking?"),
        ("service", "Which service: checkup or cleaning?"),
    ],
)
def test_default_question(name, question):
    assert FIELDS[name].get_question("en") == question


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("phone", "415-555-0143", "4 1 5, 5 5 5, 0 1 4 3"),
        ("email", "robin7@gmail.com", "R O B, I N 7, at, gmail, dot, com"),
        ("address", "123 Elm Street, Salem 97301", "1 2 3 Elm Street, Salem 9 7 3 0 1"),
        ("slot", "2027-01-12T14:30:00+00:00", "Tuesday, January 12 at 2:30 PM"),
        ("date_of_birth", "1985-06-04", "June 4, 1985"),
    ],
)
def test_spoken_read_back(name, value, expected):
    assert FIELDS[name].format_value(value, VOICE) == expected


def test_answer_to_a_follow_up_question_changes_no_other_field():
    fields = {name: FIELDS[name] for name in CLINIC.split()}
    drafts = {"date_of_birth": fields["date_of_birth"].parse("4/6/1985", CONTEXT).draft}
    values = {"slot": BOOKED["slot"]}
    for text, value in (("the first one", "1985-04-06"), ("June 4th", "1985-06-04")):
        results = extract_values(fields, text, CONTEXT, expected="date_of_birth", drafts=drafts, values=values)
        assert {name: result.value for name, result in results.items()} == {"date_of_birth": value}
    assert extract(CLINIC, "no, it ends in 0143", values=values) == {}


def test_spelling_is_offered_only_by_voice():
    assert ["spell" in FIELDS["name"].get_retry_prompt(context) for context in (CONTEXT, VOICE)] == [False, True]


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("name", "will do", "Will Do"),
        ("phone", 4155550143, "415-555-0143"),
        ("phone", "555", None),
        ("email", "nobody", None),
        ("slot", "2027-01-12T14:00:00-05:00", "2027-01-12T19:00:00+00:00"),
        ("time", "08:00", "08:00:00"),
        ("day", "2027-02-30", None),
        ("amount", 12.5, "12.5"),
        ("guests", ["4"], None),
        ("service", "Cleaning", "cleaning"),
    ],
)
def test_model_argument_is_normalized_or_rejected(name, value, expected):
    result = FIELDS[name].validate(value, CONTEXT)
    assert (result.value, bool(result.prompt)) == (expected, expected is None)


FRAGMENTS = """no not sorry or to at dot the of my name is it's ends in first last next this week Tuesday May 0 00 1
7 13 31 99 415 1985 9999 0143 twenty hundred point oh double half past pm 3rd : / - . , + $ @ a b ann street zip 時 月
日 の 年 です 万 十 来週 市 東京都 令和 ſ İ ٣ ² {0} \\1""".split()
messages = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=9).flatmap(
    lambda words: st.sampled_from([" ".join(words), "".join(words)])
)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(messages, min_size=1, max_size=3), st.sampled_from(["en", "ja"]), st.booleans())
def test_arbitrary_messages_give_valid_values_or_prompts(texts, language, spoken):
    context = ParseContext(language, spoken=spoken, now=CONTEXT.now)
    for name, field in FIELDS.items():
        draft = current = None
        for text in texts:
            if not (result := field.parse(text, context, draft=draft, current=current)):
                continue
            draft = json.loads(json.dumps(result.draft))
            assert 0 <= result.span[0] <= result.span[1] <= len(text)
            assert (result.status == "valid") != bool(result.prompt)
            if result.status == "valid":
                current = result.value
                TypeAdapter(ANNOTATIONS[name]).validate_python(current)
                assert field.format_value(current, context)


def test_rejected_number_selects_the_corrected_field():
    values = {"slot": "2027-01-11T12:00:00+00:00", "guests": 2}
    assert extract("slot guests", "three not two", values=values) == {"guests": 3}
    assert extract("slot guests", "one not twelve", values=values) == {"slot": "2027-01-11T13:00:00+00:00"}


@pytest.mark.parametrize(
    ("names", "expected_field", "values", "text", "expected"),
    [
        ("slot", None, BOOKED, "can we push it back an hour", {"slot": "2027-01-12T15:00:00+00:00"}),
        ("slot", None, BOOKED, "sorry, a day later", {"slot": "2027-01-13T14:00:00+00:00"}),
        ("slot", None, BOOKED, "the day after that at 10", {"slot": "2027-01-13T10:00:00+00:00"}),
        ("slot", None, BOOKED, "30分早くしてください", {"slot": "2027-01-12T13:30:00+00:00"}),
        ("slot", None, BOOKED, "I've had it for two weeks", {}),
        ("slot", "slot", {}, "a week on Tuesday at 2", {"slot": "2027-01-19T14:00:00+00:00"}),
        ("slot", "slot", {}, "the day after tomorrow at 2", {"slot": "2027-01-08T14:00:00+00:00"}),
        ("time", None, {"time": "05:30:00"}, "half an hour later please", {"time": "06:00:00"}),
        ("time", None, {"time": "06:00:00"}, "make that 6:15", {"time": "06:15:00"}),
        ("day date_of_birth", None, {"day": "2027-01-20"} | BOOKED, "a week earlier", {"day": "2027-01-13"}),
        ("check_in check_out", "check_out", {"check_in": "2027-01-20"}, "two days later", {"check_out": "2027-01-22"}),
        ("check_in check_out", "check_out", {"check_in": "2027-01-20"}, "3 nights", {"check_out": "2027-01-23"}),
        ("check_in check_out", "check_out", {"check_in": "2027-01-20"}, "same day", {"check_out": "2027-01-20"}),
        ("check_in check_out", None, {}, "tomorrow for a week", {"check_in": "2027-01-07", "check_out": "2027-01-14"}),
        ("guests", None, {"guests": 4}, "and one more person", {"guests": 5}),
        ("guests", None, {"guests": 4}, "two fewer people", {"guests": 2}),
        ("guests", None, {"guests": 4}, "one more question", {}),
    ],
)
def test_value_relative_to_another_value(names, expected_field, values, text, expected):
    assert extract(names, text, expected_field, values) == expected


STAY = {"check_in": "2027-03-10", "check_out": "2027-03-12"}


@pytest.mark.parametrize(
    ("expected_field", "values", "text", "expected"),
    [
        ("check_in", {}, "from the 3rd to the 6th of March", {"check_in": "2027-03-03", "check_out": "2027-03-06"}),
        ("check_in", {}, "the 29th until April 2", {"check_in": "2027-03-29", "check_out": "2027-04-02"}),
        ("check_in", {}, "June 28th to the 2nd", {"check_in": "2027-06-28", "check_out": "2027-07-02"}),
        ("check_in", {}, "Monday to Thursday", {"check_in": "2027-01-11", "check_out": "2027-01-14"}),
        ("check_in", {}, "one night", {}),
        ("check_out", {"check_in": "2027-03-10"}, "the 12th", {"check_out": "2027-03-12"}),
        ("check_out", {"check_in": "2027-03-10"}, "12", {"check_out": "2027-03-12"}),
        ("check_out", {"check_in": "2027-03-10"}, "we leave on Sunday", {"check_out": "2027-03-14"}),
        ("check_out", {"check_in": "2027-03-10"}, "12日まで", {"check_out": "2027-03-12"}),
        ("check_out", {"check_in": "2027-03-10"}, "March 8", {"check_out": "invalid"}),
        ("check_out", {"check_in": "2027-03-10"}, "tomorrow", {"check_out": "invalid"}),
        (None, STAY, "check in on March 20 instead", {"check_in": "2027-03-20", "check_out": "invalid"}),
        (None, STAY | {"check_out": "2027-04-20"}, "check out on the 22nd instead", {"check_out": "2027-04-22"}),
        (None, STAY, "and stay one more night", {"check_out": "2027-03-13"}),
        (None, STAY, "can we stay two days longer", {"check_out": "2027-03-14"}),
        (None, STAY, "one night less", {"check_out": "2027-03-11"}),
        (None, STAY, "make it for five nights", {"check_out": "2027-03-15"}),
        (None, STAY, "もう1泊お願いします", {"check_out": "2027-03-13"}),
        ("check_in", {}, "March 10 to March 12, and parking for one day", STAY),
        (None, STAY, "I'll come another day", {}),
    ],
)
def test_dates_of_a_range_complete_each_other(expected_field, values, text, expected):
    assert extract("check_in check_out", text, expected_field, values) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("any day but Thursday", {}),
        ("whenever, apart from Friday", {}),
        ("not Monday or Tuesday", {}),
        ("I wanted Monday but Tuesday is better", {"day": "2027-01-12"}),
    ],
)
def test_excluded_day_is_not_taken(text, expected):
    assert extract("day", text, "day") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("there'll be five of us, actually no six", {"guests": 6}),
        ("4 people, sorry, 3 please", {"guests": 3}),
        ("2 people, no, 7 pm", {"guests": 2, "time": "19:00:00"}),
    ],
)
def test_repaired_count_is_not_read_into_the_expected_field(text, expected):
    assert extract("time guests", text, "time") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Friday then", {"day": "2027-01-08"}),
        ("April", {"name": "April"}),
        ("Friday Okoro", {"name": "Friday Okoro"}),
        ("ok fine, Tom", {"name": "Tom"}),
        ("all right then, Ann Lee", {"name": "Ann Lee"}),
    ],
)
def test_answer_to_the_name_question_may_be_a_new_date_or_follow_a_remark(text, expected):
    assert extract("day name", text, "name", {"day": "2027-01-14"}) == expected


@pytest.mark.parametrize("names", ["name", "name slot"])
def test_message_is_parsed_once_if_its_duration_applies_to_no_field(names, monkeypatch):
    texts, parse = [], FIELDS["name"].parse
    monkeypatch.setattr(
        FIELDS["name"], "parse", lambda text, *args, **kw: texts.append(text) or parse(text, *args, **kw)
    )
    assert extract(names, "My name is Ann Lee. It has hurt for two weeks") == {"name": "Ann Lee"}
    assert len(texts) == 1


@pytest.mark.parametrize(
    ("names", "expected_field", "text", "expected"),
    [
        ("guests", "guests", "me plus three", {"guests": 4}),
        ("guests", "guests", "me and my two kids", {"guests": 3}),
        ("guests", "guests", "four friends and myself", {"guests": 5}),
        ("guests", "guests", "3 adults and 2 kids", {"guests": 5}),
        ("guests", "guests", "me, my wife and our two kids", {"guests": 4}),
        ("guests", "guests", "three friends and I", {"guests": 4}),
        ("guests", "guests", "I'm coming with two friends", {"guests": 3}),
        ("guests", "guests", "five, not counting me", {"guests": 6}),
        ("guests", "guests", "eight including two kids", {"guests": 8}),
        ("guests", "guests", "4 of us, me, my wife and two kids", {"guests": 4}),
        ("guests", "guests", "two couples", {"guests": 4}),
        ("guests", "guests", "five guests", {"guests": 5}),
        ("guests", "guests", "six people and I need a high chair", {"guests": 6}),
        ("guests", "guests", "three, and my son is allergic to nuts", {"guests": 3}),
        ("guests", "guests", "my wife and two kids", {"guests": "ambiguous"}),
        ("guests", "guests", "me and my team of six", {"guests": "ambiguous"}),
        ("guests", "guests", "me, my two sons and their friends", {}),
        ("guests name", None, "for 6 people under Haddad", {"guests": 6, "name": "Haddad"}),
        ("name", "name", "it'll be my brother driving, Luis Mendes", {"name": "Luis Mendes"}),
        ("day", "day", "on Valentine's Day", {"day": "2027-02-14"}),
    ],
)
def test_value_in_everyday_wording(names, expected_field, text, expected):
    assert extract(names, text, expected_field) == expected


def test_homophone_selects_an_option():
    field = build_field("payout", Literal["bank transfer", "cheque"])
    assert field.parse("send me a check", CONTEXT).value == "cheque"


def test_long_words_after_at_are_not_an_email_address():
    assert extract("email contact", "how do I check at what time customer service available is?") == {}


def test_appointment_can_move_to_an_earlier_day():
    fields = {name: build_field(name, date) for name in ("from_date", "to_date")}
    results = extract_values(fields, "from March 12 to March 9", CONTEXT)
    assert {name: result.value for name, result in results.items()} == {
        "from_date": "2027-03-12",
        "to_date": "2027-03-09",
    }


@pytest.mark.parametrize("names", [("arrive", "leave"), ("first_day", "last_day"), ("from_date", "to_date")])
def test_day_after_a_date_that_may_start_a_range_is_asked_about(names):
    fields, (start, end) = {name: build_field(name, date) for name in names}, names
    options = {"expected": end, "values": {start: "2027-03-10"}}
    result = extract_values(fields, "the 12th", CONTEXT, **options)[end]
    assert (result.status, "March 12" in result.prompt) == ("ambiguous", True)
    assert extract_values(fields, "March", CONTEXT, drafts={end: result.draft}, **options)[end].value == "2027-03-12"


def test_past_purchase_does_not_anchor_the_day_of_its_return():
    fields = {name: build_field(name, date) for name in ("purchase_date", "return_date")}
    results = extract_values(fields, "Friday", CONTEXT, expected="return_date", values={"purchase_date": "2026-12-01"})
    assert results["return_date"].value == "2027-01-08"
