"""The English rules, in order of priority. Plain numbers stay in digits, which every voice reads correctly."""

import re
import unicodedata

from num2words import num2words

from crosstalk.i18n import get_table
from crosstalk.text.money import format_money
from crosstalk.text.spoken import amounts, codes, english_calendar, english_durations
from crosstalk.text.spoken.addresses import create_address_rule
from crosstalk.text.spoken.amounts import CURRENCY, NUMERAL, NUMERAL_START, PRICE_NUMERAL, UNIT
from crosstalk.text.spoken.options import SpeechOptions
from crosstalk.text.spoken.rules import Match, Rule, Value, is_followed_by, is_preceded_by, is_range

_SYMBOL_NAMES = {"@": "at", ".": "dot", "-": "dash", "_": "underscore", "/": "slash", "+": "plus", ":": "colon"}
_SYMBOL_NAMES |= {"?": "question mark", "=": "equals", "&": "and", "#": "hash", "%": "percent", "~": "tilde"}
_COMPARISONS = {"~": "about", "≈": "about", "<": "less than", ">": "more than", "±": "plus or minus"}
_COMPARISONS |= {"≤": "at most", "<=": "at most", "≥": "at least", ">=": "at least", "+/-": "plus or minus"}
_ABBREVIATIONS = {"e.g.": "for example", "i.e.": "that is", "approx.": "approximately", "incl.": "including"}
_ABBREVIATIONS |= {"excl.": "excluding", "w/o": "without", "w/": "with", "n/a": "not applicable", "qty": "quantity"}
_NUMBER_LABELS = {"no": "number", "ext": "extension", "tel": "telephone", "ref": "reference", "apt": "apartment"}
_NUMBER_LABELS |= {"min": "minimum", "max": "maximum", "ca": "about", "ste": "suite"}
_STREET_TYPES = {"St": "Street", "Ave": "Avenue", "Rd": "Road", "Blvd": "Boulevard", "Dr": "Drive", "Ln": "Lane"}
_DIRECTIONS = {"N": "North", "S": "South", "E": "East", "W": "West"}
_DIMENSIONS = {"W": "wide", "D": "deep", "H": "high", "L": "long"}
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
_SCALE = r"(?P<scale>[kKmMB]\b|bn\b| (?:thousand|[mb]illion)\b)?"
_TIMES = r"(?:[xX×*]|\\times)"
_PERIODS = "day|night|week|month|year|hour|minute|person|head|guest|user|seat|item|unit|piece|pair|pack|box|roll|visit"
_CODE_LABEL = (
    r"(?i:\b(?:(?:order|invoice|booking|ticket|flight|account|tracking|call|dial|text)|(?:number|no\.|code|reference"
    r"|ref\.?|id|pin|postcode|zip|extension|ext\.?|sku|ending|ends)(?: is| was| in| with)?):? ?#?)"
)
_NUMBERED_ITEM = re.compile(r"(?i)(?:#|\b(?:gate|room|order|option|step|aisle|platform|floor|table|item|zone) )$")
_COUNTED_NOUN = r" (?!is\b|was\b|has\b|ships\b|arrives\b|includes\b|contains\b)(?:[a-z]+[^\Ws]s|people)\b"


def spell_code(code: str) -> str:
    """Return `code` character by character, with a pause after each group. A run of capitals may be a word."""
    groups = re.findall(r"[A-Za-z\d]+", code)
    parts = r"(?=[A-Z]{0,2}[AEIOU])[A-Z]{4,}|."
    groups = [part for group in groups for part in _split_long_group(group)]
    return "plus " * code.startswith("+") + ", ".join(" ".join(re.findall(parts, group)) for group in groups)


