"""Splitting an LLM's text stream into chunks for TTS."""

import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosstalk.voice.text_chunker import MAX_CHUNK_LENGTH, TextChunker


def split_chunks(text, step=1):
    """Stream `text` in parts of length `step`, and return each urgent chunk with the length streamed before it."""
    chunker, results = TextChunker(), []
    for index in range(0, len(text) + step, step):
        chunker.add_text(text[index : index + step])
        chunker.is_complete = index >= len(text)
        while chunk := chunker.pop_chunk(urgent=True):
            results.append((chunk, index + step))
    return results


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It is $3.50 in all. Ask Dr. Lee.", ["It is $3.50 in all.", "Ask Dr. Lee."]),
        ("That is **very good** news. It is $1,200.", ["That is very good news.", "It is $1,200."]),
        ("**Good news, friend.** It left.", ["Good news,", "friend.", "It left."]),
        ("Well, it left at 10:30 a.m. today.", ["Well, it left at 10:30 a.m. today."]),
        ("# Plan\n1. Walk\n- Eat 🍣", ["Plan.", "1. Walk.", "Eat"]),
        ("See [returns, etc. here](https://example.com/a.b) now.", ["See returns, etc. here now."]),
        ("No. Order No. 5 is by J. Smith.", ["No.", "Order No. 5 is by J. Smith."]),
    ],
)
def test_streamed_text_is_split_at_boundaries_without_markup(text, expected):
    assert [chunk for chunk, _ in split_chunks(text)] == expected


def test_first_japanese_chunk_is_one_clause():
    assert split_chunks("ご注文の商品は、明日お届けします。")[0] == ("ご注文の商品は、", 8)


def test_remainder_is_one_chunk_unless_urgent():
    chunker = TextChunker()
    chunker.add_text("Good news, it left. It is in Leeds. It comes")
    assert chunker.pop_chunk(urgent=True) == "Good news,"
    assert chunker.pop_chunk(urgent=False) is None
    chunker.add_text(" today.")
    chunker.is_complete = True
    assert chunker.pop_chunk(urgent=False) == "it left. It is in Leeds. It comes today."


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text("ab ,.?[。\nあ", max_size=1200), st.integers(1, 500))
def test_chunks_keep_every_letter_and_respect_length_limit(text, step):
    chunks = [chunk for chunk, _ in split_chunks(text, step)]
    assert [*filter(str.isalpha, "".join(chunks))] == [*filter(str.isalpha, text)]
    assert all(len(chunk) <= MAX_CHUNK_LENGTH for chunk in chunks)


def test_phrase_with_punctuation_is_not_split():
    chunker = TextChunker()
    chunker.phrases = ["oak, ash & co"]
    chunker.add_text("This is Oak,")
    assert chunker.pop_chunk(urgent=True) is None
    chunker.add_text(" Ash & Co, in Leeds")
    assert chunker.pop_chunk(urgent=True) == "This is Oak, Ash & Co,"


VALUE_FORMATS = """
{}~{} days;{} ~ {};~{} kg;{}*{} cm;{}*{}*{};{} * {};{}cm*{}cm;{} x {} in. x {};{} – {};Mon – Fri;Mon. - Fri.
;{}.299,50 €;{} 299,50 €;$1,299.{};Rs. {};{}/{}/2027;March {}, 2027;Jan. {};Fri., Mar. {};{}:30 a.m. – {} p.m.
;{} ft. {} in;ext. {};number: {};+44 20 7946 09{};(415) 555-01{};a_{}@example.com;https://example.com/a_{}?b=c,d
;{}〜{}日;{}：30;{}、000円;幅{}*奥行{}""".replace("\n", "").split(";")
EMPHASIS_FORMATS = ["{}", "{}", "**{}**", "*{}*", "__{}__", "`{}`", "[{}](https://example.com/7)", "<b>{}</b>"]
SEPARATORS = [
    " and then the next one ",
    " is all that we have for you ",
    ", or ",
    ". Also ",
    "\n- ",
    " 🙂 ok ",
    "です。",
]


@pytest.mark.parametrize("seed", range(4))
def test_no_value_is_changed_or_split_by_any_markup_or_chunking(seed):
    generator = random.Random(seed)
    for _ in range(50):
        formats = generator.choices(VALUE_FORMATS, k=generator.randint(1, 12))
        values = [value_format.format(*generator.sample(range(10, 29), 3)) for value_format in formats]
        separators = generator.choice([SEPARATORS, SEPARATORS[:2]])  # the second has no clause boundary
        text = "".join(
            generator.choice(separators) + generator.choice(EMPHASIS_FORMATS).format(value) for value in values
        )
        chunker, chunks, index = TextChunker(), [], 0
        while not chunker.is_complete:
            chunker.add_text(text[index : (index := index + generator.choice([1, 1, 2, 5, 40]))])
            chunker.is_complete = index >= len(text)
            while chunk := chunker.pop_chunk(urgent=generator.random() < 0.8):
                chunks.append(chunk)
        remainder = "\n".join(chunks)
        assert re.findall(r"\d+", remainder) == re.findall(r"\d+", " ".join(values)), text
        for value in values:
            before, found, remainder = remainder.partition(value)
            assert found, (value, text, chunks)
            assert not re.search(r"[*_`<\[]", before), (text, chunks)
