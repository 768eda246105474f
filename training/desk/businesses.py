"""The model-written businesses in businesses/.

A file holds a document, a line "=====", and then one "question => expected" a line. A right answer contains one of the
alternatives in `expected`, which "|" separates. " & " separates the parts that it needs for two questions, and "-"
means that the document has no answer. Earlier turns precede a question in the same form, each followed by ">>", and
their replies are the statements that contain their `expected`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from crosstalk.desk.knowledge.chunking import find_statement_spans, split_passages
from crosstalk.desk.knowledge.extraction import extract_text
from crosstalk.dialog.model import Message

HELD_OUT_NAMES = frozenset({"photo-studio", "ski-school", "wine-merchant"})
"""The businesses on which accuracy is reported. No weight or threshold is fitted to them."""


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    expected: Sequence[str]
    history: Sequence[Message]

    def is_answered_by(self, reply: str) -> bool:
        return bool(self.expected) and all(any(option in reply for option in part.split("|")) for part in self.expected)


@dataclass(frozen=True, slots=True)
class Business:
    name: str
    document: str
    questions: Sequence[Question]


def read_businesses() -> list[Business]:
    """Return all businesses, in order of name."""
    businesses = []
    for path in sorted(Path(__file__).with_name("businesses").glob("*.txt")):
        document, lines = path.read_text().split("\n=====\n")
        document = extract_text(f"{path.stem}.md", document.encode())
        statements = [
            passage.text[start:end].rpartition("\nA: ")[2].strip()
            for passage in split_passages(document)
            for start, end in find_statement_spans(passage)
        ]
        businesses.append(
            Business(path.stem, document, [_parse_question(line, statements) for line in lines.splitlines()])
        )
    return businesses


def _parse_question(line: str, statements: Sequence[str]) -> Question:
    *earlier_turns, (text, expected) = (turn.split(" => ") for turn in line.split(" >> "))
    history = []
    for earlier_text, marker in earlier_turns:
        reply = next(statement for statement in statements if marker in statement)
        history += [Message("user", earlier_text), Message("assistant", reply)]
    return Question(text, [] if expected == "-" else expected.split(" & "), history)
