"""The words around a value: function words that delimit it, and cues that negate, correct or only ask about it."""

import re

from crosstalk.fields.aligned_text import mask_spans
from crosstalk.text.numbers import CARDINAL_WORDS

FUNCTION_WORDS = frozenset(
    """a about actually after again all alright already also am an and another any anything anyway are aren't as ask at
    back be because been before bit but by bye call called calling can can't cancel cannot cheers continue correct could
    couldn't did didn't do does doesn't don't dont dunno else email everything excuse fine for forget from get give go
    going goodbye got great had hang has have haven't he hello help her here here's hers hey hi him his hold how i i'd
    i'll i'm i've id if im in instead into is isn't it it'll it's its ive just kidding know let let's like look looking
    lost make may maybe me mean meant might mind mine moment more much must my nah name name's need needed never
    nevermind no nope not nothing now number of off oh ok okay on once one only or other our out over pardon per phone
    please prefer put rather really repeat right said same say sec second see send she should skip so some somebody
    someone something sorry speak speaking spell spelled spelt start still stop sure take talk tell than thank thanks
    that that'll that's thats the their them then there there's these they they're think this those though to today
    tomorrow too try trying under up us use very wait wanna want wanted was wasn't we we'd we're well were what what's
    whatever whats when where which who why will with without won't wondering would wrong yeah yep yes yet you you're
    your yours yup""".split()
)
"""English words that are not part of a name, a street or a dictated email address."""

CORRECTION_CUE = re.compile(
    r"(?ai)\b(?:no|not|nope|wrong|sorry|(?:wh)?oops|should|meant?|said|actually|instead|rather|change|correction"
    r"|make (?:it|that))\b"
    r"|いえ|いや|違|ちが|なく|やっぱり|やはり|変更|訂正|すみません"
)
SELF_REPAIR = re.compile(
    r"(?i)\W*(?:(?:no|sorry|wait|i mean|i meant|actually|it's|that's|make that|rather|すみません|いえ|ではなく"
    r"|じゃなくて?)\W*)+"
)
"""The text between a value and the value that replaces it."""

_PREPOSITIONS = r"(?: (?:on|at|the|an?|in|for|this|next))*"
_NEGATION_BEFORE = re.compile(
    r"(?ai)(?:\b(?:not|instead of|rather than|except|other than|without|(?:apart|aside) from|besides"
    r"|(?:any|every) ?\w+ but)"
    r"|(?:n't|cannot|\bdont|\bcant)(?: (?:do|make|want|need|come|like))?)"
    rf"{_PREPOSITIONS}(?: [\w:]+,? n?or{_PREPOSITIONS})* ?[$£€¥]?$"  # "not Monday or Tuesday" rejects both
)
_NEGATION_AFTER = re.compile(
    r"(?ai) ?(?:(?:is|does|wo|would)(?:n't| not)|is no good)\b|日?(?:では|じゃ)な[くい]|以外|は"
    r"(?:無理|だめ|ダメ|都合が悪)"
)
_ALTERNATIVE = re.compile(r"(?ai)[ ,、]*(?:or(?: maybe)?|か|または|もしくは)[ ,、]*(?:(?:on|at|the) )*")

_QUESTION = re.compile(
    r"(?ai)(?:^|(?<=[.?!,]))\s*(?:(?:and|but|so|oh|wait|sorry|um|uh|also|first) )*"
    r"(?:(?:what|when|where|which|who|why|how)(?:'?s)?|(?:do|are|will|did) (?:you|they|i)|does"
    r"|is (?:there|it|the|your|that|this))\b(?:[^.?!,]|[.,](?=\w))*"
    r"|(?:^|(?<=[。、？?！]))[^。、？?！]*(?:ますか|ですか|でしょうか)"
)
_WAIT_REQUEST = re.compile(r"(?i)\b(?:one|1|a|two) (?:moment|sec(?:ond)?|minute|more thing)s?\b(?! (?:past|to|st|av))")
_PROPOSAL = re.compile(
    r"(?ai)\b(?:(?:how|what) about|possible|ok|okay|available|free|work|suit|have (?:any|some)thing|openings?|slots?"
    rf"|have (?:\d+|{'|'.join(CARDINAL_WORDS)}|\w+day|tomorrow|noon)"
    r"|(?:book|put|fit) me)\b|空い|あいて|(?:予約|変更|お願い)でき|いい|よろしい|大丈夫|可能|どう|いかが"
    r"|もらえ|いただけ"
)


def is_negated(text: str, start: int, end: int) -> bool:
    """Return whether the user rejects the value at `text[start:end]`, as in "not Tuesday"."""
    return bool(_NEGATION_BEFORE.search(text[max(start - 40, 0) : start]) or _NEGATION_AFTER.match(text, end))


def is_alternative(text_between: str) -> bool:
    """Return whether `text_between` two values leaves the choice open, as "or" does."""
    return bool(_ALTERNATIVE.fullmatch(text_between))


def is_proposal(text: str) -> bool:
    """Return whether `text` proposes a value, as in "how about Tuesday?" or "can we do 3?"."""
    return bool(_PROPOSAL.search(text) or re.search(r"(?i)\b(?:can|could) (?:i|we|you)\b|\bprefer\b", text))


def mask_asides(text: str) -> str:
    """Return `text` without its requests for information or for time: "Are you open on Sunday?" chooses no day."""
    questions = [match for match in _QUESTION.finditer(text) if not _PROPOSAL.search(match[0])]
    return mask_spans(text, [match.span() for match in (*questions, *_WAIT_REQUEST.finditer(text))])


def find_selected_index(text: str, option_count: int) -> int | None:
    """Return the index of the option that `text` selects by position, as in "the second one", or None."""
    counter = "(?:つ|番)[目め]"
    positions = (
        f"first|1st|former|最初|前者|[1１一]{counter}",
        f"second|2nd|[2２二]{counter}",
        f"third|3rd|[3３三]{counter}",
        f"fourth|4th|[4４四]{counter}",
    )
    pattern_by_index = [*enumerate(positions[:option_count]), (option_count - 1, "last|latter|最後|後者")]
    for index, pattern in pattern_by_index:
        if re.search(rf"(?ai)(?:^|\bthe |、)(?:{pattern})(?: one| option)?(?:,? please|[ので].*)?\W*$", text):
            return index
    return None
