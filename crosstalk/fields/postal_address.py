"""Postal addresses in English and Japanese. An address is complete with a house number and a street."""

import re
from dataclasses import replace
from typing import Any

import usaddress
from num2words import num2words

from crosstalk.fields.aligned_text import AlignedText, Span
from crosstalk.fields.base import Field, ParseContext, ParseRequest, ParseResult, format_groups
from crosstalk.fields.cues import CORRECTION_CUE, FUNCTION_WORDS, SELF_REPAIR, find_selected_index, is_negated
from crosstalk.fields.dictation import normalize_numbers, normalize_spelling
from crosstalk.fields.temporal_patterns import find_date_mentions
from crosstalk.text.contact_formats import LETTER_POSTCODE_PATTERN
from crosstalk.text.scripts import COMMON_KANJI, JAPANESE_LETTERS, KATAKANA

_MAX_ADDRESS_LENGTH = 200
_STREET_TYPES = """street st road rd avenue ave lane ln drive dr boulevard blvd way court ct place pl close terrace
crescent circle square highway hwy parkway pkwy trail gardens grove row mews alley plaza loop broadway walk""".split()
_STATE = (
    "alabama|alaska|arizona|arkansas|california|colorado|connecticut|delaware|florida|georgia|hawaii|idaho|illinois"
    "|indiana|iowa|kansas|kentucky|louisiana|maine|maryland|massachusetts|michigan|minnesota|mississippi|missouri"
    "|montana|nebraska|nevada|new (?:hampshire|jersey|mexico|york)|(?:north|south) (?:carolina|dakota)|ohio|oklahoma"
    "|oregon|pennsylvania|rhode island|tennessee|texas|utah|vermont|(?:west )?virginia|washington|wisconsin|wyoming"
)
_UNIT = r"(?:(?:apartment|apt|flat|unit|suite|ste|floor|room)\b\.?(?: number)? ?#?|#) ?(?:\d+ ?[a-z]?|[a-z]\d*)\b"
_STREET_WORD = (
    rf"(?:(?!(?:{'|'.join(sorted(FUNCTION_WORDS - {'may', 'second', 'great', 'back', 'well', 'will'}))})\b)"
    r"(?:[^\W\d_]|\d+(?=st|nd|rd|th))(?:[^\W\d_]|['-])*\.?)"
)
_HOUSE_NUMBER = r"(?<![\w:$/-])\d{1,6}(?:[/-]\d{1,4})?[a-z]?"
_STREET = rf"(?:(?:the )?(?:{_STREET_WORD} ){{1,4}}?(?:{'|'.join(_STREET_TYPES)})|broadway)\b"
_STREET_LINE = re.compile(rf"(?i)(?:{_UNIT},? )?(?:{_HOUSE_NUMBER},? {_STREET}|\bp\.? ?o\.? box \d+)")
_UNTYPED_STREET_LINE = re.compile(rf"(?i){_HOUSE_NUMBER},? {_STREET_WORD}(?<=\w{{3}})")
_POSTCODE = rf"(?:\b\d{{5}}(?:-\d{{4}})?\b|{LETTER_POSTCODE_PATTERN})"
_CONNECTIVE = re.compile(
    r"(?i)[ ,.]*\b(?:(?:and )?(?:the |my )?(?:zip(?: ?code)?|post(?:al)? ?code|city|town|state)(?: is|'s|:)"
    r"|(?:and )?(?:the )?(?:zip(?: ?code)?|post(?:al)? ?code)|(?:and )?(?:that's|it's|that is) in|(?-i:in))\b,?(?= \w)"
)
_LOCALITY_LABEL = re.compile(
    r"(?i)\b(?:city|town|state|zip|post(?:al)? ?code|(?:that'?s|it'?s|that is|it is) in)\b|^in "
)
_SPELLING_REMARK = re.compile(
    r"(?i),? ?\b(?:(?:and )?(?:that'?s|it'?s|which is) )?"
    r"(?:(?:all )?[123] (?:separate )?words?\b|(?:\w+ )??spelled out\b(?: [a-z]\b)*)"
    r"|,? (?:that'?s|spelled)(?: [a-z]\b){3,}"
)
_INVALID_ZIP_CODE = re.compile(rf"(?i)(.*\b(?:{_STATE})),? (\d{{1,4}}|\d{{6,8}})")
_ADDRESS_LABEL = re.compile(r"(?i)(?<!mail )\baddress(?: is|'s|:)|\b(?:live at|(?:send|ship|deliver) (?:it )?to)\b")
_CARRIER = re.compile(
    r"(?i)(?:\W|\b(?:yes|yeah|no|sorry|sure|ok|okay|it'?s|it is|that's|make it|number|on|and|then|it|is)\b)*"
)
_TAIL_TOKEN = re.compile(rf"(?i)(?:,|(?<=\b\w\w)\.|(?<=\bave)\.)? ?(?:{_UNIT}|{_POSTCODE}|([^\W_][\w'-]*))")

