"""Detect passwords and passphrases by the words that introduce them."""

import re
from collections.abc import Iterator

from crosstalk.text.masking.cues import CUE_WINDOW, PASSWORD, Cues, find_label_before
from crosstalk.text.masking.spans import ANY_MARKER, Span
from crosstalk.text.numbers import NUMBER_WORDS_PATTERN

_MAX_TOKENS = 64
_CUE = re.compile(PASSWORD, re.ASCII)
_TOKEN_PATTERN = rf"[^\s\u3000-\u9fff{ANY_MARKER}]{{1,256}}"
_TOKEN = re.compile(_TOKEN_PATTERN)
_NEXT_TOKEN = re.compile(rf"[ \t、]{{0,8}}({_TOKEN_PATTERN})")
_LINK = re.compile(
    r"(?: (?:for|of|on|to|at|(?:that |which )?(?:i|we|you)(?:'m|'ve)?)(?: [\w.@'-]{1,40}){1,5}?)?"
    r"(?:,? (?:which|that|now|here|still))?,? {0,3}"
    r"(?:(?:\b(?:is|was|(?:should|would|will|must|might|used to) be|reads|equals)|'s)(?![\w'])|[:=]|[-–—>]+ |は|が)",
    re.ASCII,
)
_CHANGE_BEFORE = re.compile(r"\b(?:chang|set|reset|updat|mak|made|switch)[a-z]* (?:[a-z]+ ){0,3}$", re.ASCII)
_CHANGE_LINK = re.compile(r"(?: from \S{1,40}| back)? (?:to|as)\b| (?:is|was) (?:set|changed|reset) to\b", re.ASCII)
_PREAMBLE = re.compile(
    r"(?:[\s,:=、…]|[.-]+\s|\.+$|\b(?:u+[hm]+|e+r+m?|yes|yeah|sure|ok|okay|well|so|it's|it is|it was|just|simply|now"
    r"|actually|probably|maybe|currently|still|spelled|spelt|like|i think|as follows|let me see"
    r"|all lower ?case|all one word)\b(?![^\s,.:])|えー?っ?と|はい){0,24}",
    re.ASCII,
)
_QUOTED = re.compile(r"""["“「『`]([^"”」』`\n]{1,200})["”」』`]|['‘]([^'\n]{1,200})'(?!\w)""")
_KANA_VALUE = re.compile(r"[ぁ-ゖァ-ヺー\da-z 、]{3,60}?(?=です(?!か)|でお願い|になります|にして|に変更)")
_KANA_DESCRIPTION = re.compile(
    "ど[これう]|なん|いつ|わか|だめ|ダメ|ない|エラー|リセット|ロック|[こそ]れ|こちら|おかし|まだ|あって"
)
_ATTEMPT = re.compile(
    r"\b(?:it's|it is|it was|is|was|tried|trying|typed?|typing|enter(?:ed|ing)?|us(?:ed?|ing)|with|to|from|or)\b:? ",
    re.ASCII,
)
_VALUE_BEFORE = re.compile(
    rf"({_TOKEN_PATTERN})(?:,? (?:is|was|that's|that is|as) (?:my|the|our) (?:[a-z]+ )?| ?が)$", re.ASCII
)
_USERNAME_LABEL = r"\b(?:user ?(?:name|id)?|login|email)(?: is|:)?"
_LOGIN_CUE = r"\b(?:(?:log|sign)(?:g?ed|g?ing)?[ -]?[io]n|credentials|creds|user ?(?:name|id)?|account details)\b"
# "With" also introduces a browser or a device, so the identifier after it must not be a plain word.
_LOGIN_LINK = r"(?: [a-z']+){0,4}?(?: (?:is|are|was|were|as):? | ?[:=] ?| (?:with|using) (?=\S{0,60}[@\d_]))"
# An identifier and a separator. What follows them is a password if it cannot be an ordinary word.
_LOGIN_PAIR = re.compile(
    rf"(?:{_LOGIN_CUE}{_LOGIN_LINK}|\b(?:user ?(?:name|id)?|login) |@(?=\S{{1,60}} (?:and )?pass\b))[^\s/,;]{{1,60}}"
    r"(?: ?[/|] ?|[,;]? (?:and )?pass(?: is|:)? |,? and |[,;] ?)",
    re.ASCII,
)
_CREDENTIAL_BEFORE = re.compile(
    rf"(?:[{ANY_MARKER}]|{_USERNAME_LABEL} (?!and |or )\S+|\bwith)"
    r"[ ,.;]+(?:and )?(?:the )?$"
)
_PRODUCT_CODE = re.compile(r"[A-Z]{1,5}-?\d[\d-]*(?![\w!@#$%])", re.ASCII)
_ANNOUNCEMENT = re.compile(r"\b(?:here's|here is|this is|give you|tell you|send you|spell) (?:[a-z]+ ){0,2}$", re.ASCII)
_NOT_A_VALUE = re.compile(r"\S+@\S+\.[a-z]{2,}|https?:.*|www\..*|\d{1,2}(?:st|nd|rd|th|[ap]m|x)|2fa|ios\d+|[$€£]\d.*")
_LENGTH_RULE = re.compile(r"\S+ (?:\S+ )?(?:char|letter|digit|month|year|day|week)[a-z]*\b")

