"""In a case, «kind:value» marks a secret. Text outside the marks must stay as it is."""

import random
import re

import pytest

from crosstalk.text.masking import (
    Context,
    find_earlier_secrets,
    find_pending_secret,
    mask_text,
    remove_placeholders,
    replace_spans,
)
from crosstalk.text.masking.payment import passes_luhn

MARK = re.compile("«([a-z-]+):(.*?)»", re.DOTALL)
DIGIT_WORDS = "zero one two three four five six seven eight nine".split()

SECRETS = """
My card is «card:4111 1111 1111 1111», CVV «cvv:737», and my password is «password:hunter2». Do you deliver?
«card:4242424242424242»
«card:5555-5555-5555-4444» «expiry:12/28» «cvv:123»
«card:5555.5555.5555.4444», «cvv:123», «expiry:12/28»
amex «card:3782 822463 10005» exp «expiry:04/2029» cid «cvv:1234»
«card:30569309025904»
«card:4222222222222»
«card:6759 6498 2643 8453» please
«card:42424242424242421228123»
«card:4242424242424242»#«expiry:1228»#«cvv:123»
«card:４２４２　４２４２　４２４２　４２４２»です
my order number is «card:4242 4242 4242 4242»
order 4827-1935-62, «card:4242 4242 4242 4242», 415-555-0134
my card number is «card:4242 4242 4242 4243»
«card:4242 4242 4242 4243» is my card
«card:4242 4242 4242 4243» cvv «cvv:123»
«card:four two four two, um, four two four two, uh, four two four two and then four two four two»
«card:forty two forty two forty two forty two forty two forty two forty two forty two»
«card:four triple one double one double one one one one one eleven eleven»
it's «card:four oh one two eight eight eight eight eight eight eight eight one eight eight one» thanks
«card:four to four two four two for two four two four two four two four two»
«card:4242. 4242. 4242. 4242». Expires «expiry:March 2029». Security code is «cvv:one two three».
card «card:4242 4242 4242 4242» expiry «expiry:oh four twenty nine» and the code is «cvv:nine one seven»
my card number is «card-part:4242 4242» sorry the dog is barking «card-part:4242 4242»
カード番号は«card:四二四二、四二四二、四二四二、四二四二»です。セキュリティコードは«cvv:123»です。
«card:よんにーよんにー よんにーよんにー よんにーよんにー よんにーよんにー»
カードは«card:4242の4242の4242の4242»、有効期限は«expiry:2028年12»月です
the three digits on the back are «cvv:4 1 7»
«cvv:417» is the security code
CVV2: «cvv:417»
c v v «cvv:four one seven»
the PIN for my card is «pin:9274»
my pin number is «pin:nine two seven four», what is my balance?
«pin:9274» is my PIN
my atm pin's «pin:5521»
«card:4000 0566 5566 5556» is the long number, and «cvv:913» is on the back
card «card:4000 0566 5566 5556» cvv «cvv:321» password «password:swordfish»
my password's probably «password:Fido2011»
the verification code I got is «pin:552901»
username jdoe password «password:letmein»
暗証番号は«pin:9274»です
password: «password:Tr0ub4dor&3»
My password is «password:sunshine» and I can't log in
my passphrase is «password:correct horse battery staple». Where is my order?
the password for my account is "«password:not working»"
pw «password:s3cret!»
my password is, um, «password:capital H, u, n, t, e, r, two». Can you help?
my password is «password:blue falcon seven seven» can you check my order
«password:hunter2» is my password
Please change my password to «password:Winter2027!»
My password doesn't work, I typed «password:Xk29!pq» twice
my login is bob@example.com / «password:hunter2»
I signed in with bob@example.com and «password:Tulip!88x» but it fails
my username is jdoe42, «password:Tr0ub4dor»
I log on as jdoe / «password:winter#22»
the credentials you gave me were guest7 and «password:Xy7!pq»
user: jdoe pass: «password:s3cretword»
bob@example.com pass «password:s3cretword»
logging in as bob@example.com / «password:hunter2»
cv2 is «cvv:812»
CV2: «cvv:812»
CVC2 «cvv:812»
CVV2 «cvv:812»
user bob pass «password:Tulip!88x»
パスワードは«password:sakura2027»です。送料はいくらですか？
パスワードは«password:さくらもち»です
""".strip().splitlines()

