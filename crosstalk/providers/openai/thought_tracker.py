"""Tracks which models send thoughts with no opening tag, because their chat template puts `<think>` in the prompt."""

from cachetools import LRUCache

WITHHELD_REPLY_COUNT = 20  # after thoughts with no opening tag, this many replies without any end the withholding
_MAX_MODEL_COUNT = 256


class UnopenedThoughtTracker:
    """Decides whether a reply is withheld until its closing tag. Until then, such thoughts look like ordinary text.

    `model` is the name in the response, since a gateway or a restarted server may serve another than the one requested.
    """

    def __init__(self, *, withholds_first_reply: bool) -> None:
        self._initial_count = int(withholds_first_reply)
        self._remaining_counts: LRUCache[str, int] = LRUCache(_MAX_MODEL_COUNT)

    def should_withhold(self, model: str) -> bool:
        return self._remaining_counts.get(model, self._initial_count) > 0

    def record_unopened_thoughts(self, model: str) -> None:
        self._remaining_counts[model] = WITHHELD_REPLY_COUNT

    def record_ordinary_reply(self, model: str) -> None:
        """Record a complete reply that had no thoughts without an opening tag."""
        self._remaining_counts[model] = max(self._remaining_counts.get(model, self._initial_count) - 1, 0)
