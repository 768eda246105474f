"""The Japanese rules, in order of priority. Plain numbers stay in digits, so that a voice inflects their counters."""

import re

from crosstalk.text.scripts import KANJI, KATAKANA
from crosstalk.text.spoken import amounts, codes
from crosstalk.text.spoken.addresses import create_address_rule
from crosstalk.text.spoken.amounts import CURRENCY, NUMERAL, NUMERAL_START, PRICE_NUMERAL, UNIT
from crosstalk.text.spoken.dates import DAY_AND_MONTH, NUMERIC_DATE, parse_numeric_date
from crosstalk.text.spoken.options import SpeechOptions
from crosstalk.text.spoken.rules import Match, Rule, Value, is_followed_by, is_preceded_by, is_range

_DIGIT_NAMES = dict(enumerate("ゼロ イチ ニー サン ヨン ゴー ロク ナナ ハチ キュー".split(), ord("0")))
_SYMBOL_NAMES = {"@": "、アットマーク、", ".": "ドット", "-": "ハイフン", "_": "アンダーバー", "/": "、スラッシュ"}
_SYMBOL_NAMES |= {"+": "プラス", ":": "コロン", "?": "クエスチョン", "=": "イコール", "&": "アンド", "#": "シャープ"}
_DIMENSIONS = {"W": "幅", "D": "奥行き", "H": "高さ", "L": "長さ"}
_WEEKDAY = "[月火水木金土日]"
_COUNTER = r"営業日|[かヶカケ]月|[日週時分秒月年円個名人件枚本台点歳回階泊割度万千倍畳箱袋冊]|[センキメグリパ][ァ-ヺー]"
_CODE_LABEL = r"(?:番号|コード|品番|型番|内線|ID|No\.|下4桁|末尾)(?:は|が)?[ :、「]*#?|[#〒] ?"
_DATE_CUE = r"(?:日|期限|期間|予定|締切|締め切り|納期)(?:は|が)?[ :、]*|\d/\d\d?(?:\(.\))? ?[~–-] ?"
_AFTER_DATE = rf" ?\({_WEEKDAY}|まで|から|以降|より|着|頃|ごろ|"
_AFTER_DATE += r"[にの](?:お届け|発送|到着|配達|入荷|ご?予約|午)| ?[~–-] ?\d\d?/| \d\d?[:時]"


def spell_code(code: str) -> str:
    """Return `code` digit by digit, with a pause after each group."""
    return "プラス" * code.startswith("+") + "、".join(re.findall(r"[A-Za-z\d]+", code)).translate(_DIGIT_NAMES)


def verbalize_connector(left: Value, gap: str, right: Value, text: str) -> str | None:
    """Return the word for `gap`, the text between two values, or None if it needs none."""
    if re.fullmatch(r" ?[-–—−] ?", gap) and is_range(left, gap, right):
        return "から"
    if gap.strip() == "/" and left.kind == right.kind != "number":
        return "、"
    is_product = {left.kind, right.kind} <= {"number", "quantity", "price"} and re.fullmatch(" ?[xX] ?", gap)
    return "かける" if is_product else None


def _verbalize_date(match: Match, options: SpeechOptions) -> str | None:
    parts = re.split(r"\D", match[0])
    if len(parts) == 2 and not (is_preceded_by(match, _DATE_CUE) or is_followed_by(match, _AFTER_DATE)):
        if re.fullmatch(r"1/2|[12]/3|[13]/4", match[0]):
            return f"{parts[1]}分の{parts[0]}"
        if not (parts[0][0] == "0" or int(parts[1]) > 12 or is_followed_by(match, "[にのはで]")):
            return None
    # Japanese never puts the day first, so the business's order applies only where the year is last.
    has_short_year = len(parts) == 3 and len(parts[2]) <= 2 and re.fullmatch(r"[2-4]\d", parts[0])
    order = "month-first" if len(parts) == 2 else options.date_order
    if date := parse_numeric_date(f"20{match[0]}" if has_short_year else match[0], match.string, order):
        return f"{date.year}年" * bool(date.year) + f"{date.month}月{date.day}日"
    return "、".join(str(int(part)) for part in parts)


def _verbalize_weekdays(match: Match, _: SpeechOptions) -> str:
    days = re.sub(f"({_WEEKDAY})(?:曜日?)?", r"\1曜日", match[0].strip(" ()").replace("祝日", "祝"))
    spoken = re.sub(" ?[~–-] ?", "から", days).replace("・", "、").replace("祝", "祝日")
    return f"、{spoken}" if match[0].endswith(")") else spoken


def _verbalize_time(match: Match, _: SpeechOptions) -> str:
    meridiem = {"a": "午前", "p": "午後", "": ""}[(match["before"] or match["after"] or "")[:1].lower()]
    return f"{meridiem}{int(match['hour'])}時" + f"{int(match['minute'])}分" * (match["minute"] != "00")


def _verbalize_price(match: Match, options: SpeechOptions) -> str | None:
    if not (currency := amounts.resolve_currency(match["sign"], options)):
        return None
    numeral = re.sub(r"\.0+$", "", amounts.normalize_price(match, match["amount"], currency, options))
    return f"{numeral}{match['scale']}{amounts.get_currency_label(currency, 'ja')}"


def _verbalize_quantity(match: Match, _: SpeechOptions) -> str | None:
    if match["unit"] in ("'", '"', "”") or is_followed_by(match, "サイズ" if match["unit"] == "L" else "(?!)"):
        return None
    return amounts.get_unit_template(match["unit"], "ja").format(amounts.normalize_numeral(match["amount"]))


