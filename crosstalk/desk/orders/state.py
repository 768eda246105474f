"""A session's order lookup state. It is stored apart from the history, so it outlasts the context window."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

STATE_KEY = "order"

Topic = Literal[
    "status", "items", "total", "address", "everything", "change", "complaint", "finding_number", "why_name"
]
PRIVATE_TOPICS: tuple[Topic, ...] = ("items", "total", "address", "everything")
"""Topics that require the name on the order."""


class OrderLookupState(BaseModel):
    """The slots of the order lookup. The aliases are the stored keys, so dump with `by_alias=True`.

    No private field of an order is kept: each lookup reads the order and compares the names again.
    """

    current_key: str = Field(default="", alias="current")
    """The key of the order under discussion."""
    is_verified: bool = Field(default=False, alias="verified")
    """Whether the name matched at the last lookup. If so, a bare name in a message is not another attempt."""
    lookup_key: str = Field(default="", alias="lookup")
    """The email address or tracking number that waits for the name on the order."""
    missed_key: str = Field(default="", alias="missed")
    """The last key, if it was not found. A correction applies to it."""
    key_prefix: str = Field(default="", alias="lead")
    """The keys that were not found before `missed_key`, concatenated. They may be groups of one number."""
    miss_count: int = Field(default=0, alias="misses")
    given_names: list[str] = Field(default=[], alias="names")
    """The names that the customer has given, verbatim."""
    pending_topic: Topic | None = Field(default=None, alias="wanted")
    """The requested topic, while it waits for an order number or a name."""
    reply_prefix: str = Field(default="", alias="said")
    """The first characters of the tool's last reply."""

    @classmethod
    def from_session_state(cls, session_state: Mapping[str, Any]) -> OrderLookupState:
        """Parse the lookup state in `session_state`, or return an empty one."""
        return cls.model_validate(session_state.get(STATE_KEY, {}))