def verbalize_connector(left: Value, gap: str, right: Value, text: str) -> str | None:
    """Return the word for `gap`, the text between two values, or None if it needs none."""
    if gap in (" - ", " – ") and text.startswith(" =", right.end):
        return " minus "
    if gap in (" - ", " – ") and _NUMBERED_ITEM.search(text, max(left.start - 10, 0), left.start):
        return ", "
    if re.fullmatch(r" ?[-–—~] ?", gap):
        return " to " if is_range(left, gap, right) else None if "other" in (left.kind, right.kind) else ", "
    if gap == "/" and left.kind == right.kind and left.kind in ("quantity", "price", "time", "weekday"):
        return " or "
    if {left.kind, right.kind} <= {"number", "quantity", "price"} and re.fullmatch(f" ?{_TIMES} ?", gap):
        is_count = re.search(r"(?:liter|gram|ounce|pound|byte|watt)s?$", right.spoken) or text.startswith(
            " =", right.end
        )
        return " times " if is_count or "price" in (left.kind, right.kind) else " by "
    return None


def _split_long_group(group: str) -> list[str]:
    return re.findall(r".{1,4}", group) if len(group) > 8 and not re.search("[A-Za-z]{4}", group) else [group]


def _is_attributive(match: Match) -> bool:
    """Return whether `match` qualifies a noun, as in "a $50 voucher", where its unit is singular."""
    return is_preceded_by(match, r"\b[Aa]n? ") and is_followed_by(match, " [A-Za-z]{2}")


def _verbalize_price(match: Match, options: SpeechOptions) -> str | None:
    parts = match.groupdict("")
    if not (currency := amounts.resolve_currency(parts["sign"], options)):
        return (
            f"{amounts.normalize_numeral(parts['amount']).removesuffix('.00')} kroner"
            if parts["sign"] == "kr"
            else None
        )
    if parts.get("code") and not (currency := amounts.resolve_currency(parts["code"], options)):
        return None
    if scale := parts["scale"].strip():
        numeral = f"{amounts.normalize_numeral(parts['amount'])} {_SCALES.get(scale.lower(), scale)}"
    else:
        numeral = amounts.normalize_price(match, parts["amount"], currency, options)
    low = f"{amounts.normalize_price(match, parts['low'], currency, options)} to " if parts["low"] else ""
    is_fractional_rate = re.search(r"\.\d{3}", numeral)
    if not (scale or is_fractional_rate) and (amount := amounts.to_exact_amount(numeral, currency)) is not None:
        if amount == int(amount):
            numeral = f"{int(amount):,}"
        elif currency in _SUBUNIT_CURRENCIES and not low:
            spoken = format_money(amount, currency, spoken=True).replace(" 1 cents", " 1 cent")
            return spoken.partition(" and ")[2] if amount < 1 else spoken
    is_singular = (numeral == "1" and not low) or _is_attributive(match)
    return f"{low}{numeral} {amounts.get_currency_label(currency, 'en', is_singular=is_singular)}"


def _is_inch(match: Match) -> bool:
    """Return whether the "in" that ends `match` is a unit and not a preposition."""
    if is_followed_by(match, rf"\.? ?{_TIMES} ?\d|\.? (?:wide|long|tall|high|deep|thick)\b|\)") or match[0][-1] == ".":
        return True
    is_measure = is_preceded_by(match, rf"{_TIMES} ?|(?i:measures|width|depth|height|length|diameter)\W+(?:is |of )?")
    is_measure |= is_preceded_by(match, r"\d ?(?:ft\.?|feet|foot) ")
    return (is_measure or not match["amount"].isdigit()) and not is_followed_by(match, " [A-Za-z]")


def _verbalize_quantity(match: Match, options: SpeechOptions) -> str | None:
    numeral, space, unit = match["amount"], match["space"], match["unit"]
    if unit == "in" and space and not _is_inch(match):
        return None
    if unit in "\"'”" and (space or is_preceded_by(match, r"(?<!\w)[\"'“‘][^\"'”’]*")):
        return None  # a closing quotation mark
    if unit == "m" and is_followed_by(match, " (?:people|customers|users|units|orders|views|downloads|subscribers)"):
        return f"{numeral} million"
    if unit in ("L", "W", "V") and is_preceded_by(match, r"(?i:\b(?:size|seat|gate|flat|room|unit|suite|apt\.?) )"):
        return None
    if unit in ("L", "W") and space and is_followed_by(match, r"\.? (?:\d|[A-Z])|\.? (?:shirt|size)"):
        return None  # 12 W 34th Street
    if re.fullmatch(r"\d\d?/\d\d?|\D", numeral):  # a fraction below 1
        fraction, name = _verbalize_numeral(numeral), _get_unit_name(unit)
        if _is_attributive(match):
            return f"{fraction.removeprefix('a ').removesuffix('s')} {name}"
        return f"{'half' if fraction == 'a half' else f'{fraction} of'} {'an' if name[0] in 'aeioh' else 'a'} {name}"
    numeral = _verbalize_numeral(numeral)
    is_singular = (numeral == "1" and not is_preceded_by(match, r"\d ?[-–~] ?")) or _is_attributive(match)
    is_singular |= unit in '"″”' and is_followed_by(match, " (?:TV|screen|monitor|display|laptop|model|wheel|pizza)")
    return amounts.get_unit_template(unit, "en", is_singular=is_singular).format(numeral)


