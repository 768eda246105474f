"""Reads linguistic annotation formats: Praat TextGrid, ELAN and CHAT."""

import re
from collections import defaultdict
from collections.abc import Iterator

from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import parseTextgridStr
from rustling.chat import CHAT
from rustling.elan import ELAN

from crosstalk.errors import BadInputError
from crosstalk.replay.readers.base import ParsedTranscript, Utterance, parse_time_s

# A tier's name is its speaker, its kind, or both: "Ann", "words", "Ann - words", "ort@Ann".
_WORDS = "words?|ort-mau|tokens?"
_SPEECH = (
    "utterances?|utts?|transcripts?|transcriptions?|sentences?|phrases?|ipus?|text|speech|ortho?|ort|tx|orthography"
)
_OTHER = (
    "phones?|phonemes?|phon|mau|kan-mau|syllables?|tones?|breaks?|pos|gloss(?:es)?|translations?|ft|comments?|notes?"
    "|gestures?|gaze|noises?|events?|misc"
)
_KIND = f"(?:(?P<words>{_WORDS})|(?P<speech>{_SPEECH})|(?P<other>{_OTHER}))"
_KIND_LAST = re.compile(rf"(?:(?P<speaker>.{{1,80}}?)[\s_.:@-]{{1,3}})??{_KIND}", re.IGNORECASE)
_KIND_FIRST = re.compile(rf"{_KIND}[\s_.:@-]{{1,3}}(?P<speaker>.+)", re.IGNORECASE)
_SILENCES = frozenset({"sil", "sp", "spn", "silent", "#", "_"})

# praatio accepts a truncated file, so the counts that the file declares are checked here.
_TIER_COUNT = re.compile(r"<exists>\s*+(?:size ?= ?)?(\d{1,9})")
_INTERVAL_COUNT = re.compile(r'"IntervalTier" *\n(?:.*\n){3}[^\d\n]*(\d{1,9})')
_OLD_POINT = re.compile(r"^[ \t]*time ?=", re.MULTILINE)

MAX_CHAT_ANNOTATIONS = 2000  # per utterance; the parser's run time is quadratic in this count
_BULLET = re.compile(r"\x15(?:%\w+:\"[^\"]*\"_)?(\d{1,10})_(\d{1,10})-?\x15")
_CLITIC = re.compile(r" (?=(?:n't|'(?:s|m|re|ve|ll|d))\b)")  # the British National Corpus writes "is n't"
_NON_SPEECH = re.compile(r"\b(?:xxx|yyy|www)\b|(?<!\S)0\S*|:")  # ":" marks a lengthened sound


class _TierCollector:
    """Collects each speaker's most detailed transcription tier, and skips tiers that contain no speech."""

    def __init__(self) -> None:
        self._utterances: dict[str | None, dict[bool, list[Utterance]]] = defaultdict(lambda: defaultdict(list))
        self._skipped: list[str] = []

    def add_tier(self, name: str, participant: str, spans: list[tuple[float, float, str]]) -> None:
        kind = _KIND_LAST.fullmatch(name) or _KIND_FIRST.fullmatch(name)
        spans = [span for span in spans if span[2].strip() and span[2].strip() not in _SILENCES]
        if spans and kind and kind["other"]:
            self._skipped.append(name)
        elif spans:
            speaker = participant or (kind["speaker"] if kind else name)
            self._utterances[speaker][bool(kind and kind["words"])] += (
                Utterance(f"tier {name!r} at {start:g} s", speaker, text, start, end) for start, end, text in spans
            )

    def build_transcript(self, name: str) -> ParsedTranscript:
        if len(self._utterances) > 1 and None in self._utterances:
            del self._utterances[None]
            self._skipped.append("those that name no speaker")
        notes = [f"Tiers left out as not speech: {', '.join(self._skipped)}."] if self._skipped else []
        return ParsedTranscript(
            name,
            [utterance for tiers in self._utterances.values() for utterance in tiers[True] or tiers[False]],
            notes=notes,
        )


