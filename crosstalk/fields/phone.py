"""Phone numbers. Their length is checked against libphonenumber's metadata, and their allocation is not."""

import re
from dataclasses import replace
from typing import Any

import phonenumbers
from babel.core import get_global
from phonenumbers import PhoneNumberFormat

from crosstalk import i18n
from crosstalk.fields.aligned_text import AlignedText, Span, mask_spans
from crosstalk.fields.base import Field, ParseContext, ParseRequest, ParseResult, format_groups
from crosstalk.fields.codes import apply_correction
from crosstalk.fields.cues import CORRECTION_CUE, FUNCTION_WORDS, SELF_REPAIR, is_negated
from crosstalk.fields.dictation import SPOKEN_OH, normalize_dictation
from crosstalk.fields.temporal_patterns import list_written_date_spans
from crosstalk.text.contact_formats import compare_phone_length, parse_phone_number
from crosstalk.text.fillers import DIGIT_GAP_FILLER_PATTERN
from crosstalk.text.numbers import DIGIT_HOMOPHONES, DIGIT_WORDS

_LOCAL_NUMBER_LENGTH = 7
_DIGIT_SEQUENCE = re.compile(r"(?a)(?<![\w$£€¥:])\+? ?\(?\d(?:[ ().,、/ー・-]{0,4}\d)*(?![\w:])")
_GROUP_GAP = re.compile(rf"(?i)(?:\W|{DIGIT_GAP_FILLER_PATTERN}|\b(?:the|number|rest)\b)*")
_EXTENSION = re.compile(r"(?i)[ ,、]*(?:ext(?:ension)?\.?|x|内線) ?(\d(?: ?\d){0,5})")
_PHONE_LABEL = re.compile(
    r"(?ai)\b(?:(?:tele|cell)?phone|mobile|cell|(?:my|wrong|contact) number|area code|(?:call|reach|ring|text) me)\b"
    r"|電話|携帯|連絡先"
)
_OTHER_LABEL = re.compile(
    r"(?ai)(?:\b(?:order|tracking|account|card|invoice|reference|policy|member|zip|postal|post)"
    r"(?: ?(?:number|code|no|id))?"
    r"|#|(?:注文|会員|郵便)番号)\W*(?:is|was|は)?\W*$"
)
_DIGIT_POSITION = re.compile(
    r"(?i)\b(?:end(?:s|ing)? (?:in|with)|(?:start|begin)s? with|(?:first|last|final) (?:\w+ )?"
    r"(?:digit|number|part|bit)s?"
    r"|(?:first|last) (?:\d|two|three|four|one) (?:is|are|should)|\w+(?:nd|rd|th) (?:digit|number)"
    r"|at the (?:end|front))\b"
    r"|末尾|最後|先頭|[下上]\w桁|桁目"
)
_AND_BETWEEN_DIGITS = re.compile(rf"(?i)\b((?:{'|'.join(DIGIT_WORDS)}|oh) )and(?= (?:{'|'.join(DIGIT_WORDS)}|oh)\b)")
_AREA_CODE_LABEL = re.compile(r"(?i)area code|市外局番")
_END_OF_NUMBER = re.compile(
    r"(?i)\bthat(?:'?s| is) (?:it|all|the (?:whole )?number)|no area code|以上|それだけ|全部です"
)


