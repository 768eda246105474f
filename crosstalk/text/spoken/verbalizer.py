"""The one entry point from a reply's written text to the text that any voice receives."""

from itertools import pairwise

from crosstalk.text.spoken import english, japanese
from crosstalk.text.spoken.alignment import Edit, SpokenText
from crosstalk.text.spoken.options import SpeechOptions
from crosstalk.text.spoken.pronunciations import TO_HALF_WIDTH
from crosstalk.text.spoken.rules import Value, find_values

DEFAULT_OPTIONS = SpeechOptions()

_GRAMMARS = {"en": (english.RULES, english.verbalize_connector), "ja": (japanese.RULES, japanese.verbalize_connector)}


def verbalize_text(
    written: str, language: str, options: SpeechOptions = DEFAULT_OPTIONS, *, applies_rules: bool = True
) -> SpokenText:
    """Return the spoken form of `written`.

    Only the pronunciations apply if `applies_rules` is false, or if `language` is neither English nor Japanese.
    """
    text = written.translate(TO_HALF_WIDTH)
    values = [Value(*edit) for edit in options.lexicon.find_edits(text, language)]
    if applies_rules and language in _GRAMMARS:
        rules, verbalize_connector = _GRAMMARS[language]
        values = find_values(text, rules, options, values)
        connectors = [
            Value(left.end, right.start, word)
            for left, right in pairwise(values)
            if (word := verbalize_connector(left, text[left.end : right.start], right, text))
        ]
        values = sorted(values + connectors)
    edits = [Edit(value.start, value.end, value.spoken) for value in values]
    if language != "ja":
        edits = _separate_words(written, edits)
    return SpokenText(written, (edit for edit in edits if edit.spoken != written[edit.start : edit.end]))


def load_locale_data() -> None:
    """Load the CLDR data and compile the patterns that the first reply would otherwise wait for. Blocks."""
    for language in _GRAMMARS:
        verbalize_text("Mon-Fri 9:00, 3/14/2027 or March 5: $5/kg, 3-5 kg, 12345, 5 CHF", language)


def _separate_words(written: str, edits: list[Edit]) -> list[Edit]:
    """Return `edits` with a space wherever a new word would touch its neighbour."""
    separated, previous_end, previous = [], 0, ""
    for (start, end, spoken), following in pairwise([*edits, Edit(len(written) + 1, 0, "")]):
        is_changed = spoken != written[start:end]
        if start > previous_end:
            previous = written[start - 1]
        is_touching = previous.isalnum() or (is_changed and previous in (".", ",", ":"))
        if is_touching and spoken[:1].isalnum() and (is_changed or start == previous_end):
            spoken = f" {spoken}"
        if is_changed and following.start > end and spoken[-1:].isalnum() and written[end : end + 1].isalnum():
            spoken += " "
        separated.append(Edit(start, end, spoken))
        previous_end, previous = end, spoken[-1:] or previous
    return separated
