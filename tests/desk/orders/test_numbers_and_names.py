"""Order numbers and names, typed and dictated."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from num2words import num2words

from crosstalk.desk.orders.customer_names import has_matching_name, is_same_name, normalize_name
from crosstalk.desk.orders.intents import match_order_intent
from crosstalk.desk.orders.order_numbers import (
    extract_order_keys,
    format_order_key,
    generate_order_number,
)
from crosstalk.desk.orders.state import STATE_KEY
from crosstalk.dialog.tools.base import Utterance
from crosstalk.fields.codes import apply_correction

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
numbers = st.text("0123456789", min_size=4, max_size=12).filter(int)
FRAGMENTS = """order number is not no it's last first digit double triple oh o A b x 0 7 48 4827 1593 twenty five
hundred thousand and to as in bravo dash - , . ? ' # 2nd 99th my name José 注文 番号 は の です 最後 3桁目 ではなく
十 万 七
ゼロ ニー エー ∅ ſix İ ٣ ² {0} \\1""".split()
random_utterances = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=12).map(" ".join)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("4827-1593-60", "4827159360"),
        ("Where is #4827 1593 60?", "4827159360"),
        ("４８２７－１５９３－６０です", "4827159360"),
        ("four eight two seven, um, one five nine three, six oh", "4827159360"),
        ("Forty-eight twenty-seven, fifteen ninety-three, sixty.", "4827159360"),
        ("4827, 1539, sorry, 1593", "48271593"),
        ("one double five oh triple two", "1550222"),
        ("It's one double o, two.", "1002"),
        ("double to two six five", "22265"),
        ("one thousand and forty-two", "1042"),
        ("four to six ate one", "42681"),
        ("ab-12cd", "AB12CD"),
        ("ord 1001", "ORD1001"),
        ("Where is my order for eight two seven? one five nine three six zero.", "4827159360"),
        ("B as in boy, kilo, seven four five nine", "BK7459"),
        ("jay kay three three five six", "JK3356"),
        ("Ex-Seven-two-three-nine", "X7239"),
        ("A oh B one two", "AOB12"),
        ("七三五一、二〇九六の八四", "7351209684"),
        ("7 08 に 7 68 です", "7082768"),
        ("ナナ サン ゴー イチ", "7351"),
        ("エービー1234です", "AB1234"),
    ],
)
def test_order_key_is_extracted_from_typed_and_dictated_forms(text, key):
    assert key in extract_order_keys(text)


@seeded
@given(numbers, st.randoms())
def test_extraction_never_substitutes_a_digit(number, rng):
    text = " ".join(num2words(digit) + rng.choice(["", "", ",", "."]) for digit in number)
    if rng.random() < 0.5:
        text = re.sub(r"\b(\w+) \1\b", r"double \1", text).replace("zero", "oh")
    keys = extract_order_keys(rng.choice(["{}", "it's {}", "my order number is {} thanks"]).format(text))
    assert keys[0] == number
    assert {re.sub("[^1-9]", "", key) for key in keys} == {number.replace("0", "")}


@seeded
@given(st.from_regex(r"[A-Z0-9]{3,10}[0-9]", fullmatch=True), st.sampled_from(["en", "ja"]), st.booleans())
def test_formatted_key_round_trips(key, language, spoken):
    assert key in extract_order_keys(format_order_key(key, language, spoken=spoken))


def test_generated_numbers_are_unique_and_have_no_doubled_digit():
    generated = {generate_order_number() for _ in range(300)}
    assert len(generated) >= 299
    for number in generated:
        assert re.fullmatch(r"[1-9]\d{3}-\d{4}-\d\d", number)
        assert not re.search(r"(\d)-?\1", number)


@pytest.mark.parametrize(
    ("missed_key", "correction"),
    [
        ("4827159350", "no, it ends in six zero"),
        ("4827159361", "the last digit is a zero"),
        ("4827509360", "fifteen, not fifty"),
        ("5827159360", "it starts with four"),
        ("4837159360", "the third digit is two"),
        ("4827153960", "no, 1593"),
        ("48271593", "six oh"),
        ("827159360", "you missed a four at the front"),
        ("4827159361", "最後は0です"),
        ("4827509360", "50ではなく15です"),
    ],
)
def test_partial_correction_updates_missed_key(missed_key, correction):
    assert apply_correction(missed_key, correction) == "4827159360"


@pytest.mark.parametrize(
    ("text", "order_name"),
    [
        ("jose garcia", "José García"),
        ("Catherine Reed", "Katherine Reid"),
        ("Mr. Steven Smyth", "Stephen J. Smith"),
        ("Soey Fisher", "Zoë Fischer"),
        ("Muhammad Koalski", "Mohammed Kowalski"),
        ("Maryann OBrien", "Mary Ann O'Brien"),
        ("Philip Tenerker", "Philip Tanaka"),
        ("Tanaka Kenji", "Kenji Tanaka"),
        ("Laura Tanarper, T-A-N-A-K-A", "Laura Tanaka"),
        ("L A U R A T A N A K A", "Laura Tanaka"),
        ("見本花子さん", "見本 花子"),
        ("やまだ たろう", "Taro Yamada"),
    ],
)
def test_name_matches_phonetically(text, order_name):
    assert is_same_name(text, order_name)


@pytest.mark.parametrize(
    "text", ["", "-", "John", "Smith", "Jane Smith", "John Smithson", "John Jones", "J S", "Ann Lee John Smith Bo Wu"]
)
def test_partial_name_or_name_list_does_not_match(text):
    assert not is_same_name(text, "John Smith")


def test_spelled_last_name_replaces_misrecognized_one():
    assert has_matching_name(["Laura Tanarper", "T A N A K A"], "Laura Tanaka")
    assert not has_matching_name(["Nora Tanarper", "T A N A K A"], "Laura Tanaka")


@seeded
@given(st.text(max_size=30))
def test_any_name_with_letters_or_digits_matches_itself(name):
    assert is_same_name(name, name) == bool(normalize_name(name))


@seeded
@given(st.text(max_size=30))
def test_arbitrary_text_does_not_match_an_unrelated_name(text):
    assert not is_same_name(text, "Bartholomew Featherstone")
    assert not is_same_name("Bartholomew Featherstone", text)


@settings(seeded, max_examples=600)
@given(random_utterances, st.sampled_from(["", "current", "missed"]))
def test_arbitrary_text_yields_at_most_twelve_alphanumeric_keys(text, state_field):
    keys = extract_order_keys(text)
    assert len(keys) <= 12
    assert all(key.isalnum() for key in keys)
    state = {STATE_KEY: {state_field: "4827159361", "said": "I heard a name"}}
    arguments = match_order_intent(Utterance(text, "I heard a name", state, "en"), lambda code: False)
    assert set(arguments or ()) <= {"number", "email", "name", "about"}