_HIRAGANA_MUNICIPALITY = (
    "あきる野|あさぎり|あま|あわら|いすみ|いちき串木野|いなべ|いの|いわき|うきは|うるま|えびの|えりも|おいらせ|おおい"
    "|かすみがうら|かつらぎ|かほく|さいたま|さくら|さつま|さぬき|すさみ|せたな|たつの|つがる|つくば|つくばみらい|つるぎ"
    "|ときがわ|にかほ|ひたちなか|ふじみ野|まんのう|みどり|みなかみ|みなべ|みやき|みやこ|みやま|みよし|むかわ|むつ"
    "|伊豆の国|隠岐の島|紀の川|新ひだか|東かがわ|東みよし|日の出|南あわじ|南さつま"
)
"""The municipalities with hiragana in their names. Any other hiragana before an address is not a part of it."""
_JAPANESE_ADDRESS = re.compile(
    rf"(?:〒? ?\d{{3}}-?\d{{4}}[ 、]*)?(?:{_HIRAGANA_MUNICIPALITY}|[{COMMON_KANJI}{KATAKANA}]{{1,8}})"
    r"[都道府県市区町村郡]"
    rf"[{JAPANESE_LETTERS}\d A-Za-z-]{{0,80}}?(?=です|でお願い|[にへ](?:お願い|送|届|変更|して)|まで|[、。!¦]|$)"
)


