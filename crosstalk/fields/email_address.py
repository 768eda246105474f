"""Email addresses, typed or dictated, and contacts that are either an email address or a phone number."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rapidfuzz import fuzz

from crosstalk.fields.aligned_text import AlignedText, Span
from crosstalk.fields.base import Field, ParseContext, ParseRequest, ParseResult, format_groups
from crosstalk.fields.cues import CORRECTION_CUE, FUNCTION_WORDS, is_negated
from crosstalk.fields.dictation import LETTER_BY_READING, normalize_numbers, normalize_spelling
from crosstalk.fields.phone import PhoneField
from crosstalk.fields.value_types import Email

_SYMBOLS = {
    "at sign": "@", "at symbol": "@", "at": "@", "dot": ".", "period": ".", "point": ".", "full stop": ".",
    "underscore": "_", "under score": "_", "dash": "-", "hyphen": "-", "minus": "-", "plus": "+",
}  # fmt: skip
_JAPANESE_WORDS = {
    "アットマーク": "@", "アット": "@", "ドット": "dot", "アンダーバー": "_", "アンダースコア": "_", "ハイフン": "-",
    "ジーメール": "gmail", "ヤフー": "yahoo", "ドコモ": "docomo", "アイクラウド": "icloud", "コム": "com",
    "ネット": "net", "ジェイ": "j", **LETTER_BY_READING,
}  # fmt: skip
_JAPANESE_WORD = "|".join(sorted(_JAPANESE_WORDS, key=len, reverse=True))
_PRONOUNCED_LABELS = frozenset("gmail yahoo hotmail outlook icloud example com net org".split())
_CARRIER_WORDS = FUNCTION_WORDS - {"will", "may"} | {"address", "mail", "reach", "contact", "write"}

_LETTER = r"[a-z\dà-öø-ÿ]"
_WRITTEN_ADDRESS = re.compile(rf"(?i)(?<![a-z\d._%+'-]){_LETTER}(?:{_LETTER}|[._%+'-])*@{_LETTER}+(?:[.-]+{_LETTER}+)+")
_DICTATED_PREFIX = re.compile(r"(?i)(?:\b(?:dot|underscore|dash|hyphen)|(?<![\w'])\w \w) $")
_DOMAIN = re.compile(r" *((?:[a-z\d-]++,? ?){1,30}?(?: ?\. ?(?:[a-z]\b(?: [a-z]\b)+|[a-z\d-]{2,})){1,4})", re.ASCII)
_TOKEN = re.compile(r"[a-z\d]+(?:'[a-z]+)?|\S")
_EMAIL_LABEL = re.compile(r"(?i)\be-? ?mail\b|メール|メアド")
_WORD = r"(?:(?:g|hot) mail|(?:[a-z] )+[a-z]|[a-z\d]+)\b"
_WORD_REPLACEMENTS = (
    re.compile(rf"(?<![\w'])(?P<new>{_WORD}),? (?:not|instead of) \.? ?(?P<old>{_WORD})"),
    re.compile(rf"\bnot \.? ?(?P<old>{_WORD})[,;]? (?:it'?s |but )?\.? ?(?P<new>{_WORD})"),
)
_INSTRUCTION = re.compile(r"\b(?:all )?(?:(?:one|1) word|lower ?case|no spaces?|the (?:number|letter|digit)s?)\b,?")


class EmailField(Field):
    """An `Email`. Its draft is the characters so far."""

    kind = "email"

    def format_value(self, value: Any, context: ParseContext) -> str:
        if not context.spoken:
            return str(value)
        parts = [
            context.get_message(f"symbol.{ord(part):x}")
            if part in _SYMBOLS.values()
            else part
            if part in _PRONOUNCED_LABELS
            else format_groups(re.findall(r".{1,3}(?:.$)?", part.upper()), context.language)
            for part in re.findall(r"[@._+-]|[^@._+-]+", str(value))
        ]
        return context.get_message("group_separator").join(parts)

    def _parse(self, request: ParseRequest) -> ParseResult | None:
        source = AlignedText.from_source(request.text)
        written = [
            match
            for match in _WRITTEN_ADDRESS.finditer(source.text)
            if not is_negated(source.text, *match.span())
            and not _DICTATED_PREFIX.search(source.text[max(match.start() - 12, 0) : match.start()])
        ]
        if written and not re.match(r" dot\b", source.text[written[-1].end() :]):
            return self._build_result(written[-1][0], request.context, source.get_source_span(*written[-1].span()))
        aligned = _normalize_symbols(request.text)
        return (
            self._parse_dictated_address(request, aligned)
            or self._replace_word(request, aligned)
            or self._parse_fragment(request, aligned)
        )

    def _replace_word(self, request: ParseRequest, aligned: AlignedText) -> ParseResult | None:
        """Return the current address with one word replaced, as in "it's hotmail, not outlook"."""
        parts = re.split(r"([@._+-])", request.current or "")
        for pattern in _WORD_REPLACEMENTS:
            match = pattern.search(aligned.text)
            if not match or match["new"] in _CARRIER_WORDS:
                continue
            old, new = (match[group].replace(" ", "") for group in ("old", "new"))
            if parts.count(old) == 1:
                parts[parts.index(old)] = new
                return self._build_result("".join(parts), request.context, aligned.get_source_span(*match.span()))
        return None

    def _parse_dictated_address(self, request: ParseRequest, aligned: AlignedText) -> ParseResult | None:
        """Return the result for the last domain in the text. A missing local part is the draft's or the current one."""
        text, previous = aligned.text, request.draft or request.current or ""
        for index in reversed([match.start() for match in re.finditer("@", text)][-5:]):
            domain = _DOMAIN.match(text[index + 1 : index + 120])
            if not domain or any(len(word) > 2 and word in FUNCTION_WORDS for word in domain[1].split()):
                continue
            if not re.search(r"\.[a-z]{2,}$", domain_text := re.sub("[ ,]", "", domain[1])):
                continue
            local_part, start = _read_local_part(text, index)
            if request.draft and "@" not in request.draft and not local_part.startswith(request.draft):
                is_continued = len(local_part) < 3 or fuzz.ratio(local_part, request.draft) < 60
                local_part = request.draft * (is_continued and not CORRECTION_CUE.search(text)) + local_part
            if local_part := local_part or previous.partition("@")[0]:
                span = aligned.get_source_span(start, index + 1 + domain.end())
                return self._build_result(f"{local_part}@{domain_text}", request.context, span)
        return None

    def _parse_fragment(self, request: ParseRequest, aligned: AlignedText) -> ParseResult | None:
        """Return the result for a part of an address, which continues the draft or corrects the current value."""
        text, context = (
            aligned.text.rstrip(" ;!。").removesuffix("です").removesuffix(" please").rstrip(" ,"),
            request.context,
        )
        fragment, start = _read_local_part(text, len(text), symbols="._+-@")
        if not fragment.strip("@"):
            return None
        span = aligned.get_source_span(start, len(text))
        has_label, is_correction = _EMAIL_LABEL.search(request.text), CORRECTION_CUE.search(text)
        if request.current and not request.draft:
            local_part, _, domain = request.current.partition("@")
            if fragment.startswith(".") and fragment[1:].replace(".", "").isalpha():
                return self._build_result(f"{local_part}@{domain.partition('.')[0]}{fragment}", context, span)
            if is_correction and re.fullmatch(r"[a-z]+(?:\.(?:com|net|org|edu|co\.\w\w))", fragment):
                return self._build_result(f"{local_part}@{fragment}", context, span)
            is_similar = fuzz.ratio(fragment, local_part) >= 60
            if (
                "@" not in fragment
                and is_similar
                and (has_label or request.is_expected or (is_correction and " " in text[start:]))
            ):
                return self._build_result(f"{fragment}@{domain}", context, span)
        is_spelled = re.search(r"\b\w \w \w\b|\w ?[._@]", text[start:]) and re.search("[a-z]", fragment)
        is_whole_message = not re.search(r"[a-z]", re.sub(r"\b(?:it's|its|it is|yes|sure|ok|okay)\b", "", text[:start]))
        if not ((request.is_expected and (is_spelled or is_whole_message)) or (has_label and is_spelled)):
            return None
        if request.draft and not is_correction and not ("@" in fragment[1:] and "@" in request.draft):
            lacks_at_sign = "@" not in request.draft + fragment and re.search(r"\w\.(?:com|net|org|co|jp)\b", fragment)
            fragment = request.draft + "@" * bool(lacks_at_sign) + fragment
        if re.search(r"@.+\.\w", fragment):
            return self._build_result(fragment, context, span)
        if context.spoken or " " in text[start:] or fragment.endswith("@"):
            return self._ask_remainder(context, "email", span, fragment, heard=self.format_value(fragment, context))
        return self.build_rejection(context, "email", span, fragment if "@" in fragment else None)

    def _build_result(self, address: str, context: ParseContext, span: Span) -> ParseResult:
        try:
            return ParseResult("valid", str(Email.validate(address)), span)
        except ValueError:
            return self.build_rejection(context, "email", span)


