"""Consent to a side effect. It is a rule and not a model, so that only a listed phrase can confirm an action."""

import re

from crosstalk.text.normalization import normalize_utterance

# These match the result of `normalize_utterance`. "I see" and "right" acknowledge, and are not consent.
_AGREEMENT = re.compile(
    r"\b(?:yes|yeah|yep|yup|^y$|sure|of course|certainly|absolutely|definitely|go ahead|go for it|proceed|i do|i would"
    r"|(?:(?:thats|that is|its|everything is) )?(?:all )?correct|(?:thats )?all (?:good|fine)"
    r"|exactly|spot on|youve got it|you got it|(?:that|it) (?:works|will do)|thatll do|works for me"
    r"|(?:thatd|that would|thatll|that will) be (?:good|great|fine|perfect|lovely)"
    r"|(?:that |it )?looks (?:good|right|fine)"
    r"|do (?:it|that|so)|please do|(?:i )?confirm(?:ed)?|thats right|oui|s[ií]|sim|ja"
    r"|(?:thats |that is |its )?(?:ok(?:ay)?|all ?right)"
    r"|(?:thats |that is )?(?:fine|perfect)|(?:that )?sounds (?:good|great|fine|perfect))\b"
    r"|はい|ええ(?!と)|うん|そうです(?!か)|お願い(?:いた)?します|どうぞ|もちろん|了解(?:しました)?|オッケー"
    r"|間違いありません|合ってい?ます|それで大丈夫"
)
_COMPANION = re.compile(
    r"\b(?:u+[hm]+|e+r+m*|a+h+|o+h+|h?m+|well|so|and|then|just|actually|now|sir|madam|maam|really|right|got it|i see"
    r"|(?:thats |that is )?(?:good|great|perfect|lovely)|it|that|the|my|them|please"
    r"|thats (?:me|it|the one)|for me|brilliant|wonderful|awesome|excellent|cool|indeed"
    r"|see you(?: (?:then|there|soon))?|(?:good)?bye"
    r"|(?:thanks|thank you|cheers)(?: (?:so|very) much| a lot)?)\b"
    r"|え[ーえ]*っ?と|あの[ーう]?|じゃあ?|(?:それ)?では|それで|です|ね|よ|(?:どうも)?ありがとう(?:ございます)?|わかりました"
)
_ANNOUNCED_VERB = re.compile(r"\b(?:i will|ill|shall i|should i|me to|going to|about to(?: do this)?) (\w+)")
_WITHDRAWAL_VERBS = frozenset(("cancel", "change", "stop", "drop", "hold", "leave", "keep"))
"""In "cancel it", "it" may be the agent's proposal."""


def is_consent(text: str, question: str) -> bool:
    """Return whether `text` is an unconditional yes to `question`.

    It may repeat words of `question` ("yes, cancel it"), or be the command to do what `question` announces ("book it"),
    but it may not add a condition or ask anything.
    """
    normalized, question = normalize_utterance(text), normalize_utterance(question)
    for verb in set(_ANNOUNCED_VERB.findall(question)) - _WITHDRAWAL_VERBS:
        normalized = re.sub(rf"\b{verb} (?:it|that|them)(?: in)?\b", "do it", normalized)
    agreement = _AGREEMENT.search(normalized)
    if "?" in text or "？" in text or not agreement or _COMPANION.sub("", normalized[: agreement.start()]).strip():
        return False
    remaining_words = _COMPANION.sub(" ", _AGREEMENT.sub(" ", normalized)).split()
    return set(remaining_words) <= set(question.split()) - {"not", "no"}
