"""Removing markup from a whole reply. `test_text_chunker.py` covers streams."""

import pytest

from crosstalk.text.markup import strip_markup


@pytest.mark.parametrize(
    "text",
    [
        "3~5 days or 6 ~ 8, in ~2 weeks",
        "120*80*75 cm, 120 * 80, 120cm*80cm, 120 *80 or 2**3",
        "幅120*奥行80で、3~5日です",
        "> 5 kg is extra, and <2 kg is free",
        "+ $5 shipping",
        "-5 °C",
        "12. That is all we have.",
        "first_name@example.com, _sales@example.com or SKU_10_20",
        "Press * or dial *67.",
        "A 4* hotel, rated 5★ or ★★★★☆",
        "R&D [1] costs 5 < 6",
    ],
)
def test_symbols_that_carry_a_fact_are_kept(text):
    assert strip_markup(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**3**~**5** days, *120*80* and **120**\\*80", "3~5 days, 120*80 and 120*80"),
        ("**120***80 or **120** * **80**", "120*80 or 120 * 80"),
        ("***All*** __of__ _it_ is `a_b * 2`", "All of it is a_b * 2"),
        ("価格は**1,200円**、*2*個です", "価格は1,200円、2個です"),
        ("Buy 2 *3-seat* sofas", "Buy 2 3-seat sofas"),
        ("~~$50~~ **$40**", "(was $50) $40"),
        ("~~5,000円~~4,000円", "（変更前は5,000円）4,000円"),
        ("## Sizes\n- 5\n* 200\n\n---\n> Done!", "Sizes. 5. 200. Done!"),
        ("| Qty | Price |\n|---|--:|\n| 5 | 200 |", "Qty, Price. 5, 200"),
        ("5<br>200, 5<b>200</b>, 5[2](http://a.b/c_(d)), 5🙂200", "5, 200, 5 200, 5 2, 5, 200"),
        ("10<sup>2</sup> &euro;5 &lt;3", "10^2 €5 <3"),
        ('Wait <break time="3s"/>for <help@example.com>', "Wait for help@example.com"),
        ("✅ Done 🎉! $50 ➡️ $40. Waterproof: ❌", "Done! $50 → $40. Waterproof: ❌"),
        ("1️⃣ Pay", "1 Pay"),
        ("```\n42\n```", "42."),
    ],
)
def test_markup_is_removed_without_merging_or_losing_values(text, expected):
    assert strip_markup(text) == expected