class ContactField(Field):
    """A `PhoneNumber | Email`. It accepts a number without an area code, since any contact is better than none."""

    kind = "contact"

    def __init__(self, name: str, schema: Mapping[str, Any]) -> None:
        super().__init__(name, schema)
        self._phone, self._email = PhoneField("phone", {}), EmailField("email", {})

    def format_value(self, value: Any, context: ParseContext) -> str:
        return (self._email if "@" in value else self._phone).format_value(value, context)

    def _parse(self, request: ParseRequest) -> ParseResult | None:
        def parse_as(field: Field, is_expected: bool) -> ParseResult | None:
            draft, current = (
                value if value and bool(re.match(r"[+\d][\d -]*(?:$|ext)", value)) == (field is self._phone) else None
                for value in (request.draft, request.current)
            )
            return field._parse(replace(request, is_expected=is_expected, draft=draft, current=current))

        # An ordinary word must not begin an email address, because the answer may be more of the customer's message.
        is_email_likely = re.search(r"(?i)@|\b(?:[a-z] ){3}|\bdot\b", request.text + " ") or (
            request.draft and not request.draft.lstrip("+").isdigit()
        )
        email = parse_as(self._email, request.is_expected and bool(is_email_likely))
        phone = parse_as(self._phone, request.is_expected)
        phone = phone and self._phone.accept_local_number(phone, request.context)
        results = sorted(filter(None, (email, phone)), key=lambda result: result.span)
        valid = [result for result in results if result.status == "valid"]
        if len(valid) == 2 and valid[0].span[1] > valid[1].span[0]:  # the digits are part of the email address
            return email
        return valid[-bool(CORRECTION_CUE.search(request.text))] if valid else email or phone