class AddressField(Field):
    """A `PostalAddress`.

    Its draft is a house number, a street, a list of readings, or an "address" with the "digits" of its ZIP code so far.
    """

    kind = "address"

    def format_value(self, value: Any, context: ParseContext) -> str:
        if not context.spoken:
            return str(value)
        return re.sub(
            rf"(?ai){_POSTCODE}|\b\d{{3}}-\d{{4}}\b|\b\d{{3,}}\b", lambda m: " ".join(re.findall(r"\w", m[0])), value
        )

    def validate(self, value: Any, context: ParseContext) -> ParseResult:
        # An LLM has delimited the address already, and it may have the format of any country.
        if (
            isinstance(value, str)
            and len(value) <= _MAX_ADDRESS_LENGTH
            and re.search(r"\d", value)
            and re.search(r"[^\W\d_]{3}", value)
        ):
            return ParseResult("valid", " ".join(value.split()))
        return super().validate(value, context)

    def _parse(self, request: ParseRequest) -> ParseResult | None:
        result = self._continue_zip_code(request)
        result = result or self._parse_address(
            replace(request, draft=None) if isinstance(request.draft, dict) else request
        )
        if not (result and result.status == "valid" and (match := _INVALID_ZIP_CODE.fullmatch(result.value))):
            return result
        address, digits = match.groups()
        if len(digits) > 5:
            return self._ask_remainder(request.context, "zip_code", result.span, {"address": address, "digits": ""})
        heard = format_groups([digits], request.context.language) if request.context.spoken else digits
        draft = {"address": address, "digits": digits}
        return self._ask_remainder(request.context, "zip_code_rest", result.span, draft, heard=heard)

    def _continue_zip_code(self, request: ParseRequest) -> ParseResult | None:
        """Return the address so far with the digits of the text, if it ends in a state and lacks its ZIP code."""
        draft = request.draft if isinstance(request.draft, dict) else {}
        address, span = draft.get("address") or request.current or "", (0, len(request.text))
        if not re.search(rf"(?i)\b(?:{_STATE})$", address):
            return None
        text = _normalize_text(request.text).text
        text = text[_skip_carrier(text, 0) :].strip(" .!")
        if not re.fullmatch(r"\d{1,8}" if draft else r"\d{2,6}", text):
            is_declined = (
                draft and request.is_expected and re.search(r"(?i)\b(?:don'?t|not sure|no idea|skip)\b", request.text)
            )
            return ParseResult("valid", address, span) if is_declined else None
        if not draft and CORRECTION_CUE.search(request.text):
            return None
        digits = text if len(text) >= 5 else draft.get("digits", "") + text
        return ParseResult("valid", f"{address} {digits}", span)

    def _parse_address(self, request: ParseRequest) -> ParseResult | None:
        if not request.text.isascii() and (result := self._parse_japanese(request)):
            return result
        if isinstance(request.draft, list):
            if (index := find_selected_index(request.text, len(request.draft))) is not None:
                return ParseResult("valid", request.draft[index], (0, len(request.text)))
            return self._choose_option(request) or self._parse(replace(request, draft=None))
        aligned = _normalize_text(request.text)
        text = aligned.text
        label = _ADDRESS_LABEL.search(text)
        matches = [match for match in _STREET_LINE.finditer(text) if not is_negated(text, *match.span())]
        if not matches and (request.is_expected or label) and not request.current:
            start = _skip_carrier(text, label.end() if label else 0)
            matches = [match] if (match := _UNTYPED_STREET_LINE.match(text, start)) else []
        if not matches:
            return self._correct_address(request, aligned) if request.current else self._parse_part(request, aligned)
        match = matches[-1]
        end = _find_end(text, match.end())
        address = _format_address(text[match.start() : end])
        locality, end = _read_repaired_locality(text, end)
        address = _format_address(f"{match[0]}, {locality}") if locality else address
        if request.current and end == match.end() and not label and CORRECTION_CUE.search(text):
            address += _split_street_line(request.current)[1]
        span = aligned.get_source_span(match.start(), end)
        # "Three twenty first street" is 320 First Street or 3 21st Street.
        if (parts := re.match(r"(\d) (\d)([1-9])(?:st|nd|rd|th)\b", address)) and parts[0] not in request.text:
            ordinal = num2words(parts[3], to="ordinal").title()
            options = [f"{parts[1]}{parts[2]}0 {ordinal}{address[parts.end() :]}", address]
            labels = [self.format_value(_split_street_line(option)[0], request.context) for option in options]
            return self._ask_choice(request.context, labels, span, options)
        return ParseResult("valid", address, span)

    def _choose_option(self, request: ParseRequest) -> ParseResult | None:
        """Return the option in the draft whose house number the text repeats."""
        numbers = re.findall(r"\d+", _normalize_text(request.text).text)[:1]
        options = [option for option in request.draft if option.split()[:1] == numbers]
        return ParseResult("valid", options[0], (0, len(request.text))) if options else None

    def _parse_part(self, request: ParseRequest, aligned: AlignedText) -> ParseResult | None:
        """Return the result for a house number without a street, or the reverse. Either may complete the draft."""
        text, draft = aligned.text, request.draft or ""
        label = _ADDRESS_LABEL.search(text)
        start = _skip_carrier(text, label.end() if label else 0)
        if not (request.is_expected or label) or (end := _find_end(text, start)) == start:
            return None
        part, span = text[start:end], aligned.get_source_span(start, end)
        if re.fullmatch(f"(?i){_HOUSE_NUMBER}", part):
            if draft and not draft[0].isdigit():
                return ParseResult("valid", _format_address(f"{part} {draft}"), span)
            return self._ask_remainder(request.context, "street", span, part)
        if draft[:1].isdigit():
            return ParseResult("valid", _format_address(f"{draft} {part}"), span)
        is_street = re.search(f"(?i){_STREET}", part)
        if re.search(r"\d", part) and (is_street or re.search(rf"(?i){_POSTCODE}", part)) and "," in part:
            return ParseResult("valid", _format_address(part), span)  # a named house, or a number after its street
        return self._ask_remainder(request.context, "house_number", span, part) if is_street else None

    def _correct_address(self, request: ParseRequest, aligned: AlignedText) -> ParseResult | None:
        """Return the current address with a new postcode, unit, street, house number or town, if the text has one."""
        text, (street_line, locality) = aligned.text, _split_street_line(request.current)
        is_about_address = request.is_expected or re.search(r"(?i)\b(?:address|house|street)\b", request.text)

        def find_part(pattern: str) -> re.Match[str] | None:
            matches = re.finditer(f"(?i){pattern}", text)
            return next((match for match in matches if not is_negated(text, *match.span())), None)

        def build_result(address: str, span: Span) -> ParseResult:
            return ParseResult("valid", _format_address(address), aligned.get_source_span(*span))

        if unit := find_part(rf"\b{_UNIT}"):
            street_line, locality = _split_street_line(re.sub(f"(?i),? ?\\b{_UNIT}", "", request.current).strip(", "))
            return build_result(f"{street_line}, {unit[0]}{locality}", unit.span())
        start = _skip_carrier(text, 0)
        tail = text[start : _find_end(text, start)]
        if tail.lower() in _STREET_TYPES and not (locality or _STREET_LINE.match(street_line)):
            return build_result(f"{street_line} {tail}", (start, start + len(tail)))
        repaired_locality, end = _read_repaired_locality(text, start + len(tail))
        if repaired_locality:
            return build_result(f"{street_line}, {repaired_locality}", (start, end))
        is_correction = CORRECTION_CUE.search(text)
        is_town = not (re.search(r"\d", tail) or find_date_mentions(tail))
        is_locality = re.search(rf"(?i)\b(?:{_STATE})(?:,? \d+)?$|{_POSTCODE}$", tail) or (
            is_town and (request.is_expected or _LOCALITY_LABEL.search(request.text))
        )
        is_whole_message = not text[start + len(tail) :].strip(" .!")
        if tail and is_locality and is_whole_message and not (is_correction or re.search(f"(?i){_POSTCODE}", locality)):
            return build_result(street_line + _extend_locality(locality, tail), (start, start + len(tail)))
        postcode = find_part(_POSTCODE)
        is_bare_correction = is_correction and postcode and not text[start : postcode.start()].strip()
        if postcode and (is_about_address or is_bare_correction or re.search(r"(?i)zip|post", request.text)):
            locality = re.sub(f"(?i) ?{_POSTCODE}", "", locality)
            return build_result(f"{street_line}{locality or ','} {postcode[0]}", postcode.span())
        house_number, _, street = street_line.partition(" ")
        if (new_street := find_part(rf"\b{_STREET}")) and (is_about_address or CORRECTION_CUE.search(text)):
            return build_result(f"{house_number} {new_street[0]}{locality}", new_street.span())
        names_old_number = re.search(rf"(?i)\bnot {re.escape(house_number)}\b", text)
        is_number_correction = names_old_number or "house" in text.lower() or (is_about_address and is_correction)
        if is_number_correction and (number := find_part(rf"{_HOUSE_NUMBER}\b")):
            return build_result(f"{number[0]} {street}{locality}", number.span())
        if tail and is_locality and is_correction and not re.search(r"\d", tail.partition(",")[2][:2]):
            postcode = re.search(f"(?i) {_POSTCODE}", locality)
            return build_result(f"{street_line}, {tail}{postcode[0] if postcode else ''}", (start, start + len(tail)))
        return None

    def _parse_japanese(self, request: ParseRequest) -> ParseResult | None:
        aligned = normalize_numbers(request.text).substitute(r"(?<=\d)[のー](?=\d)", "-").substitute("^.*住所は、?", "")
        previous = request.draft or request.current
        if match := _JAPANESE_ADDRESS.search(aligned.text):
            span = aligned.get_source_span(*match.span())
            # The source keeps the kanji numerals of a place name, such as 三番町.
            source = AlignedText.from_source(request.text[slice(*span)]).text.strip()
            address = match[0].strip() if re.search(r"[一二三四五六七八九十]の", source) else source
            if re.search(r"[都道府県市区町村郡].*\d", match[0]):
                return ParseResult("valid", re.sub(r"(?<=\d)[のー](?=\d)", "-", address), span)
            return self._ask_remainder(request.context, "house_number", span, address) if request.is_expected else None
        block = re.search(rf"[{COMMON_KANJI}]*\d+(?:(?:-|丁目|番地?)\d*)+号?", aligned.text)
        if not (block and previous and (request.is_expected or re.search("番地|丁目", request.text))):
            return None
        locality = previous if request.draft else re.sub(r"\d+(?:(?:-|丁目|番地?)\d*)+号?$", "", previous)
        return ParseResult("valid", locality + block[0], aligned.get_source_span(*block.span()))