def read_textgrid(text: str) -> ParsedTranscript:
    """Parse the interval tiers of a TextGrid. Raises `BadInputError` if the file is truncated or malformed."""
    try:
        grid = parseTextgridStr(_OLD_POINT.sub("number =", text.lstrip()) + "\n", includeEmptyIntervals=True)
    except PraatioException, ValueError, IndexError, KeyError, TypeError, AttributeError:
        raise BadInputError(f"line {text.count(chr(10)) + 1} or before: the TextGrid is cut short or damaged") from None
    if (declared_count := _TIER_COUNT.search(text)) and len(grid["tiers"]) < int(declared_count[1]):
        raise BadInputError(
            f"tier {len(grid['tiers']) + 1} of {declared_count[1]}: missing, so the TextGrid is cut short"
        )
    tiers, sizes = _TierCollector(), map(int, _INTERVAL_COUNT.findall(text))
    for tier in grid["tiers"]:
        if tier["class"] == "IntervalTier":
            location, entries = f"tier {tier['name']!r}", tier["entries"]
            if len(entries) < (size := next(sizes, 0)):
                raise BadInputError(f"{location}: cut short, with {len(entries)} of its {size} intervals")
            tiers.add_tier(
                tier["name"],
                "",
                [(parse_time_s(a, location), parse_time_s(b, location), content) for a, b, content in entries],
            )
    return tiers.build_transcript("TextGrid")


def read_elan(text: str) -> ParsedTranscript:
    """Parse an ELAN file. Dependent tiers, such as glosses, are skipped unless they have word timestamps."""
    try:
        (tiers_by_name,) = ELAN.from_strs([text], parallel=False).tiers()
    except ValueError as error:
        raise BadInputError(f"not ELAN's XML: {error}") from None
    tiers = _TierCollector()
    for name, tier in tiers_by_name.items():
        parent = tiers_by_name.get(tier.parent_id or "")
        spans = [
            (annotation.start_time / 1000, annotation.end_time / 1000, annotation.value)
            for annotation in tier.annotations
            if annotation.start_time is not None and annotation.end_time is not None
        ]
        kind = _KIND_LAST.fullmatch(name) or _KIND_FIRST.fullmatch(name)
        aligned = len(spans) == len(tier.annotations) and not any(
            annotation.parent_id for annotation in tier.annotations
        )
        # In field linguistics, the top tier has only utterance IDs ("ref@Ann"), and a child tier has the text.
        has_reference_parent = parent is not None and _is_reference_tier(parent.id)
        if parent is None and not _is_reference_tier(name):
            tiers.add_tier(name, tier.participant, spans)
        elif parent and kind and ((kind["words"] and aligned) or (kind["speech"] and has_reference_parent)):
            tiers.add_tier(
                name, tier.participant or parent.participant or ("" if has_reference_parent else parent.id), spans
            )
    return tiers.build_transcript("ELAN")


def _is_reference_tier(tier: str) -> bool:
    return tier.casefold().partition("@")[0] == "ref"


def read_chat(text: str) -> ParsedTranscript:
    """Parse a CHAT file, with word timestamps from its %wor tiers where present."""
    for number, raw_utterance in enumerate(text.split("\n*")):
        if raw_utterance.count("<") + raw_utterance.count("[") > MAX_CHAT_ANNOTATIONS:
            raise BadInputError(f"utterance {number}: more than {MAX_CHAT_ANNOTATIONS:,} marks in brackets")
    try:
        chat = CHAT.from_strs([text], parallel=False, strict=False, mor_tier=None, gra_tier=None)
    except ValueError as error:
        raise BadInputError(f"not CHAT: {error}") from None
    utterances: list[Utterance] = []
    for number, line in enumerate((line for line in chat.utterances() if line.participant), 1):
        location, tiers = f"utterance {number}", line.tiers or {}
        if timed := list(_parse_time_bullets(tiers.get("%wor", ""))):
            utterances += (Utterance(location, line.participant, *word) for word in timed)
            continue
        content = _NON_SPEECH.sub("", _CLITIC.sub("", line.audible or ""))
        timed_spans = list(_parse_time_bullets(tiers.get(line.participant or "", "")))
        start, end = (timed_spans[0][1], timed_spans[-1][2]) if timed_spans else (None, None)
        utterances.append(Utterance(location, line.participant, content, start, end))
    languages = [code for headers in chat.headers() for code in headers.languages]
    return ParsedTranscript("CHAT", utterances, language=languages[0] if languages else None)


def _parse_time_bullets(tier: str) -> Iterator[tuple[str, float, float]]:
    parts = _BULLET.split(tier)
    for content, start, end in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        yield _NON_SPEECH.sub("", re.sub(r"&[-+~]|@\S+", "", content)), int(start) / 1000, int(end) / 1000
