"""The objects that all conversations of one agent share."""

from collections.abc import Sequence
from dataclasses import dataclass

from crosstalk.dialog.hooks import Hooks
from crosstalk.dialog.model import Model
from crosstalk.dialog.tools.base import Tool
from crosstalk.dialog.tools.executor import ConfirmedToolTasks
from crosstalk.nlu.classifier import IntentClassifier
from crosstalk.store.session_interface import SessionStore
from crosstalk.tasks import BackgroundTasks


@dataclass(frozen=True, slots=True)
class AgentDependencies:
    """The services of one `Agent`, which it passes to each of its conversations."""

    store: SessionStore
    model: Model
    classifier: IntentClassifier
    tools: Sequence[Tool]
    hooks: Hooks
    background: BackgroundTasks
    confirmed_tools: ConfirmedToolTasks