def _normalize_symbols(text: str) -> AlignedText:
    """Return `text` in lower case, with symbols for their names and ";" for a full stop that ends a sentence."""
    aligned = normalize_spelling(normalize_numbers(text, convert_ordinals=False))
    aligned = aligned.substitute(_JAPANESE_WORD, lambda match: f" {_JAPANESE_WORDS[match[0]]} ")
    aligned = aligned.substitute("[A-Z]", lambda match: match[0].lower()).substitute(_INSTRUCTION, "")
    aligned = aligned.substitute(r"\b(no|sorry|yes|it's|its),? (?=(?:dot|at)\b)", r"\1 : ")
    aligned = aligned.substitute(r"(?<![\w'])[a-z](?:[-.] ?[a-z]\b){2,}\.?(?!\w)", lambda m: re.sub(r"[-.]", " ", m[0]))
    aligned = aligned.substitute(r"\.(?= |$)", ";").substitute(r"(?<=\d )oh\b|\boh(?= \d)", "0")
    aligned = aligned.substitute(rf"[,;]? ?\b({'|'.join(_SYMBOLS)})\b,?", lambda match: f" {_SYMBOLS[match[1]]}")
    return aligned.substitute("[、・]", " ").substitute(" {2,}", " ")


def _read_local_part(text: str, end: int, symbols: str = "._+-") -> tuple[str, int]:
    """Return the characters that are dictated directly before index `end` of `text`, and the index of the first."""
    tokens = list(_TOKEN.finditer(text, max(end - 200, 0), end))
    parts: list[str] = []
    start = end
    for index in reversed(range(len(tokens))):
        token, previous = tokens[index][0], tokens[index - 1][0] if index else ""
        if token == "," and len(previous) == 1 and parts and len(parts[-1]) == 1:
            continue
        is_joined = (parts and parts[-1] in "._+-") or (previous and previous in "._+-")
        is_word = token.isascii() and token.isalnum() and (len(token) == 1 or is_joined or token not in _CARRIER_WORDS)
        is_whole_local_part = not parts and not previous and text[end : end + 1] == "@" and token.isalpha()
        if not (is_word or token in symbols or (is_whole_local_part and token in ("hello", "help", "hi", "me"))):
            break
        if len(token) > 2 and len(parts) > 2 and fuzz.ratio(token, "".join(reversed(parts))) >= 70:
            break  # the word that the following letters spell
        parts.append(token)
        start = tokens[index].start()
    return "".join(reversed(parts)), start
