"""Order numbers: generation, extraction from typed or transcribed text, and formatting."""

import random
import re
from itertools import pairwise, product

from crosstalk.fields.aligned_text import MASK, mask_spans
from crosstalk.fields.base import ParseContext, format_groups
from crosstalk.fields.codes import STOP_WORDS, Candidate, find_candidates
from crosstalk.fields.cues import SELF_REPAIR
from crosstalk.fields.dictation import SPOKEN_OH, normalize_numbers
from crosstalk.fields.email_address import EmailField
from crosstalk.store.desk_models import normalize_order_number
from crosstalk.text.contact_formats import LETTER_POSTCODE_PATTERN
from crosstalk.text.numbers import DIGIT_HOMOPHONES

_MAX_KEYS = 12
_EMAIL_FIELD = EmailField("email", {})
_LABELED_POSTCODE = re.compile(
    rf"(?ai)(?:\b(?:zip(?: ?code)?|post(?:al)? ?code)\b|郵便番号|〒)\W*?(?:is |は)?[ :、]*"
    rf"(?:{LETTER_POSTCODE_PATTERN}|\d{{3}}-\d{{4}}|\d(?: ?\d){{3,4}}(?:-\d{{4}}|\d\d)?|(?:\w\b ?){{5,7}})"
)
_MULTIPLIER = re.compile(r"(?ai)(?<![\w-])\d{1,3}[x×](?![\w-])")
_ADJACENT_WORD = r"[A-Za-z]{1,6}"
_SECURE_RNG = random.SystemRandom()


def generate_order_number(rng: random.Random = _SECURE_RNG) -> str:
    """Return one of 3.5 billion random order numbers.

    It has no repeated adjacent digit and no leading zero, because STT drops the former and spreadsheets the latter.
    """
    digits = "0"
    for _ in range(10):
        digits += rng.choice("0123456789".replace(digits[-1], ""))
    return f"{digits[1:5]}-{digits[5:9]}-{digits[9:]}"


def extract_email(text: str) -> str | None:
    """Return the whole email address in `text`, typed or dictated, or None."""
    result = _EMAIL_FIELD.parse(text, ParseContext(), is_expected=False)
    return result.value if result else None


def mask_other_values(text: str, *, keep_lone_postcode: bool = False) -> str:
    """Return `text` without its email address, postcodes and multipliers such as "10x".

    An order number can have the form of a postcode. With `keep_lone_postcode`, an unlabelled postcode remains if the
    text has no other digit.
    """
    email = _EMAIL_FIELD.parse(text, ParseContext(), is_expected=False)
    text = mask_spans(text, [email.span] if email and email.status == "valid" else [])
    aligned = normalize_numbers(text)
    matches = [*_LABELED_POSTCODE.finditer(aligned.text), *_MULTIPLIER.finditer(aligned.text)]
    text = mask_spans(text, [aligned.get_source_span(*match.span()) for match in matches])
    masked_text = mask_spans(
        text, [match.span() for match in re.finditer(f"(?ai)(?<!-){LETTER_POSTCODE_PATTERN}(?!-)", text)]
    )
    return (
        text
        if keep_lone_postcode and not re.search(r"\d\d", normalize_numbers(masked_text).text.replace(" ", ""))
        else masked_text
    )


def select_best_candidate(candidates: list[Candidate]) -> Candidate | None:
    """Return the best of `candidates`: a labelled one, then the longest, then the last. None if there is none."""
    return max(
        reversed(candidates),
        key=lambda candidate: (candidate.has_label and len(candidate.characters) > 2, len(candidate.characters)),
        default=None,
    )


def extract_order_keys(text: str) -> list[str]:
    """Return up to `_MAX_KEYS` order keys that `text` may denote, most probable first.

    The keys are alternative parses of `text`. No digit is ever substituted, so a near miss cannot find another order.
    """
    masked_text = mask_other_values(text, keep_lone_postcode=True)
    candidates = find_candidates(masked_text)
    if not (candidate := select_best_candidate(candidates)):
        return [key] if (key := normalize_order_number(masked_text)) and len(text.split()) == 1 else []
    variants = [candidate.groups]
    for first, second in pairwise(candidates):
        if candidate in (first, second) and SELF_REPAIR.fullmatch(first.get_text_until(second)):
            is_restart = len(second.characters) >= len(first.characters) - 1
            variants = [second.groups] if is_restart else _apply_self_repair(first.groups, second.groups)
    groups = variants[0]
    if len(groups) > 1 and groups[0].lower() in ("a", "i", SPOKEN_OH):  # "it's a 4827", "oh, 4827"
        variants.append(groups[1:])
    if len(groups) > 1 and groups[-1].isalpha():
        variants.append(groups[:-1])
    if len(groups) > 1 and re.search(r", \d{5}$", candidate.text[: candidate.end]):  # "1001, 94107" adds a ZIP code
        variants.append(groups[:-1])
    # The letters of a number look like words in lower case: "ord 1001", "1001 uk", "so 1001".
    prefix = re.search(rf"(?<!')\b({_ADJACENT_WORD})[^\w{MASK}]*$", candidate.text_before[-12:])
    if prefix:
        is_probable = len(prefix[1]) <= 4 and prefix[1].lower() not in STOP_WORDS
        variants.insert(0 if is_probable else len(variants), (prefix[1], *groups))
        if len(groups[0]) == 1 and (digit := DIGIT_HOMOPHONES.get(prefix[1].lower())):  # "for eight two seven"
            variants.append((digit, *groups))
    if suffix := re.match(rf"[ ._/-]*({_ADJACENT_WORD})\b(?!')", candidate.text_after):
        variants += [(*groups, suffix[1]), *([(prefix[1], *groups, suffix[1])] if prefix else [])]
    # Last, a short answer is tried as it is written, which finds a number of any form.
    if written := re.fullmatch(
        r"(?ai)(?:.*\b(?:order|number|is|it'?s)\b\W*)?([a-z\d][a-z\d ./-]{0,23}?)\W*", text[-80:]
    ):
        variants += [(normalize_order_number(written[1]),)] * bool(re.search(r"\d", written[1]))
    keys = [key for variant in variants for key in _expand_zero_or_letter("".join(variant).upper())]
    return list(dict.fromkeys(keys))[:_MAX_KEYS]


def _apply_self_repair(groups: tuple[str, ...], repair: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Return `groups` with `repair` replacing the last group, and with it replacing as many final characters."""
    return [(*groups[:-1], *repair), ("".join(groups)[: -len("".join(repair))], *repair)]


def _expand_zero_or_letter(characters: str) -> list[str]:
    """Return the variants of `characters` with each O or spoken "oh" as a zero or a letter, most probable first."""
    segments = re.split(f"([O{SPOKEN_OH}])", characters)
    if not re.search("[A-NP-Z]", characters):
        return ["".join(segments).replace(SPOKEN_OH, "0").replace("O", "0"), characters.replace(SPOKEN_OH, "O")]
    choices = [
        ("O", "0") if segment == "O" else ("0", "O") if segment == SPOKEN_OH else (segment,) for segment in segments[:5]
    ]
    return ["".join((*chosen, *segments[5:])).replace(SPOKEN_OH, "0") for chosen in product(*choices)]


def format_order_key(key: str, language: str, *, spoken: bool) -> str:
    """Return `key` for a reply. If `spoken`, it is in groups of four separate characters, so TTS reads each digit."""
    return format_groups([key[index : index + 4] for index in range(0, len(key), 4)], language) if spoken else key
