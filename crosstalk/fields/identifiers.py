"""A `str` parameter that holds a code, such as `order_number` or `booking_id`."""

import re

from crosstalk.fields.base import ParseRequest, ParseResult, TextField
from crosstalk.fields.cues import FUNCTION_WORDS, is_negated
from crosstalk.fields.dictation import SPOKEN_OH, normalize_dictation

IDENTIFIER_WORDS = ("number", "id", "code", "reference", "ref")
"""The last words of the name of such a parameter."""

_MIN_LABELED_LENGTH = 3  # "I ordered 2" gives no order number
_LETTERS = rf"(?!(?:{'|'.join(sorted(word for word in FUNCTION_WORDS if len(word) > 1))})\b)[a-z]{{1,3}} "
_GROUP = rf"(?=[a-z/-]{{0,20}}[\d{SPOKEN_OH}])[a-z\d{SPOKEN_OH}]+(?:[/-][a-z\d]+)*"
_CODE = rf"(?<![a-z\d'$@-])(?P<code>(?:{_LETTERS}){{0,3}}{_GROUP}(?: (?:{_LETTERS}){{0,3}}{_GROUP})*)"


class IdentifierField(TextField):
    """A code in a sentence. Typed, it keeps its form, and dictated, it becomes its characters."""

    def _parse(self, request: ParseRequest) -> ParseResult | None:
        aligned = normalize_dictation(request.text)
        label = "|".join(map(re.escape, self.name_words[:-1] or self.name_words)).replace("order", "order|注文")
        prefix = rf"(?:{label})(?: (?:{'|'.join(IDENTIFIER_WORDS)}|no)|番号)?(?: is|'s|は)?[ :#.、]*"
        matches = [
            match
            for match in re.finditer(rf"(?ai)(?<![a-z]){prefix}{_CODE}", aligned.text)
            if len(match["code"]) >= _MIN_LABELED_LENGTH
        ]
        if not matches and request.is_expected:
            matches = list(re.finditer(f"(?ai){_CODE}", aligned.text))
        matches = [match for match in matches if not is_negated(aligned.text, *match.span())]
        if not matches:
            answer = super()._parse(request)
            return answer if answer and all(len(word) == 1 for word in answer.value.split()[1:]) else None
        match = max(reversed(matches), key=lambda match: len(match["code"]))
        end = match.end()
        if (suffix := re.fullmatch(r"(?i)( [a-z]{1,3})\W*", aligned.text[end:])) and (
            suffix[1].strip().lower() not in FUNCTION_WORDS
        ):
            end += len(suffix[1])
        code, span = aligned.text[match.start("code") : end], aligned.get_source_span(match.start("code"), end)
        is_typed = request.text[slice(*span)] == code and not request.context.spoken
        return ParseResult("valid", code if is_typed else code.replace(" ", "").replace(SPOKEN_OH, "0"), span)