def _verbalize_numeral(numeral: str) -> str:
    if not (match := re.fullmatch(r"(\d*?)[ -]?(?:(\d\d?)/(\d\d?)|([¼-¾⅐-⅞]))", numeral)):
        return amounts.normalize_numeral(numeral)
    top, bottom = map(int, unicodedata.normalize("NFKC", match[4]).split("⁄") if match[4] else match.group(2, 3))
    name = {2: "half", 4: "quarter"}.get(bottom) or num2words(bottom, to="ordinal")
    fraction = f"{'a' if top == 1 and bottom != 8 else top} {name}{'s' * (top != 1)}"
    return f"{match[1]} and {fraction}" if match[1] else fraction


def _verbalize_dimension(match: Match, _: SpeechOptions) -> str | None:
    if not (is_followed_by(match, rf" ?{_TIMES} ?[WDHL]? ?\d") or is_preceded_by(match, rf"[\dWDHLm\"] ?{_TIMES} ?")):
        return None
    if len(set(re.findall(r"\b[WDHL](?= ?\d)|(?<=[\dm\" ])[WDHL](?![A-Za-wyz])", match.string))) < 2:
        return None  # 2 x 60W
    numeral, unit = amounts.normalize_numeral(match["amount"]), match["unit"]
    size = amounts.get_unit_template(unit, "en").format(numeral) if unit else numeral
    return f"{size} {_DIMENSIONS[match['axis']]}"


def _verbalize_digit_groups(match: Match, _: SpeechOptions) -> str | None:
    has_unit = is_followed_by(match, rf" ?(?:{UNIT}(?<! in)|{CURRENCY})(?![A-Za-z])|{_COUNTED_NOUN}")
    is_labelled = is_preceded_by(match, _CODE_LABEL) and not has_unit and len(match[0]) > 5
    return (
        spell_code(match[0])
        if is_labelled or not codes.is_numeric_range(match[0].split("-"), has_unit=has_unit)
        else None
    )


def _verbalize_digits(match: Match, _: SpeechOptions) -> str | None:
    """Spell a run of digits that is an identifier. A count is round, or is followed by what it counts."""
    digits = match[0]
    is_count = len(digits) < 8 and is_followed_by(match, _COUNTED_NOUN)
    if is_preceded_by(match, r"(?i:(?<!your )(?<!the )\border )") and (is_count or len(digits) == 3):  # the verb
        return None
    if digits[0] == "0" or is_preceded_by(match, f"{_CODE_LABEL}|#"):
        return spell_code(digits)
    if is_count:
        return None
    return spell_code(digits) if len(digits) > 4 and (len(digits) > 7 or not digits.endswith("000")) else None


def _verbalize_number(match: Match, _: SpeechOptions) -> str:
    is_list = re.fullmatch(r"\d+,\d\d?", match[0]) and is_followed_by(match, r",? (?:and|or) \d")
    return match[0].replace(",", ", ") if is_list else _verbalize_numeral(match[0])


def _verbalize_rate(match: Match, _: SpeechOptions) -> str | None:
    if not is_preceded_by(match, rf"\d[.,-]* ?(?:{CURRENCY}|[A-Za-z%¢]{{1,8}})?"):
        return None
    return f" per {match['period'] or _get_unit_name(match['unit'])}"


def _get_unit_name(symbol: str) -> str:
    return amounts.get_unit_template(symbol, "en", is_singular=True).format("").strip()


