"""The support desk's vocabulary for turn-taking. Replay imports it, so it must stay cheap to import."""

from dataclasses import replace

from crosstalk.turns.events import TurnOptions

DICTATION_CUES = ("order",)
"""In "my order is 48", more digits of an order number may follow."""


def add_dictation_cues(options: TurnOptions) -> TurnOptions:
    """Return `options` with the desk's cues, unless it has cues of its own."""
    return replace(options, dictation_cues=options.dictation_cues or DICTATION_CUES)