HARMLESS = """
I forgot my password
How do I reset my password?
my password is not working
My password is wrong and I am locked out
my password was changed yesterday
The password is too short
my password is 8 characters long
my password is the same as before
What is the wifi password?
I need to reset my password to log in
I forgot my password, my order is AB12345 and my email is bob2@example.com
the password was rejected three times
password problem with SKU-1234
I need help with password recovery
I signed in with bob@example.com and nothing happened
I logged in yesterday and AB-1234 was missing
my username is jdoe42 and my order is 4827-1593-60
I signed in, iphone15 shows an error
I logged in with Chrome and iPhone15
my email is bob@example.com and pass it on to staff
my card is 2020 edition
パスワードを忘れました
パスワードはどこですか？
the card ending in 4242 was charged $1,299.00 on 12/28
My Visa 4242 was declined
I paid by card, order 1001
my card was charged 2500 yen
Where is the CVV on my card?
my PIN stopped working in 2024
I forgot my PIN and my zip is 90210
Bangalore, pin code 560001
my coupon expires 12/28
Call me on +49 151 2345 67893
+4915123456789
0044 20 7946 0958 or 415-555-0134
電話番号は090-1234-5678です
Order 402-1234567-1234560
402-1234567-1234560
my order number is 4222222222222
order 1234567812345670
orders 4242, 4242, 4242, 4242
four eight two seven one nine three five six two
tracking number 9400 1118 9922 3197 4284 90
1Z999AA10123456784
注文番号は4827-1935-62です
1234 5678 9012 3456
""".strip().splitlines()


def assert_masked(case, context=None):
    context = context or Context()
    masked = mask_text(MARK.sub(r"\2", case), context)
    assert masked == MARK.sub(r"[\1]", case)
    assert mask_text(masked, context) == masked


def generate_number(rng, prefix, length):
    body = prefix + "".join(rng.choices("0123456789", k=length - len(prefix) - 1))
    return next(body + digit for digit in "0123456789" if passes_luhn(body + digit))


@pytest.mark.parametrize(
    "case", [*SECRETS, *HARMLESS, "«card:4242\n4242\n4242\n4242»", "Password:\n«password:sunshine»"]
)
def test_only_secrets_are_masked(case):
    assert_masked(case)


@pytest.mark.parametrize(
    ("earlier", "agent_reply", "case"),
    [
        ("", "What is the security code?", "it's «cvv:417»"),
        ("", "Please enter your PIN.", "«pin:9274»"),
        ("", "What's your password?", "«password:sunshine»"),
        ("", "What's your password?", "I don't know"),
        ("", "What's your card number?", "«card-part:4242 4242»"),
        ("", "What's your order number?", "«card:4242424242424242»"),
        ("", "What's your order number?", "4222222222222"),
        ("", "Please don't give card details or passwords here.", "4827"),
        ("my password is", "", "«password:open sesame»"),
        ("I forgot my password", "", "Do you deliver?"),
        ("my password is [password]", "", "ORD-1001"),
        ("my card number is", "", "«card-part:four two four two»"),
        ("my card number is [card-part]", "", "and then «card-part:4242»"),
        ("my card number is [card-part]", "", "my order is 4827"),
        ("my card number is [card-part]", "", "4827-1935-62"),
        ("[card]", "", "«expiry:12/28» «cvv:123»"),
        ("[card]", "", "«cvv:123»"),
        ("[card]", "What's your order number?", "1001"),
        ("[card]", "What's your order number?", "«cvv:123»"),
        ("", "Did you pay by card?", "4827"),
        ("", "Shall I help you reset your password?", "go on"),
        ("[card]", "", "415-555-0134"),
    ],
)
def test_context_decides_what_a_value_is(earlier, agent_reply, case):
    assert_masked(case, Context([earlier], agent_reply))


