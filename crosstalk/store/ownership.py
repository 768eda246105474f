"""Fencing: which writer may change a session. Both stores apply `check_fence` atomically with each commit.

Every commit raises the session's revision. A writer takes ownership with its first commit, which succeeds only if the
revision is still the one that it loaded, and the previous owner's commits are refused from then on. Deletion leaves a
tombstone with a higher revision, so only a writer that loaded the tombstone can use the id again.
"""

from datetime import timedelta
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from crosstalk.store.models import Note, Session, Turn
from crosstalk.store.webhooks import WebhookDelivery

type LossReason = Literal["replaced", "deleted"]
type CommitStatus = Literal["accepted", "superseded"] | LossReason
"""`superseded`: the store already holds a later revision from the same writer."""

TOMBSTONE_TTL = timedelta(days=30)


class Ownership(NamedTuple):
    """The stored side of the fence. It holds no personal data, and is all that a tombstone keeps."""

    owner: str | None
    revision: int
    deleted_revision: int
    """The revision of the ID's latest tombstone, or 0."""


class Fence(BaseModel):
    """The fencing token that a writer sends with each commit."""

    owner: str
    """A random token, new for each load of the session."""
    base_revision: int
    """The revision that the writer loaded, or 0 for an unused ID."""
    revision: int
    was_stored: bool
    """The writer has seen the session in the store, so its absence means deletion."""


class SessionChanges(BaseModel):
    """The changes that the store has not yet acknowledged to a writer. Committing them is idempotent."""

    fence: Fence
    session: Session
    """Its `rating` is ignored, because a rating can also be stored without ownership."""
    new_rating: int | None = None
    turns: list[Turn] = []
    notes: list[Note] = []
    withdrawn_note_ids: list[str] = []
    tool_result_indexes: list[int] = []
    """Indexes of the `turns` that complete a turn that this writer stored before it ran a tool."""
    event_batches: list[list[dict[str, Any]]] = []
    first_batch_index: int = 0
    """The number of batches that this writer stored before `event_batches`."""
    deliveries: list[WebhookDelivery] = []
    """The webhooks that these changes cause."""

    def merge_rating(self, stored_rating: int | None) -> Session:
        """Return a copy of `session` with `new_rating`, or with `stored_rating` if there is no new one."""
        return self.session.model_copy(update={"rating": self.new_rating or stored_rating})


class LoadedSession(NamedTuple):
    """The result of `load_session`. `session` is None if the ID is unused, deleted or not yet saved."""

    session: Session | None
    turns: list[Turn]
    ownership: Ownership | None


def check_fence(fence: Fence, stored: Ownership | None) -> CommitStatus:
    """Return the status of a commit under `fence`, given the `stored` ownership (None for an unused ID)."""
    if stored is None:
        return "deleted" if fence.was_stored else "accepted"
    if fence.base_revision < stored.deleted_revision:
        return "deleted"
    if stored.owner == fence.owner:
        return "accepted" if stored.revision <= fence.revision else "superseded"
    return "accepted" if stored.revision == fence.base_revision else "replaced"