class PhoneField(Field):
    """A `PhoneNumber`. Its draft is the digits so far."""

    kind = "phone"

    def format_value(self, value: Any, context: ParseContext) -> str:
        if not context.spoken:
            return str(value)
        number, _, extension = str(value).partition(" ext. ")
        groups = [part for group in re.findall(r"\d+", number) for part in re.findall(r"\d{3}(?=\d{3})|\d+", group)]
        text = format_groups(groups, context.language)
        text = context.get_message("plus", number=text) if number.startswith("+") else text
        return context.get_message("extension", number=text, extension=" ".join(extension)) if extension else text

    def _parse(self, request: ParseRequest) -> ParseResult | None:
        result = self._parse_digits(request)
        if result and result.status == "partial" and request.context.spoken:
            # STT writes "and" for an unstressed "one". That reading applies only if it completes the number.
            retry = self._parse_digits(replace(request, text=_AND_BETWEEN_DIGITS.sub(r"\1one", request.text)))
            return retry if retry and retry.status == "valid" else result
        return result

    def _parse_digits(self, request: ParseRequest) -> ParseResult | None:
        context, regions, draft = request.context, _get_regions(request.context), request.draft or ""
        aligned = _normalize_digits(mask_spans(request.text, list_written_date_spans(request.text)))
        text = aligned.text
        matches = [
            match
            for match in _DIGIT_SEQUENCE.finditer(text)
            if not _OTHER_LABEL.search(text[max(match.start() - 30, 0) : match.start()])
        ]
        if not matches:
            is_finished = len(draft) >= _LOCAL_NUMBER_LENGTH and _END_OF_NUMBER.search(text)
            return ParseResult("valid", _format_number(draft, regions), (0, len(request.text))) if is_finished else None
        digits, start, end = _select_number(text, matches, regions)
        extension = _EXTENSION.match(text, end)
        span = aligned.get_source_span(start, extension.end() if extension else end)
        has_label = bool(_PHONE_LABEL.search(text[max(start - 40, 0) : start]))

        is_local_number = bool(re.fullmatch(r"\d{3}[-. ]\d{4}", text[start:end].strip())) and "US" in regions
        if compare_phone_length(digits, regions) != 0:
            if (request.current or draft) and (result := self._correct_number(request, digits, span, is_local_number)):
                return result
            if draft and not CORRECTION_CUE.search(text):
                digits = digits + draft if _AREA_CODE_LABEL.search(text) else _join_digits(draft, digits, regions)
        is_local_number = is_local_number and len(digits) == _LOCAL_NUMBER_LENGTH
        if is_local_number or compare_phone_length(digits, regions) == 0:
            if not (request.is_expected or has_label or _has_phone_grouping(text[start:end])):
                return None
            suffix = f" ext. {extension[1].replace(' ', '')}" if extension else ""
            return ParseResult("valid", _format_number(digits, regions) + suffix, span)
        other_words = set(re.findall(r"[a-z']{2,}", text.lower())) - FUNCTION_WORDS
        is_answer = request.is_expected and (len(digits) >= 3 or not other_words)
        return self._reject_length(digits, context, span) if is_answer or (has_label and len(digits) >= 3) else None

    def _correct_number(
        self, request: ParseRequest, digits: str, span: Span, is_local_number: bool
    ) -> ParseResult | None:
        """Return the result of a partial correction, such as "it ends in 0143", or None if the text is not one."""
        text, regions = request.text, _get_regions(request.context)
        number = _extract_digits((request.draft or request.current).partition(" ext")[0])
        prefix, code = "+" * number.startswith("+"), number.removeprefix("+")
        is_about_number = request.is_expected or _PHONE_LABEL.search(text)
        old_digits = re.search(r"(?i)\bnot (\d+)|(\d+)(?:では|じゃ)なく", normalize_dictation(text).text)
        names_old_digits = old_digits and len(old := old_digits[1] or old_digits[2]) > 1 and old in code
        if request.draft and not CORRECTION_CUE.search(text):
            return None  # "and the last four are 0143" continues the draft
        if _AREA_CODE_LABEL.search(text) and len(digits) <= 4:
            corrected: str | None = digits + code[-_LOCAL_NUMBER_LENGTH:] if not prefix else None
        elif is_local_number:
            return None
        elif _DIGIT_POSITION.search(text) or (
            CORRECTION_CUE.search(text) and (is_about_number or names_old_digits or _is_similar_group(digits, code))
        ):
            corrected = apply_correction(code, text)
        else:
            return None
        if not corrected or not corrected.isdigit():
            return None
        span = (0, len(text)) if _DIGIT_POSITION.search(text) else span
        if compare_phone_length(prefix + corrected, regions) == 0 or (
            not request.draft and len(corrected) == len(code)
        ):
            return ParseResult("valid", _format_number(prefix + corrected, regions), span)
        return self._reject_length(prefix + corrected, request.context, span)

    def _reject_length(self, digits: str, context: ParseContext, span: Span) -> ParseResult:
        if compare_phone_length(digits, _get_regions(context)) > 0:
            return self.build_rejection(context, "phone_too_long", span)
        heard = self.format_value(digits, context)
        return self._ask_remainder(context, "phone_spoken" if context.spoken else "phone", span, digits, heard=heard)

    def validate(self, value: Any, context: ParseContext) -> ParseResult:
        result = super().validate(value, context)
        return self.build_rejection(context, "phone_too_short", result.span) if result.status == "partial" else result

    def accept_local_number(self, result: ParseResult, context: ParseContext) -> ParseResult:
        """Return `result` as valid if it is a partial number that lacks only its area code."""
        regions = _get_regions(context)
        if result.status != "partial" or len(result.draft) != _LOCAL_NUMBER_LENGTH or result.draft[0] in "+0":
            return result
        return replace(result, status="valid", value=_format_number(result.draft, regions), prompt="", draft=None)