def _verbalize_number_label(match: Match, _: SpeechOptions) -> str | None:
    is_answer = match[1] == "No" and is_preceded_by(match, r"^|[.?!] ") and is_followed_by(match, r" \d+ [a-z]")
    return None if is_answer else _NUMBER_LABELS[match[1].lower()]


def _verbalize_stars(match: Match, _: SpeechOptions) -> str:
    if is_preceded_by(match, r"\d ?"):
        return "star" if is_followed_by(match, " [a-z]") else "stars"
    return f"{count} star{'s' * (count != 1)}" if (count := len(match[0].replace("☆", ""))) else "no stars"


_SUBUNIT_CURRENCIES = {code for code, name in get_table("money.subunit", "en").items() if name}
_FRACTION = r"(?<!\d/)(?:(?:\d{1,3}[ -])?(?:1/2|[12]/3|[13]/4|[1357]/8|(?:1?[135]|[79])/16)(?![\d/])|\d{0,3} ?[¼-¾⅐-⅞])"
_RANGE_DASH = r"(?:[-–~]| [–~] )"
_NO_CENTS = r"(?:[.,/][-–]{1,2}(?!\d))?"

RULES = [
    create_address_rule(_SYMBOL_NAMES, " ".join),
    *english_calendar.DATE_RULES,
    Rule(codes.TELEPHONE_NUMBER, lambda match, _: spell_code(match[0].replace("(0)", " "))),
    *english_durations.RULES,
    *english_calendar.TIME_RULES,
    *(
        Rule(pattern, _verbalize_price, "price")
        for pattern in (
            rf"(?P<sign>{CURRENCY})(?<![A-Z]{{3}})(?P<low>)(?P<amount>{NUMERAL}){_SCALE} (?P<code>[A-Z]{{3}})\b",
            rf"(?<![\d-])(?P<sign>{CURRENCY})(?:(?<![A-Z]{{3}})|(?<!\d ...)(?= |\d+[.,]\d)) ?"
            rf"(?:(?P<low>{NUMERAL}){_RANGE_DASH}(?=[\d.,]++(?!%)))?(?P<amount>{PRICE_NUMERAL}){_NO_CENTS}{_SCALE}",
            rf"(?<=-)(?P<sign>{CURRENCY})(?<![A-Z]{{3}})(?P<low>)(?P<amount>{NUMERAL}){_SCALE}",
            rf"{NUMERAL_START}(?:(?P<low>{PRICE_NUMERAL}) ?[-–~] ?(?<!\d - ))?"
            rf"(?P<amount>{PRICE_NUMERAL}){_NO_CENTS}{_SCALE}"
            rf" ?(?P<sign>{CURRENCY}|(?<=\d)(?:kr|zł|[A-Z]{{3}})\b)",
        )
    ),
    Rule(
        rf"{NUMERAL_START}(\d\d?(?:\.\d+)?)(p\b|¢)",
        lambda match, _: f"{match[1]} {'pence' if match[2] == 'p' else 'cents'}",
        "price",
    ),
    Rule(r"\b(\d)['′] ?(\d\d?)(?:[\"″”]|'')", lambda match, _: f"{match[1]} foot {match[2]}", "quantity"),
    *(
        Rule(pattern, _verbalize_dimension, "quantity")
        for pattern in (
            rf"(?<![A-Za-wyz])(?P<axis>[WDHL]) ?(?P<amount>{NUMERAL})(?: ?(?P<unit>[cm]?m\b|\"))?",
            rf"(?<![\d.,])(?P<amount>{NUMERAL})(?: ?(?P<unit>[cm]?m|\"))? ?\(?(?P<axis>[WDHL])(?![A-Za-wyz])\)?",
        )
    ),
    Rule(codes.UK_POSTCODE, lambda match, _: spell_code(match[0])),
    Rule(rf"(?![\d.-]+{UNIT}\b(?!-)){codes.CODE}", lambda match, _: spell_code(match[0])),
    Rule(codes.DIGIT_GROUPS, _verbalize_digit_groups),
    Rule(
        rf"(?:{NUMERAL_START}(?! )|(?<=[\dm'\"][xX]))(?P<amount>{_FRACTION}|{NUMERAL})(?P<space> ?)(?P<unit>{UNIT})"
        rf"(?![A-Za-wyz\d'’]|x[a-z])(?:(?<=[a-z])\.(?= [a-z]| \d+ ?(?:in|oz)))?",
        _verbalize_quantity,
        "quantity",
    ),
    Rule(r"\b24/7(?:/365)?\b", lambda match, _: match[0].replace("/", " ")),
    Rule(rf"{NUMERAL_START}(?! ){_FRACTION}", _verbalize_number, "number"),
    Rule(r"(?<![\w/.])(\d\d?(?:\.\d)?)/(5|10|100)(?![\d/])", lambda match, _: f"{match[1]} out of {match[2]}"),
    Rule(r"(?<![\w.,])(?!(?<=\d )000\b)\d{3,}(?!\w|[.,]\d)", _verbalize_digits),
    Rule(r"(?<![\w.,])\d+(?:,\d\d?){2,}(?![\d.])", lambda match, _: match[0].replace(",", ", ")),
    Rule(rf"(?:{NUMERAL_START}|(?<=[\dm][xX])){NUMERAL}", _verbalize_number, "number"),
    Rule(rf" ?/ ?(?:(?P<period>{_PERIODS})|(?P<unit>{UNIT}))(?![A-Za-z\d])", _verbalize_rate),
    Rule(r"(?<![^\s(])(?<![\dm] )[-−](?=[$€£¥]?\d)|−(?= ?[$€£¥]?\d)", "minus"),
    Rule(r"(?<![\d%])(?<![\d%] )(?:[<>]=?|[~≈≤≥])(?= ?[$€£¥]?\d)|±|\+/-", lambda match, _: _COMPARISONS[match[0]]),
    Rule(r"(?<=\d)[x×](?= [A-Za-z]|[.,]|$)", "times"),
    Rule(r"(?<=\w )=(?= [$€£¥]?\d)", "equals"),
    Rule(r"(?<=\d)\^(?=\d)", "to the power of"),
    Rule(r"#(?=[A-Z]{0,4}-?\d)", lambda match, _: "" if is_preceded_by(match, r"(?i:number|no\.|code) ") else "number"),
    Rule(r"(?i)(?:(?<=press )|(?<=dial ))[*#]", lambda match, _: "star" if match[0] == "*" else "hash"),
    Rule(rf"(?i)\b({'|'.join(_NUMBER_LABELS)})\.(?=:? ?[\d+(#$€£])", _verbalize_number_label),
    Rule(r"\b[Ee]xt(?= \d)", "extension"),
    Rule(rf"(?<=\bper )(?!in\b){UNIT}(?![\w'])", lambda match, _: _get_unit_name(match[0])),
    Rule(
        rf"(?i)\b(?:{'|'.join(map(re.escape, _ABBREVIATIONS))})(?![a-z/])",
        lambda match, _: _ABBREVIATIONS[match[0].lower()],
    ),
    Rule(r"(?i)(?:(?<=order )|(?<=policy )|(?<=account )|(?<=invoice )|(?<=phone ))no\.(?= [a-z])", "number"),
    Rule(
        rf"(?<=[a-z] )({'|'.join(_STREET_TYPES)})\b(?:\.(?=,| [a-z]))?(?!\.? [A-Z][a-z]+(?:'s)?\b(?! [a-z]))",
        lambda match, _: (
            _STREET_TYPES[match[1]] if is_preceded_by(match, r"\d\w*,? (?:[A-Z\d][\w.']* ){1,4}") else None
        ),
    ),
    Rule(r"(?<=\d )([NSEW])\.?(?= [A-Z\d]\w+ [A-Z])", lambda match, _: _DIRECTIONS[match[1]]),
    Rule(r"\b(X{0,3}S|M)[-–~](L|[X\d]{1,3}L)\b", lambda match, _: f"{' '.join(match[1])} to {' '.join(match[2])}"),
    Rule(r"[★☆⭐]+|(?<=\b[1-5])\*(?= [a-z])", _verbalize_stars),
    Rule("[✅✓✔☑]", "yes"),
    Rule("[❌✗✘]", "no"),
    Rule("→", "to"),
]
