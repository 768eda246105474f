"""Offline evaluation of the agent's turn-taking on recorded conversations. See docs/replay.md."""

from crosstalk.replay.conversation import Conversation
from crosstalk.replay.decisions import Decision
from crosstalk.replay.policies import Policy
from crosstalk.replay.results import FileResult, Outcome, Point, Replayed, Summary
from crosstalk.replay.runner import replay
from crosstalk.replay.scores import Scores
from crosstalk.replay.segmentation import Statistics
from crosstalk.replay.study import Study
from crosstalk.replay.writers.csv_tables import write_csv
from crosstalk.replay.writers.json_objects import as_json
from crosstalk.replay.writers.textgrid import write_textgrids
from crosstalk.resources import ASSETS
from crosstalk.turns.transcript import Word

SAMPLE = ASSETS / "replay" / "sample.json"

__all__ = [
    "SAMPLE",
    "Conversation",
    "Decision",
    "FileResult",
    "Outcome",
    "Point",
    "Policy",
    "Replayed",
    "Scores",
    "Statistics",
    "Study",
    "Summary",
    "Word",
    "as_json",
    "replay",
    "write_csv",
    "write_textgrids",
]