@pytest.mark.parametrize(
    ("earlier", "agent_reply", "text"),
    [
        (["3/4/88", "the first one"], "", "650 555 0111"),
        (["42/42/4242"], "", "4242 4242"),
        (["42424"], "What number can we reach you on?", "242 4242 4242"),
        (["424242"], "And your phone number?", "424 242 4242"),
    ],
)
def test_date_or_requested_phone_number_is_not_a_part_of_a_card(earlier, agent_reply, text):
    assert mask_text(text, Context(earlier, agent_reply)) == text


@pytest.mark.parametrize("agent_reply", ["", "What's your order number?"])
@pytest.mark.parametrize("split_index", range(4, 13))
def test_card_split_over_two_messages_is_masked(split_index, agent_reply):
    number = "4012888888881881"
    assert mask_text(number[split_index:], Context([number[:split_index]], agent_reply)) == "[card]"


def test_last_group_reveals_the_earlier_groups():
    context = Context(["Hello", "it's 4012", "eight eight eight eight", "8888"], "What's your order number?")
    spans = find_earlier_secrets("1881", context)
    assert list(map(replace_spans, context.earlier, spans, strict=True)) == [
        "Hello",
        "it's [card-part]",
        *["[card-part]"] * 2,
    ]
    assert mask_text("1881", context) == "[card]"
    assert mask_text("1882", context) == "1882"


@pytest.mark.parametrize(
    ("text", "expected"),
    [("it is four two, um", 6), ("4242 double", 0), ("my password is hun", 11), ("4 chairs please", None)],
)
def test_pending_secret_starts_at_an_unfinished_value(text, expected):
    assert find_pending_secret(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("My card is [card], CVV [cvv], and my password is [password]. Do you deliver?", "Do you deliver?"),
        ("カード番号は[card]です。送料はいくらですか？", "送料はいくらですか？"),
        ("Here is my card: [card] [expiry]", ""),
    ],
)
def test_removing_placeholders_leaves_the_rest_of_the_message(text, expected):
    assert remove_placeholders(text) == expected


def test_generated_cards_are_masked_in_any_notation():
    rng = random.Random(1)
    for _ in range(300):
        number = generate_number(rng, *rng.choice([("4", 16), ("52", 16), ("37", 15), ("3530", 16)]))
        groups = re.findall(".{1,4}", number)
        if rng.random() < 0.5:
            groups = [" ".join(DIGIT_WORDS[int(digit)] for digit in group) for group in groups]
        written = rng.choice([" ", "-", ", ", " um ", "\n", " / ", "\u200b"]).join(groups)
        template = rng.choice(["{}", "Please charge {} today", "Order 1001 is late. I paid with {}."])
        assert_masked(template.format(f"«card:{written}»"))


def test_generated_order_and_phone_numbers_with_valid_checksums_are_not_masked():
    rng = random.Random(2)
    for _ in range(200):
        amazon, number = generate_number(rng, "40", 17), generate_number(rng, "49", 13)
        assert_masked(f"Where is {amazon[:3]}-{amazon[3:10]}-{amazon[10:]}? I paid by card.")
        assert_masked(f"My order number is {number}")
        assert_masked(f"+{number[:2]} {number[2:5]} {number[5:]}")


def test_masking_is_idempotent_on_random_text():
    rng = random.Random(3)
    tokens = (
        "my card password is cvv pin order exp 4242 4242424242424242 123 12/28 four oh and , . x9!k は [card]".split()
    )
    for _ in range(1000):
        masked = mask_text(" ".join(rng.choices(tokens, k=rng.randint(1, 10))))
        assert mask_text(masked) == masked
