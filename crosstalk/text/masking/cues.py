"""Cue words, which label an adjacent value as a kind of secret or as harmless.

Every pattern applies to the result of `normalize_text`.
"""

import re
from dataclasses import dataclass
from typing import Literal, cast

from crosstalk.text.fillers import DIGIT_GAP_FILLER_PATTERN
from crosstalk.text.masking.spans import ANY_MARKER, Context, normalize_text

type Label = Literal["card", "expiry", "cvv", "pin", "password", "other"]
"""`other` is a number that must stay whole, such as an order number or a phone number."""

CUE_WINDOW = 80
"""The number of characters searched on each side of a value, which keeps the search linear."""
_MAX_CONTEXT_LENGTH = 400
MAX_EARLIER_MESSAGES = 8

_CARD = (
    r"(?<!gift )(?<!loyalty )(?<!membership )(?<!rewards )(?<!sim )(?<!id )"
    r"\b(?:(?:credit|debit|master) ?)?card\b|\b(?:visa|amex|american express|maestro|jcb|diners|unionpay|cc|ccn)\b"
    r"|\blong number\b|(?<!ギフト)(?<!ポイント)(?<!会員)カード|クレカ"
)
PASSWORD = (
    r"\b(?:pass[ -]?(?:words?|phrase|code)|pass?wo?r?d|pwd|pw|p/w|pword|(?:secret|memorable) (?:word|phrase|answer))\b"
    r"|\bpass(?= ?[:=])|(?<=\bmy )pass(?= is\b)|パスワード|パスフレーズ|パスコード|合言葉|パス(?=[は:])"
)
_PHONE_TERM = re.compile(r"\b(?:(?:tele)?phone|mobile|cell|call|reach|contact)\b|電話|携帯|連絡先", re.ASCII)
_LABELS: dict[Label, str] = {
    "cvv": (
        r"\b(?:c[ .]{0,2}[vc][ .]{0,2}[vcb]2?|cv2|csc|cvn|cid)(?![a-z])"
        r"|\b(?:sec|security|verification|card) (?:code|value)"
        r"|\bsecurity (?:number|no\b|digits)|\bcode on the front"
        r"|\b(?:on|from|off) the (?:back|reverse)(?: of (?:the|my|your) card)?"
        r"|\b(?:three|3)[ -]digits?\b(?: code| number)?|\bback of (?:the|my|your) card"
        r"|セキュリティー? ?(?:コード|番号)|(?:裏面?|うら)の ?(?:[3三]桁|番号|数字|コード)|確認コード"
    ),
    "pin": r"\b(?:pin|p[ .]{1,2}i[ .]{1,2}n|otp|(?:one[ -]time|secret) code)(?![a-z])|暗証 ?番号|ピン(?:コード|番号)",
    "expiry": r"\b(?:exp|expir\w+|(?:valid|good) (?:thru|through|until|till|to))(?![a-z])|有効 ?期限|期限",
    "password": PASSWORD,
    "card": _CARD,
    "other": (
        r"\b(?:orders?|ord|tracking|parcel|package|shipment|invoice|receipt|reference|ref|confirmation|booking|ticket"
        r"|account|serial|imei|isbn|ean|upc|barcode|sku|item|product|model|phone|telephone|tel|mobile|cell|fax"
        r"|whatsapp|call|reach|text me|zip|postcode|postal|address|error|price|total|amount|charged?|balance|gift card"
        r"|ending|ends|last (?:four|4)|coupon|voucher|promo|discount)\b"
        r"|注文|追跡|伝票|問い?合わ?せ番号|電話|携帯|連絡先|郵便|〒|商品|型番|口座|会員|末尾|下[4四]桁|金額"
    ),
}
_LABEL = re.compile("|".join(f"(?P<{label}>{pattern})" for label, pattern in _LABELS.items()), re.ASCII)
_FILLER = (
    rf"'s\b|[^\w{ANY_MARKER}]|{DIGIT_GAP_FILLER_PATTERN}|\b(?a:numbers?|num|no|nr|code|digits?|details|date|was|are|reads?|says|be"
    r"|would|will|should|it|its|my|the|here|oh|yes|sure|well|right|alright|sorry|again|now|just|as follows|with|in"
    r"|first|second|third|last|rest|four|part|group|starts?|begins?|comes?|goes|after that|finally)\b"
    r"|番号|ナンバー|情報|はい|続き|残り|最後|です|[はがのもでを]"
)
_ONLY_FILLER = re.compile(rf"(?:{_FILLER})*+".replace(r"\b", r"(?a:\b)"))
_QUALIFIER = re.compile(
    r"(?!.*\b(?:and|but) )[a-z' ]{1,40}?(?:\b(?:is|was|to|as|be)\b|'s\b|[:=])|[ a-z']*[,.] (?:it's|it is|it was)",
    re.ASCII,
)
_LABEL_AFTER = re.compile(
    r"[ ,(]*(?:(?:is|was|that's|that is|as|for) (?:my |the |our )(?:new |card |credit |debit )?|[がは])?", re.ASCII
)
_REQUEST = re.compile(r"\?|\b(?:please|tell me|give me|enter|provide|read|need)\b|ください|お願い|どうぞ|ますか")
_SECRET_REQUEST = re.compile(
    r"\b(?:what(?:'s| is| are)|(?:tell|give|read|send) (?:me|us|out)|enter|type|provide|confirm|share|have|get"
    r"|need|and) (?:your|the)\b|^\W*(?:your|the) |教えて|入力|お願い|どうぞ"
)
_NEGATION = re.compile(r"\b(?:don't|do not|never|not)\b|ないで|ません(?!か)")
UNIT_AFTER = re.compile(
    r" ?(?:(?:dollars?|bucks|euros?|pounds?|yen|cents?|usd|eur|gbp|times|days?|items?|units?|pieces|characters|[ap]m"
    r"|[cm]m|inch(?:es)?|k?g|ml|gb"
    r"|[a-z]+ (?:street|st|road|rd|avenue|ave|lane|drive))\b|[円個回日%])|[.:]\d\d\b",
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class Cues:
    """A `Context`, normalized and bounded."""

    earlier: tuple[str, ...]
    requested: Label | None
    """The label of the value that the agent's last reply requested."""
    is_phone_requested: bool

    @classmethod
    def from_context(cls, context: Context) -> Cues:
        """Return the cues in the last `MAX_EARLIER_MESSAGES` messages of `context` and in its agent reply."""
        earlier = context.earlier[-MAX_EARLIER_MESSAGES:]
        reply = normalize_text(context.agent_reply[-_MAX_CONTEXT_LENGTH:])
        requested = _find_requested_label(reply)
        return cls(
            tuple(normalize_text(message[-_MAX_CONTEXT_LENGTH:]) for message in earlier),
            requested,
            is_phone_requested=requested == "other" and bool(_PHONE_TERM.search(reply)),
        )

    @property
    def previous(self) -> str:
        """The customer's previous message, or "" if there is none."""
        return self.earlier[-1] if self.earlier else ""


def is_filler(text: str) -> bool:
    """Return whether `text` holds only punctuation, fillers and words such as "the number is"."""
    return bool(_ONLY_FILLER.fullmatch(text))


def find_labels(text: str) -> list[Label]:
    """Return the label of each cue word in `text`, in order."""
    return [_get_label(match) for match in _LABEL.finditer(text)]


def find_label_before(text: str, index: int) -> Label | None:
    """Return the label that introduces the value at `index`, as in "the PIN for my card is"."""
    matches = list(_LABEL.finditer(text, max(0, index - CUE_WINDOW), index))
    if not matches:
        return None
    last = matches[-1]
    if len(matches) > 1 and re.fullmatch(
        r"(?: number| code)? (?:for|of|on|to) (?:[a-z]+ ){1,2}", text[matches[-2].end() : last.start()]
    ):
        is_attribute = last.lastgroup == "card" or last[0] == "account"
        label = _get_label(matches[-2] if is_attribute else last)
    else:
        label = _get_label(last)
    gap = text[last.end() : index]
    qualifier = _QUALIFIER.match(gap)
    if is_filler(gap) or (qualifier and is_filler(gap[qualifier.end() :])):
        return label
    return "other" if label == "other" and re.fullmatch(r"[ a-z#]{0,12}-?", gap) else None


def find_label_after(text: str, index: int) -> Label | None:
    """Return the label that follows the value that ends at `index`, as in "is my PIN"."""
    link = _LABEL_AFTER.match(text, index, index + CUE_WINDOW)
    if not link or not (match := _LABEL.match(text, link.end(), index + CUE_WINDOW)):
        return None
    # Without a linking word, a label that more text follows introduces the next value: "1001, CVV 123".
    is_linked = bool(link[0].strip(" ,(")) or re.match(r"[).!]|\s*$", text[match.end() : match.end() + 2])
    return _get_label(match) if is_linked else None


def _get_label(match: re.Match[str]) -> Label:
    return cast(Label, match.lastgroup)


def _find_requested_label(reply: str) -> Label | None:
    """A question that only mentions a secret, such as "Did you pay by card?", does not request it."""
    for sentence in reversed(re.findall(r"[^.?!。]+[.?!。]?", reply)):
        if not _REQUEST.search(sentence) or _NEGATION.search(sentence):
            continue
        labels = find_labels(sentence if "its number" not in sentence else reply)
        if "other" in labels and set(labels) <= {"other", "card"}:
            return "other"
        if labels and _SECRET_REQUEST.search(sentence):
            return next(label for label in labels if label != "other")
    return None