def _normalize_digits(text: str) -> AlignedText:
    """Return `text` with every dictated digit as a numeral. An "oh" counts only next to a digit."""
    aligned = normalize_dictation(text).substitute(rf"(?i)^\W*{SPOKEN_OH}(?:,| (?=\d{{3}}))", " ")
    # Before ten digits that begin with 4, 5 or 6, "oh" is an interjection and not a British trunk prefix.
    aligned = aligned.substitute(rf"^\W*{SPOKEN_OH}(?= [4-6](?:[ ,.-]*[\d{SPOKEN_OH}]){{9}}(?!\W*\d))", " ")
    aligned = aligned.substitute(
        rf"(?i)(?<![a-z'])[o{SPOKEN_OH}](?=[ ,o{SPOKEN_OH}-]{{0,12}}\d)(?![a-z])|(?<=\d[ -])[o{SPOKEN_OH} ]+"
        r"(?![ ]?[a-z])",
        lambda match: re.sub(r"\S", "0", match[0]),
    )
    # STT writes "for" or "to" for a first digit, and these are also ordinary words, so the length decides.
    aligned = aligned.substitute(
        r"(?i)\b(?:to|too|for|won|ate)(?=(?:[ ,.]+\d\b){9}(?![ ,.]*\d))", lambda word: DIGIT_HOMOPHONES[word[0].lower()]
    )
    aligned = aligned.substitute(r"(?i)(?<=\d)(?=x|ext).", r" \g<0>").substitute(r"(?i)(?<= x)\d", r" \g<0>")
    return aligned.substitute(r"(?i)(?:\bplus|プラス) ?(?=\d)", "+")


def _extract_digits(text: str) -> str:
    return re.sub(r"[^\d+]", "", text)


def _select_number(text: str, matches: list[re.Match[str]], regions: tuple[str, ...]) -> tuple[str, int, int]:
    """Return the digits, start and end of the number that `matches` dictate, with self-corrections applied."""
    numbers: list[tuple[str, int, int]] = []
    for match in [match for match in matches if not is_negated(text, *match.span())] or matches:
        digits, start = _remove_restart(_extract_digits(match[0]), regions), match.start()
        if numbers and compare_phone_length(digits, regions) != 0:
            previous, previous_start, previous_end = numbers[-1]
            gap = text[previous_end:start]
            if SELF_REPAIR.fullmatch(gap) and CORRECTION_CUE.search(gap):
                repairs = [previous[:-count] + digits for count in range(1, len(previous) + 1)]
                complete = (repair for repair in repairs if compare_phone_length(repair, regions) == 0)
                digits, start = next(complete, previous[: -len(digits)] + digits), previous_start
                numbers.pop()
            elif compare_phone_length(previous, regions) < 0 and _GROUP_GAP.fullmatch(gap):
                digits, start = _join_digits(previous, digits, regions), previous_start
                numbers.pop()
        numbers.append((digits, start, match.end()))
    return max(
        reversed(numbers), key=lambda number: (compare_phone_length(number[0], regions) == 0) * 99 or len(number[0])
    )