def _normalize_text(text: str) -> AlignedText:
    """Return `text` with dictated digits and postcodes joined, and with a comma for each connective."""
    aligned = normalize_spelling(normalize_numbers(text))
    if not re.search(r"\d(?:st|nd|rd|th)", text):
        aligned = aligned.substitute(r"\b(\d)(?:st|nd|rd|th)\b", lambda match: num2words(match[1], to="ordinal"))
    aligned = aligned.substitute(r"(?i)(?<=\d )oh?\b(?!')|\boh?(?= \d\b)", "0")
    aligned = aligned.substitute(
        r"(?i)(?P<unit>\b(?:apartment|apt|flat|unit|suite) \d+ (?=\d\d+ [a-z]))|(?<![\w-])\d\d?(?: \d\d?\b)+"
        r"|\b\d(?:-\d\b){2,}",
        lambda match: match["unit"] or re.sub("[ -]", "", match[0]),
    )
    aligned = aligned.substitute(
        r"(?i)(?<![\w'])((?:[a-z] ?){1,2}\d ?(?:[a-z\d] ?)?)(\d ?[a-z] [a-z])\b",
        lambda match: f"{match[1].replace(' ', '')} {match[2].replace(' ', '')}",
    )
    return aligned.substitute(_SPELLING_REMARK, "").substitute(_CONNECTIVE, ",")