_CLAUSE_WORDS = frozenset(
    """and but so because or if when what what's where where's why how which who can could would will do does did
    please thanks thank also though i i'm i've i'd it it's is was""".split()
)
_FUNCTION_WORDS = _CLAUSE_WORDS | frozenset(
    """not no never nothing something on in at to for from with without by of about as like under over after before
    again now anymore today yesterday last twice once yet here there this that too very really being getting going
    supposed only always already definitely apparently probably somehow all either more less at since every whenever
    even than enough anywhere somewhere we you they me one none neither both then just still such way kind
    sort""".split()
)
_DETERMINERS = frozenset("a an the my your our his her their".split())
_DESCRIPTIONS = frozenset(
    """wrong incorrect correct right invalid valid fine ok okay good bad weak strong long short old new same different
    lost forgotten stolen broken gone missing unknown known blank empty safe secure insecure unsafe private reset set
    sent saved used case sensitive case-sensitive necessary mandatory optional hard easy difficult impossible simple
    complex working failing expiring showing giving causing acting coming asking problem issue trouble mess pain email
    link page field hidden visible shown stuck due out down up temporary useless ridiculous annoying correctly
    unavailable available written kept able unable log login sign get access see check make view track place reset
    change something longer shorter stronger forgot times recovery manager protection help problems issues rules
    requirements doesn't isn't won't didn't wasn't don't can't keeps has alright""".split()
)
_SPELLING = re.compile(
    rf"[a-z]|\d+|[^\w\s]+|{NUMBER_WORDS_PATTERN}|u+[hm]+|oh|capital|upper(?:case)?|lower(?:case)?|small|double|underscore|dash"
    r"|hyphen|dot|hash|star|asterisk|dollar|exclamation|question|mark|point|sign|symbol|alpha|bravo|charlie|delta|echo"
    r"|foxtrot|golf|hotel|india|juliet|kilo|lima|mike|november|oscar|papa|quebec|romeo|sierra|tango|uniform|victor"
    r"|whiskey|x-ray|yankee|zulu"
)