def _verbalize_digit_groups(match: Match, _: SpeechOptions) -> str | None:
    groups = match[0].split("-")
    has_unit = is_followed_by(match, rf"{_COUNTER}| ?{UNIT}")
    if has_unit and codes.is_numeric_range(groups, has_unit=True):
        return None
    is_street_number = len(groups[0]) < 3 and len(groups[1]) < 3 and not is_preceded_by(match, _CODE_LABEL)
    return "の".join(groups) if is_street_number else spell_code(match[0])


def _verbalize_digits(match: Match, _: SpeechOptions) -> str | None:
    if is_followed_by(match, _COUNTER):
        return None
    is_code = match[0][0] == "0" or len(match[0]) > 6 or is_preceded_by(match, _CODE_LABEL)
    return spell_code(match[0]) if is_code else None


def _verbalize_upper_bound(match: Match, _: SpeechOptions) -> list[Value]:
    suffix = [] if is_followed_by(match, "まで|以") else [Value(match.end(), match.end(), "まで")]
    return [Value(match.start(), match.start() + 1, ""), *suffix]


def _verbalize_rate(match: Match, _: SpeechOptions) -> str:
    unit = match["unit"] and amounts.get_unit_template(match["unit"], "ja").format(1)
    return f"、{unit or {'月': '1か月', '週': '1週間'}.get(match['period'], '1' + match['period'])}あたり"


_SCALE = r"(?P<scale>[万億]?)"
_RANGE_START = rf"[\w)%℃{KANJI}{KATAKANA}ー]"

RULES = [
    create_address_rule(_SYMBOL_NAMES, lambda characters: characters.translate(_DIGIT_NAMES)),
    Rule(NUMERIC_DATE, _verbalize_date, "date"),
    Rule(DAY_AND_MONTH, _verbalize_date, "date"),
    Rule(rf" ?\({_WEEKDAY}(?:・祝)?\)", _verbalize_weekdays, "weekday"),
    Rule(
        rf"(?:(?<![\d{KANJI}])|(?<=毎週)|(?<=平日)){_WEEKDAY}(?:曜日?)?"
        rf"(?:(?:・| ?[~–-] ?)(?:{_WEEKDAY}(?:曜日?)?|祝日?))+",
        _verbalize_weekdays,
        "weekday",
    ),
    Rule(codes.TELEPHONE_NUMBER, lambda match, _: spell_code(match[0])),
    Rule(
        r"(?:(?P<before>[AP]M) ?)?(?<![\d:])(?P<hour>[012]?\d):(?P<minute>[0-5]\d)(?::00)?(?![\d:])"
        r"(?: ?(?P<after>[AaPp][Mm])\b)?",
        _verbalize_time,
        "time",
    ),
    Rule(rf"(?P<sign>{CURRENCY}) ?(?P<amount>{NUMERAL}){_SCALE}(?:円|-(?![\d¥]))?", _verbalize_price, "price"),
    Rule(rf"{NUMERAL_START}(?P<amount>{PRICE_NUMERAL}){_SCALE} ?(?P<sign>{CURRENCY})", _verbalize_price, "price"),
    Rule(
        r"(?<![A-Za-wyz])[WDHL](?= ?[\d.]+(?:[cm]?m)? ?[x×*] ?[WDHL])"
        r"|(?<=[x×*])[WDHL](?= ?\d)|(?<=[x×*] )[WDHL](?= ?\d)",
        lambda match, _: _DIMENSIONS[match[0]],
    ),
    Rule(rf"(?![\d.-]+{UNIT}\b(?!-)|\d[SL]?L?DK\b){codes.CODE}", lambda match, _: spell_code(match[0])),
    Rule(codes.DIGIT_GROUPS, _verbalize_digit_groups),
    Rule(
        rf"(?<![\d.,])(?P<amount>{NUMERAL}) ?(?P<unit>{UNIT})(?![A-Za-wyz\d])",
        _verbalize_quantity,
        "quantity",
    ),
    Rule(r"(?<![\w.,])\d{3,}(?!\w|[.,]\d)", _verbalize_digits),
    Rule(r"(?<![\d.,])\d\d?(?= ?[~–-] ?\d\d?日)", lambda match, _: f"{match[0]}日", "number"),  # 3日 is not "san"
    Rule(rf"(?<![\d.,]){NUMERAL}", lambda match, _: amounts.normalize_numeral(match[0]), "number"),
    Rule(rf"(?<=[\d円])/(?:(?P<period>[月週年日個人名泊回本枚]|時間)|(?P<unit>{UNIT})(?![A-Za-z]))", _verbalize_rate),
    Rule(
        rf"(?<!{_RANGE_START})(?<!{_RANGE_START} )"
        rf"~¥?\d[\d,.:/]*(?:{_COUNTER}|{UNIT})*+(?:\d+[日分])?間?",
        _verbalize_upper_bound,
    ),
    Rule(
        r" ?~ ?",
        lambda match, _: (
            "から"
            if is_preceded_by(match, rf"\d.{{0,5}}(?<={_RANGE_START})") or is_followed_by(match, r"¥?\d|[午翌]")
            else None
        ),
    ),
    Rule(r"(?<=[日時分月年円個名人半]) ?[-–] ?(?=\d|午[前後])", "から"),
    Rule(
        r" ?[×*] ?(?=[¥\d幅奥高長厚縦横WDHL])",
        lambda match, _: "かける" if is_preceded_by(match, r"\d.{0,4}") else None,
    ),
    Rule(r"(?<![\w)日時分月年円個名人半])(?<!\d )[-−](?=¥?\d)", "マイナス"),
    Rule("±", "プラスマイナス"),
    Rule("〒", lambda match, _: "" if is_preceded_by(match, "郵便番号.{0,2}") else "郵便番号"),
    Rule(r"No\.(?= ?\d)", "ナンバー"),
    Rule("[✅✓✔☑]", "あり"),
    Rule("[❌✗✘]", "なし"),
]
