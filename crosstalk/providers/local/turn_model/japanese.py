"""Estimates from its ending whether a Japanese turn is complete.

Japanese is head-final, so the last morphemes show whether a clause is finished, and whether another one must follow.
The log odds are set by hand from the grammar, and are not fitted to recordings.
"""

import re

from crosstalk.text.normalization import fold_case

MAX_ENDING_LENGTH = 24  # characters
DEFAULT_LOG_ODDS = 0.7  # a bare noun, which may be a short answer or the start of a sentence

_NOT_A_LETTER = re.compile(r"[\W_]+")
_SENTENCE_PARTICLES = "(?:よね|よ|ね|わ|な)?[ぇえー]?"

# The first pattern that matches the end of the text applies.
_ENDING_LOG_ODDS = (
    # Fillers and conjunctions
    (
        r"え[ーえ]*っ?と[ーお]?|えー+|あの[ーう]*|その[ーう]*|うー+ん|んー+|まあ|なんか|なんというか|ちょっと|やっぱり",
        -3.0,
    ),
    (
        r"それで|それから|それと|そして|だから|ですから|でも|しかし|ただ|実は|じゃあ|つまり|例えば|たとえば|あと|また",
        -2.5,
    ),
    (r"(?:あの|えっと|えーと|それが|実は|それで|[はがをに])ですね[ぇえー]?|あのね", -2.0),
    # Questions, requests and closing formulas
    (r"(?:です|ます|ません|でしょう|ましょう|ました|でした)(?:か|っけ)(?:ね)?|かしら|かな[あー]?|だっけ", 3.5),
    (r"(?:お願い|おねがい|失礼)(?:いた|致)?します|ください|下さい|ありがとう(?:ございま(?:す|した))?|さようなら", 3.2),
    (r"(?:以上|大丈夫|結構|けっこう)です|(?:わか|分か)りました|お願い", 3.0),
    # Openers, which a request usually follows
    (r"もしもし|こんにちは|こんばんは|おはようございます|す[みい]ません|と申します|お世話になって(?:おり|い)ます", 0.2),
    # A softened request leaves its main clause unsaid, but the same ending also introduces a topic.
    (r"(?:たい|ない|ほしい|欲しい|ません)[んの]?です(?:が|けど|けれど)も?", 0.9),
    (r"(?:な[んの]|件|こと)です(?:が|けど|けれど)も?", -1.2),
    (r"(?:です|ます|でした|ました)(?:が|けど|けれど)も?", -0.1),
    # Polite sentence endings and short answers
    (rf"(?:です|ます|ません|でした|ました|でしょう|ましょう){_SENTENCE_PARTICLES}", 2.2),
    (r"はい|いいえ|ええ|うん|ううん|どうも|なるほど|了解|大丈夫|オッケー", 1.3),
    # Demonstratives and nouns that end like a particle or a verb
    (r"この|どの", -3.0),
    (r"いくら|どこ|いつ|なぜ|どうして|なんで|どれ|どっち|どう", 1.2),
    # Conjunctive forms
    (r"(?:教えて|おしえて|助けて|待って|やめて|見せて)", 1.3),
    (r"ので|んで|から|けど|けれど|けども|のに|まして|でして", -1.2),
    (r"たら|なら|[えけせてねめれ]ば|ながら|たり|とか|て|ても|し", -2.0),
    # Plain sentence endings
    (r"[るたいな]の|んだ|だよ|だね|よね|[るたいうく][よねか]|だろう|じゃん", 1.8),
    # Case and topic particles
    (r"[をがのにへとやも]|より", -2.8),
    (r"[はで]|まで", -1.8),
    # A plain predicate may also modify a noun that follows.
    (r"ない|たい|[いしっれきえ]た|だ|[いしす]い|[るうくむす]", 0.7),
    (r"[\d〇零一二三四五六七八九十百千]", -0.7),
)
_ENDINGS = tuple((re.compile(f"(?:{pattern})$"), log_odds) for pattern, log_odds in _ENDING_LOG_ODDS)


def compute_ending_log_odds(text: str) -> float:
    """Return the log odds of a speaker change at a pause after `text`, the open turn.

    Punctuation and spaces are ignored, because STT providers end every final result with a full stop.
    """
    ending = _NOT_A_LETTER.sub("", fold_case(text[-2 * MAX_ENDING_LENGTH :]))[-MAX_ENDING_LENGTH:]
    return next((log_odds for pattern, log_odds in _ENDINGS if pattern.search(ending)), DEFAULT_LOG_ODDS)