def _remove_restart(digits: str, regions: tuple[str, ...]) -> str:
    """Return `digits` without a false start or a repetition, if that leaves a complete number."""
    if compare_phone_length(digits, regions) > 0:
        for length in range(2, min(len(digits) // 2, 15) + 1):
            if digits[length:].startswith(digits[:length]) and compare_phone_length(digits[length:], regions) == 0:
                return digits[length:]
    return digits


def _join_digits(first: str, second: str, regions: tuple[str, ...]) -> str:
    """Return the number that `second` continues. Callers often repeat the last group, or begin again."""
    if second.startswith("+") or (len(first) >= 3 and second.startswith(first) and len(set(first)) > 1):
        return second
    if compare_phone_length(first + second, regions) > 0:
        for length in range(2, len(first)):
            if first.endswith(second[:length]) and compare_phone_length(first + second[length:], regions) == 0:
                return first + second[length:]
    is_area_code_last = len(first) == _LOCAL_NUMBER_LENGTH and len(second) == 3 and regions[0] == "US"
    if is_area_code_last and _is_allocated(second + first) and not _is_allocated(first + second):
        return second + first
    return first + second


def _is_allocated(digits: str) -> bool:
    """Return whether the North American numbering plan has the number `digits`."""
    number = parse_phone_number(digits, "US")
    return bool(number and phonenumbers.is_valid_number(number))


def _is_similar_group(group: str, code: str) -> bool:
    """Return whether `group` has three or more digits, and at least half of them match one position in `code`."""
    match_counts = (sum(map(str.__eq__, code[index:], group, strict=False)) for index in range(len(code)))
    return len(group) >= 3 and 2 * max(match_counts) >= len(group)


def _has_phone_grouping(text: str) -> bool:
    """Return whether `text` is not grouped like a date or a reference, which end in a hyphen and two digits."""
    return not re.search(r"\d{4}-\d\d\b|/\d{4}", text)


def _get_regions(context: ParseContext) -> tuple[str, ...]:
    """Return the regions whose national numbers are accepted: the time zone's, and else the language's."""
    zone = get_global("zone_aliases").get(context.time_zone, context.time_zone)
    region = get_global("zone_territories").get(zone)
    language_regions = tuple(i18n.get_template("fields.phone_regions", context.language).split())
    if region not in phonenumbers.SUPPORTED_REGIONS:
        return language_regions
    region = phonenumbers.region_code_for_country_code(phonenumbers.country_code_for_region(region))
    return (region, *language_regions) if len(language_regions) == 1 else (region,)


def _format_number(digits: str, regions: tuple[str, ...]) -> str:
    """Return `digits` in the groups of its region. No digit is added or removed."""
    if digits.startswith("+") and (number := parse_phone_number(digits, None)):
        return phonenumbers.format_number(number, PhoneNumberFormat.INTERNATIONAL)
    for region in regions:
        if number := parse_phone_number(digits, region):
            groups = re.findall(r"\d+", phonenumbers.format_number(number, PhoneNumberFormat.NATIONAL))
            if len(groups) > 1 and "".join(groups) == digits:
                return "-".join(groups)
    return "-".join(filter(None, (digits[:-10], digits[-10:-7], digits[-7:-4], digits[-4:])))