def _read_repaired_locality(text: str, index: int) -> tuple[str, int]:
    """Return the town and state that follow a self-repair at `index`, such as "I mean", and their end."""
    repair = SELF_REPAIR.match(text, index)
    if not (repair and index and CORRECTION_CUE.search(repair[0])):
        return "", index
    locality = text[repair.end() : _find_end(text, repair.end())]
    has_town_and_state = re.search(rf"(?i)^[^\d]+ (?:{_STATE})\b", locality)
    return (locality, repair.end() + len(locality)) if has_town_and_state else ("", index)


def _extend_locality(locality: str, addition: str) -> str:
    """Return `locality`, which starts with a comma, with `addition`. That may restate its last part in full."""
    if addition.lower() in locality.lower():
        return locality
    head, _, last_part = locality.rpartition(", ")
    return f"{head if last_part and addition.lower().startswith(last_part.lower()) else locality}, {addition}"


def _skip_carrier(text: str, index: int) -> int:
    match = _CARRIER.match(text, index)
    return match.end() if match else index


def _find_end(text: str, index: int) -> int:
    """Return the end of the address that continues at `index`, which is its postcode or precedes a function word."""
    limit = index + _MAX_ADDRESS_LENGTH
    while (token := _TAIL_TOKEN.match(text, index)) and token.end() <= limit:
        word = token[1] or ""
        is_state_code = (word.isupper() and word != "OK") or re.match(r" \d{5}\b", text[token.end() :])
        if (word.lower() in FUNCTION_WORDS and not (len(word) == 2 and is_state_code)) or re.match(r"\d{3}-\d", word):
            break
        index = token.end()
        if not word and re.search(f"(?i){_POSTCODE}$", token[0]) and not re.match(r" [A-Z]|,", text[index:]):
            break
    return index


def _split_street_line(address: str) -> tuple[str, str]:
    """Return the part of `address` before its first comma, and the remainder with that comma."""
    street_line, comma, locality = address.partition(",")
    return street_line, comma + locality


def _format_address(address: str) -> str:
    """Return `address` capitalized, with commas before its unit, town and state."""
    address = re.sub(r"(?<!\w)[^\W\d_][^\W\d_A-Z']*(?![\w])", lambda word: word[0].capitalize(), address.strip(" ,"))
    address = re.sub(
        rf"(?i){_POSTCODE}|\b\d+[a-z]\b|\bpo(?= box)|\b[a-z]{{2}}(?= \d{{5}}\b)(?<!st|rd|dr)",
        lambda m: m[0].upper(),
        address,
    )
    address = re.sub(r"'S\b", "'s", address)
    address = re.sub(rf"(?i)(?<=[a-z]),? ({_STATE}),?(?= \d{{5}}\b|$)", r", \1", address)
    if street_line := _STREET_LINE.match(address):
        remainder = re.sub(r"^(?= (?!(?:North|South|East|West|[NSEW][EW]?)\b)[A-Z])", ",", address[street_line.end() :])
        address = street_line[0] + remainder
    if "," in address[street_line.end() + 1 if street_line else 0 :].rpartition(" ")[0].rstrip(","):
        return re.sub(r",(?= \d{5}\b)", "", address) if address.count(",") > 1 else address
    parts, previous_label = list[str](), ""
    for token, label in usaddress.parse(address):
        if label != previous_label and label in ("OccupancyType", "PlaceName", "StateName") and len(parts) > 2:
            parts[-1] = parts[-1].rstrip(",") + ","
        if label == "ZipCode" and previous_label == "StateName":
            parts[-1] = parts[-1].rstrip(",")
        parts.append(token)
        previous_label = label
    return " ".join(parts)
