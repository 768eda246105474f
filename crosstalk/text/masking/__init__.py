"""Find and mask card numbers, expiry dates, security codes, PINs and passwords, in linear time."""

import re
from collections.abc import Iterable
from dataclasses import replace

from crosstalk.text.masking.cues import CUE_WINDOW, Cues, is_filler
from crosstalk.text.masking.numerals import find_runs, join_digits
from crosstalk.text.masking.passwords import find_passwords, find_pending_password
from crosstalk.text.masking.payment import find_payment_secrets, find_split_card
from crosstalk.text.masking.spans import NO_CONTEXT, PLACEHOLDER, Context, Span, normalize_text, replace_spans

__all__ = [
    "Context",
    "Span",
    "find_card_fragments",
    "find_earlier_secrets",
    "find_pending_secret",
    "find_secrets",
    "has_placeholder",
    "mask_text",
    "remove_placeholders",
    "replace_spans",
]

_MAX_PASSES = 4
_LABEL_WORD = (
    r"my|the|our|its|it's|here's|here|this|new|old|current|account|login|credit|debit|card|visa|mastercard|amex|number"
    r"|no|details|cvv2?|cvc|security|code|pin|exp|expiry|expires|expiration|date|valid|thru|on|back|password|passphrase"
    r"|passcode|pw|pwd|is|was|are|um|uh"
)
_DECLARATION = re.compile(
    rf"(?:\b(?:and|with) )?(?:\b(?:{_LABEL_WORD})\b[ :=,#]{{0,3}}"
    r"|(?:私の|クレジット|カードの?|番号|セキュリティー?コード|暗証|有効期限|パスワード)"
    rf"[はが:： ]{{0,2}}){{0,10}}[\"「]?{PLACEHOLDER.pattern}[\"」]?(?:です|で)?[ .,;。、]*",
    re.IGNORECASE | re.ASCII,
)


def find_secrets(text: str, context: Context = NO_CONTEXT) -> list[Span]:
    """Return the secrets in `text`, sorted and disjoint. A placeholder is not a secret."""
    cues, normalized = Cues.from_context(context), normalize_text(text)
    spans: list[Span] = []
    for _ in range(_MAX_PASSES):  # one secret is the cue for the next
        payment_secrets = list(find_payment_secrets(normalized, cues))
        normalized = replace_spans(normalized, payment_secrets, markers=True)
        passwords = _merge_spans(find_passwords(normalized, text, cues))
        normalized = replace_spans(normalized, passwords, markers=True)
        if not (payment_secrets or passwords):
            break
        spans += payment_secrets + passwords
    return _merge_spans(spans)


def find_earlier_secrets(text: str, context: Context) -> list[list[Span]]:
    """Return, for each message of `context.earlier`, the spans that only `text` shows to be secrets."""
    cues = Cues.from_context(context)
    split = find_split_card(normalize_text(text), cues)
    spans = split[1] if split else []
    result: list[list[Span]] = [[] for _ in context.earlier]
    for index in range(-len(spans), 0):
        offset = len(context.earlier[index]) - len(cues.earlier[index])
        result[index].append(replace(spans[index], start=spans[index].start + offset, end=spans[index].end + offset))
    return result


def find_pending_secret(text: str, context: Context = NO_CONTEXT) -> int | None:
    """Return the index from which the end of the unfinished `text` may become a secret, or None."""
    normalized = normalize_text(text)
    starts = [find_pending_password(normalized, Cues.from_context(context))]
    if runs := find_runs(normalized):
        tail = re.sub(r"\b(?:double|triple|treble|to|too|for)\W*$", "", normalized[runs[-1][-1].end :][:CUE_WINDOW])
        starts.append(runs[-1][0].start if is_filler(tail) else None)
    return min((start for start in starts if start is not None), default=None)


def find_card_fragments(text: str, card_text: str) -> list[Span]:
    """Return the numbers in `text` that repeat four or more consecutive digits of the numbers in `card_text`."""
    card_digits = "".join(map(join_digits, find_runs(normalize_text(card_text))))
    return [
        Span(run[0].start, run[-1].end, "card-part")
        for run in find_runs(normalize_text(text))
        if len(digits := join_digits(run)) >= 4 and digits in card_digits
    ]


def mask_text(text: str, context: Context = NO_CONTEXT) -> str:
    """Return `text` with a placeholder for each secret. Masking the result again changes nothing."""
    return replace_spans(text, find_secrets(text, context))


def has_placeholder(text: str) -> bool:
    """Return whether `text` contains a placeholder such as "[card]"."""
    return bool(PLACEHOLDER.search(text))


def remove_placeholders(text: str) -> str:
    """Return the masked `text` without its placeholders and the words that introduce them, such as "my PIN is"."""
    remainder = re.sub(r"^(?:and|also|so)\b\W*", "", _DECLARATION.sub("", text).strip(), flags=re.IGNORECASE)
    return (
        ""
        if is_filler(normalize_text(remainder)) and not re.search(r"(?i)\b(?:yes|no)\b|はい", remainder)
        else remainder
    )


def _merge_spans(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start < merged[-1].end:
            merged[-1] = replace(merged[-1], end=max(span.end, merged[-1].end))
        else:
            merged.append(span)
    return merged
