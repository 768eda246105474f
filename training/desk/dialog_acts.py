"""The training examples of the dialog act classifier: those of dialog_acts.txt, and those of the intents."""

import random
import re
from collections.abc import Sequence
from pathlib import Path

from crosstalk.nlu.classifier import normalize_clause
from crosstalk.nlu.intents import SMALL_TALK_LABELS
from training.desk.intents import VOCABULARY_RANKS, Example, list_common_words, read_templates

_ACT_BY_INTENT = {
    **dict.fromkeys(SMALL_TALK_LABELS, "other"),
    **dict.fromkeys(("statement", "complaint", "correction", "request", "name"), "answer"),
    "question": "question",
    "wait": "wait",
    "repeat": "repeat",
    "never_mind": "cancel",
}
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
# Each date has the preposition that it takes in a sentence. Every act draws from one list, so no date implies an act.
_DATES = (
    *((preposition, day) for day in _WEEKDAYS for preposition in ("on ", "")),
    *(("on ", day) for day in ("the 3rd", "the twelfth", "March 14", "June 2nd", "Fridays", "Tuesday morning")),
    *(("", day) for day in ("tomorrow", "today", "next week", "this weekend", "next Thursday", "tomorrow afternoon")),
    *(("at ", time) for time in ("3 pm", "ten", "9:30", "noon")),
    ("in ", "the morning"),
)
_DATE_VARIANT_COUNT = 3
# Free text may be about anything. Each {} is a random word, so that one word such as "stop" does not decide the act.
_OPEN_ANSWERS = (
    "{}", "{} {}", "{} {}", "a {} {}", "{} for my {}", "my {} is {}", "it's about the {}", "stop {}", "second {}",
    "private {}", "a personal {} about {}", "repeat {}", "waiting {}", "no {}", "{} change",
)  # fmt: skip
_OPEN_ANSWER_COUNT = 900


def read_act_examples(intent_examples: Sequence[Example]) -> list[Example]:
    """Return the examples of dialog_acts.txt, and the other `intent_examples` whose intent implies an act."""
    generator = random.Random(0)

    def draw_date(placeholder: re.Match[str]) -> str:
        preposition, day = generator.choice(_DATES)
        return preposition + day if placeholder[1] else day

    examples = [
        Example(re.sub(r"<day(s)?>", draw_date, example.text), example.label, example.template)
        for example in read_templates(Path(__file__).with_name("dialog_acts.txt"))
        for _ in range(_DATE_VARIANT_COUNT if "<" in example.text else 1)
    ]
    words = list_common_words()[VOCABULARY_RANKS]
    for template in generator.choices(_OPEN_ANSWERS, k=_OPEN_ANSWER_COUNT):
        text = template.format(*generator.sample(words, 2))
        examples.append(Example(text, "answer", text, ("question",)))
    texts = {normalize_clause(example.text) for example in examples}
    return examples + [
        Example(example.text, _ACT_BY_INTENT[example.label], example.template, _list_other_acts(example))
        for example in intent_examples
        if example.label in _ACT_BY_INTENT and normalize_clause(example.text) not in texts
    ]


def _list_other_acts(example: Example) -> tuple[str, ...]:
    """A clause of a business's question that has no question's form may be either a statement or a query."""
    return ("answer", "question") if "statement" in example.other_labels else ()