def find_passwords(text: str, original: str, cues: Cues) -> Iterator[Span]:
    """Yield spans, which may overlap. `text` is `original` normalized; the case of `original` is evidence too."""
    reader = _ValueReader(text, original)
    if cues.requested == "password" or _ends_with_cue(cues.previous):
        yield from reader.read_value(0)
    elif cues.requested != "other" and _CUE.search(cues.previous):
        start = _skip_preamble(text, 0)
        if (token := _TOKEN.fullmatch(text.rstrip(), start)) and re.search("[a-z]{3}", original[start:]):
            yield from reader.read_token(token.start())
    for pair in _LOGIN_PAIR.finditer(text):
        if not _PRODUCT_CODE.match(original, pair.end()):
            yield from reader.read_token(pair.end())
    searched_until = 0
    for cue in _CUE.finditer(text):
        window_start = max(0, cue.start() - CUE_WINDOW)
        is_change = _CHANGE_BEFORE.search(text, window_start, cue.start()) or text.startswith(
            (" is ", " was "), cue.end()
        )
        link = (is_change and _CHANGE_LINK.match(text, cue.end())) or _LINK.match(text, cue.end())
        if link or text.startswith(("\n", "を"), cue.end()):
            yield from reader.read_value(link.end() if link else cue.end() + 1)
        elif _is_value_expected(text, cue):
            yield from reader.read_value(cue.end())
        else:
            yield from reader.read_token(_skip_preamble(text, cue.end()), allow_digits=True)
        if before := _VALUE_BEFORE.search(text, window_start, cue.start()):
            yield from reader.read_word(*before.span(1))
        for attempt in _ATTEMPT.finditer(text, max(searched_until, window_start), cue.end() + CUE_WINDOW):
            is_code = _PRODUCT_CODE.match(original, attempt.end())
            if not is_code and find_label_before(text, attempt.end()) != "other":
                yield from reader.read_token(attempt.end())
        searched_until = cue.end() + CUE_WINDOW - 16


def find_pending_password(text: str, cues: Cues) -> int | None:
    """Return the index from which the unfinished `text` may still become a password."""
    if cues.requested == "password" or _ends_with_cue(cues.previous):
        return 0
    cue = _CUE.search(text, max(0, len(text) - CUE_WINDOW))
    return cue.end() if cue and text[cue.end() :].strip() else None


def _is_value_expected(text: str, cue: re.Match[str]) -> bool:
    """Return whether a value follows `cue` with no verb: it is quoted, or it is one item in a list of credentials."""
    if _QUOTED.match(text, _skip_preamble(text, cue.end())):
        return True
    is_listed = _CREDENTIAL_BEFORE.search(text, max(0, cue.start() - CUE_WINDOW), cue.start())
    return bool(is_listed) and not text.startswith((".", "?", "!"), cue.end())


def _ends_with_cue(message: str) -> bool:
    """Return whether `message` announces a password and does not give it."""
    if not (matches := list(_CUE.finditer(message))):
        return False
    cue = matches[-1]
    link = _LINK.match(message, cue.end())
    is_announced = link or _ANNOUNCEMENT.search(message, 0, cue.start())
    is_question = re.search(r"\bwhat (?:[a-z]+ ){1,2}$", message[: cue.start()])
    return bool(is_announced and not is_question) and _skip_preamble(message, (link or cue).end()) == len(message)


def _skip_preamble(text: str, index: int) -> int:
    match = _PREAMBLE.match(text, index)
    return match.end() if match else index


def _strip_punctuation(token: str) -> str:
    return token.rstrip(".,;?)") or token


def _is_description(words: list[str]) -> bool:
    """Return whether `words` say something about the password, as "not working" and "the same as before" do."""
    first, *rest = words[1:] if len(words) > 1 and words[0] in _DETERMINERS else words
    if first in _FUNCTION_WORDS | _DETERMINERS and not (first == "one" and rest and _SPELLING.fullmatch(rest[0])):
        return not (len(first) == 1 and rest and len(rest[0]) == 1) and not (first == "i" and rest[:1] == ["love"])
    is_state = first in _DESCRIPTIONS or (len(first) > 5 and first.endswith(("ed", "ly")))
    known = _FUNCTION_WORDS | _DETERMINERS | _DESCRIPTIONS
    return is_state and (
        not rest
        or not known.isdisjoint(rest[: 3 if first.endswith("ed") else 1])
        or rest[0].endswith(("ed", "ing", "ly"))
    )


