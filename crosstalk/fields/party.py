"""The size of a party that is given as a list of its members, such as "me, my wife and our two kids"."""

import re

from crosstalk.fields.aligned_text import AlignedText

# A count of companions may or may not include the speaker, whereas a count of these is the whole party.
_TOTAL_NOUN = r"people|persons?|guests?|adults?|grown-?ups?|seniors?|students?"
_COMPANION_NOUN = (
    r"(?:grand|step|boy|girl|work|room|flat|team|class)?(?:wife|husband|spouse|partner|fianc[eé]e?|friend|mate|buddy"
    r"|buddies|pal|colleague|co-?worker|boss|client|neighbou?r|other|son|daughter|brother|sister|sibling|cousin"
    r"|aunt|uncle|niece|nephew|m[ou]m|mother|dad|father|parent|ma|pa|relative|in-law|kid|child|children|baby|babies"
    r"|infant|toddler|teen|teenager|boy|girl)s?(?:-in-law)?"
)
_NOUN = rf"(?:[a-z]+ ){{0,2}}?(?:{_TOTAL_NOUN}|{_COMPANION_NOUN})\b(?!['’]s| (?:is|has|needs?|can|does)\b)"
_POSSESSIVE = r"(?:my|our|his|her|their|the)"
_SPEAKER = r"(?:me|myself|i)\b(?!['’])"
_COUNT = r"\d{1,4}\b(?![:/.-]\d| ?(?:[ap]\.? ?m\b|o['’]|[a-z]*day|night|hour))"
_SEPARATOR = r"(?:,? (?:and|plus|with|along with|as well as|besides|not counting|not including|excluding|[&+]) |, )"
_NOUN_PHRASE = rf"(?!{_SEPARATOR.replace(',? ', '', 1)}|on |at |for |in ){_NOUN}"
_MEMBER = (
    rf"(?:{_SPEAKER}|(?:{_POSSESSIVE} )?{_COUNT}(?: of us\b|(?: of {_POSSESSIVE})? {_NOUN_PHRASE})?"
    rf"|(?:{_POSSESSIVE}|an?|another|some) {_NOUN_PHRASE})"
)
_PARTY = (
    r"(?ai)(?<![\w:/.$£€-])(?P<with_cue>(?:bring(?:ing)?|taking|with) )?"
    rf"(?P<members>{_MEMBER}(?:{_SEPARATOR}{_MEMBER}){{0,9}})"
)
_INCLUDED_MEMBER = rf"(?ai)(?<=\w)(?<!not),? (?:including|incl\.?) {_MEMBER}(?:{_SEPARATOR}{_MEMBER}){{0,9}}"
_OWN_GROUP = rf"(?ai)\b{_SPEAKER}{_SEPARATOR}(?:{_POSSESSIVE}|an?) (?:team|group|party|family|class) of ({_COUNT})"
_COUPLES = r"(?ai)\b(\d{1,3}) couples\b"
_JAPANESE_PARTY = r"大人(\d{1,4})[人名][と、]*(?:子供|子ども|こども)(\d{1,4})[人名]"


def sum_parties(aligned: AlignedText, *, is_expected: bool) -> AlignedText:
    """Return `aligned` with "N people" in place of each list of members. Its numbers must be numerals.

    If the list may or may not count the speaker, it becomes "N people or N + 1 people". If a member has no count, as
    "the kids" has none, it is removed. Unless `is_expected`, a list needs at least two members.
    """
    aligned = aligned.substitute(_JAPANESE_PARTY, lambda match: f"{int(match[1]) + int(match[2])} people")
    aligned = aligned.substitute(_INCLUDED_MEMBER, "").substitute(_COUPLES, lambda match: f"{2 * int(match[1])} people")
    aligned = aligned.substitute(_OWN_GROUP, lambda match: f"{match[1]} people or {int(match[1]) + 1} people")
    return aligned.substitute(_PARTY, lambda match: _sum_members(match, is_expected=is_expected))


def _sum_members(match: re.Match[str], *, is_expected: bool) -> str:
    text = match["members"].lower()
    members = re.split(_SEPARATOR, text)
    has_speaker = any(re.fullmatch(_SPEAKER, member) or member.endswith(" of us") for member in members)
    has_companion = bool(re.search(rf"\b(?:{_COMPANION_NOUN})\b", text))
    has_total = bool(re.search(rf"\b(?:{_TOTAL_NOUN})\b", text))
    rest = match.string[: match.start()] + match.string[match.end() :]
    if len(members) == 1:
        is_count = match["with_cue"] or (has_companion and re.search(r"\d", text))
        is_party = is_expected and is_count and (has_companion or has_total) and not re.search(r"\d", rest)
    elif members[-1] == "i" and re.match(r" \w", match.string[match.end() :]):
        is_party = has_companion and not has_total  # "4 people and I need a high chair" has a second clause
    elif set(re.findall(_SEPARATOR, text)) == {", "}:
        is_party = has_companion and (has_speaker or has_total)
    else:
        is_party = has_speaker or has_companion or has_total
    if not is_party:
        return match[0]
    counts = [_count_member(member) for member in members]
    if None in counts:
        return ""
    total = sum(filter(None, counts))
    if len(members) > 2 and 2 * (counts[0] or 0) == total and re.match(r"\d+(?: of us| people)?, ", text):
        return f"{counts[0]} people"  # a total, and then its members
    if has_speaker or (has_total and not match["with_cue"]):
        return f"{total} people"
    return f"{total + 1} people" if match["with_cue"] and not has_total else f"{total} people or {total + 1} people"


def _count_member(member: str) -> int | None:
    if numeral := re.search(r"\d+", member):
        return int(numeral[0])
    if member == "my parents":
        return 2
    return None if re.search(r"(?:[^s]s|children|people)$", member) else 1
