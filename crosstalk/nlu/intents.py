"""The intent labels, and the result of classifying a message with `nlu.classifier`."""

import re
from dataclasses import dataclass
from typing import Literal, get_args

SmallTalkLabel = Literal[
    "filler", "hello", "how_are_you", "there", "thanks", "bye", "done", "yes", "okay", "no", "repeat", "name", "who",
    "abilities", "help", "wait", "sorry", "wrong", "rude", "praise", "unsure", "puzzled", "trouble", "languages",
    "afresh", "never_mind", "why",
]  # fmt: skip
ContentLabel = Literal[
    "handoff", "handoff_reason", "negated", "question", "request", "statement", "complaint", "correction",
    "order_status", "order_address", "order_items", "order_total", "order_details", "order_change", "order_another",
    "order_number_unknown",
]  # fmt: skip
type IntentLabel = SmallTalkLabel | ContentLabel

SMALL_TALK_LABELS: frozenset[IntentLabel] = frozenset(get_args(SmallTalkLabel))
LABELS: tuple[IntentLabel, ...] = (*get_args(SmallTalkLabel), *get_args(ContentLabel))
"""All labels, in the order of the classifier's outputs."""

DialogAct = Literal["answer", "decline", "wait", "repeat", "cancel", "exclusion", "question", "other"]
"""What a clause does if it replies to a question of the agent. `decline` withholds one value, `cancel` withdraws the
whole request, and `exclusion` rules out a date or a time. `other` is any other small talk."""
DIALOG_ACTS: tuple[DialogAct, ...] = get_args(DialogAct)


@dataclass(frozen=True, slots=True)
class Intent:
    """The classification of one message. The default is that of a message about which nothing is known."""

    labels: frozenset[IntentLabel] = frozenset()
    """The labels of the message's clauses."""
    content: str = ""
    """The message without its clauses of small talk, and without a bare request for a person."""
    is_question: bool = False
    """True if `content` asks something."""
    clauses: tuple[tuple[str, DialogAct], ...] = ()
    """The text and the dialog act of each clause."""

    @property
    def acts(self) -> frozenset[DialogAct]:
        """The dialog acts of the clauses, without `other`."""
        return frozenset(act for _, act in self.clauses if act != "other")

    def remove_clauses(self, text: str, *acts: DialogAct) -> str:
        """Return the classified message `text` without its clauses that have one of `acts`."""
        return text if self.acts.isdisjoint(acts) else "".join(part for part, act in self.clauses if act not in acts)

    @property
    def small_talk(self) -> frozenset[IntentLabel]:
        """`labels` if the message consists only of small talk, and otherwise an empty set."""
        return self.labels if self.labels <= SMALL_TALK_LABELS else frozenset()

    @property
    def is_handoff_request(self) -> bool:
        """True if the message asks for a person or a callback, or to leave a message."""
        return bool(self.labels & {"handoff", "handoff_reason"})

    @property
    def is_refusal(self) -> bool:
        """True if the message only refuses, cancels or says goodbye."""
        return bool(self.small_talk & {"no", "never_mind", "done", "bye"})

    @property
    def is_complaint(self) -> bool:
        """True if the message reports a problem or insults the agent."""
        return bool(self.labels & {"complaint", "rude"})

    @property
    def is_negated(self) -> bool:
        """True if the message asks for something not to be done."""
        return "negated" in self.labels

    def is_closing(self, previous_reply: str) -> bool:
        """Return whether the message, as an answer to `previous_reply`, shows that the customer needs no more."""
        labels = self.small_talk
        if labels & {"bye", "done"}:
            return True
        if labels & {"help", "trouble", "repeat", "wait", "abilities", "yes"}:
            return False
        return offers_more_help(previous_reply) if "no" in labels else "thanks" in labels


def offers_more_help(reply: str) -> bool:
    """Return whether the agent's `reply` asks if the customer needs anything else."""
    return bool(re.search("anything else|ほかに|他に", reply))