class _ValueReader:
    """Finds the extent of a password in the normalized `text`. `original` supplies the letter case."""

    def __init__(self, text: str, original: str) -> None:
        self._text, self._original = text, original

    def read_token(self, start: int, *, allow_digits: bool = False) -> Iterator[Span]:
        """Yield the token at `start` if it cannot be an ordinary word."""
        if token := _TOKEN.match(self._text, start):
            value = _strip_punctuation(token[0])
            if self._is_non_word_token(start, start + len(value)) or (allow_digits and re.fullmatch(r"\d{4,}", value)):
                yield Span(start, start + len(value), "password")

    def read_word(self, start: int, end: int) -> Iterator[Span]:
        """Yield the token `text[start:end]` unless it is a word such as "this" or "problem"."""
        value = _strip_punctuation(self._text[start:end])
        if not _is_description([value]) and len(value) > 3:
            yield Span(start, start + len(value), "password")

    def read_value(self, index: int) -> Iterator[Span]:
        """Yield the password that starts at `index`, where one is expected. It may have several words."""
        text = self._text
        start = _skip_preamble(text, index)
        if quoted := _QUOTED.match(text, start):
            if not re.fullmatch(f"[{ANY_MARKER}]+", quoted[1] or quoted[2]):
                yield Span(*quoted.span(1 if quoted[1] else 2), "password")
        elif not _TOKEN.match(text, start):
            if (kana := _KANA_VALUE.match(text, start)) and not _KANA_DESCRIPTION.search(kana[0]):
                yield Span(*kana.span(), "password")
        elif tokens := self._read_clause(start):
            words = [text[token_start:end].rstrip("!") for token_start, end in tokens]
            is_rule = _LENGTH_RULE.match(text, start) or re.match(r"\d+(?:文字|桁|回)", text[start : start + 6])
            is_value = self._is_non_word_token(*tokens[0]) or not (is_rule or _is_description(words))
            if is_value and any(character.isalnum() for character in "".join(words)):
                yield Span(start, tokens[-1][1], "password")

    def _read_clause(self, start: int) -> list[tuple[int, int]]:
        """Return the bounds of the tokens up to the end of the clause. Spelling continues past punctuation."""
        text, index = self._text, start
        tokens: list[tuple[int, int]] = []
        only_spelling = False
        while len(tokens) < _MAX_TOKENS and (token := _NEXT_TOKEN.match(text, index)):
            word, index = _strip_punctuation(token[1]), token.end()
            bounds = (token.start(1), token.start(1) + len(word))
            following = _NEXT_TOKEN.match(text, index)
            spelling_follows = bool(following and _SPELLING.fullmatch(_strip_punctuation(following[1])))
            if word in ("i", "a"):
                is_spelling = spelling_follows or not following or word != token[1]
            elif word in ("and", "then", "with", "at"):
                is_spelling = spelling_follows and bool(following and following[1] != "i")
            else:
                is_spelling = bool(_SPELLING.fullmatch(word)) and word not in ("-", "–", "—", "/", "|")
            starts_clause = word in _CLAUSE_WORDS or (word == "my" and text.startswith(" order", token.end()))
            if tokens and not is_spelling and (only_spelling or starts_clause or not word[0].isalnum()):
                break
            only_spelling = (only_spelling and not is_spelling) or word != token[1] or self._is_non_word_token(*bounds)
            tokens.append(bounds)
        return tokens

    def _is_non_word_token(self, start: int, end: int) -> bool:
        token = self._text[start:end].rstrip("!")
        if len(token) < 4 or _NOT_A_VALUE.fullmatch(token) or not re.search("[a-z]", token):
            return False
        has_inner_capital = re.search("[a-z]{2}[A-Z][a-z]+[A-Z]|[a-z]{4}[A-Z]", self._original[start:end])
        return bool(re.search(r"[\d@#$%^&*_+!]", token) or has_inner_capital)
