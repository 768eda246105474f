"""The settings of a webhook receiver."""

import hashlib
from typing import Literal, get_args

from pydantic import Field, HttpUrl

from crosstalk.config.base import SettingsSection

EventType = Literal["session.ended", "session.rated", "message.left", "person.requested"]


class WebhookSettings(SettingsSection):
    """A receiver of webhooks, which are signed with CROSSTALK_WEBHOOK_SECRET. Repeat the table for each receiver."""

    url: HttpUrl = Field(repr=False)
    """The URL to which events are posted, such as "https://crm.example.com/crosstalk"."""
    events: list[EventType] = Field(list(get_args(EventType)), min_length=1)
    """The events that it receives."""

    @property
    def key(self) -> str:
        """A digest of `url`, which identifies the receiver in the store."""
        return hashlib.sha256(str(self.url).encode()).hexdigest()[:16]

    @property
    def origin(self) -> str:
        """`url` without the parts that may be credentials, for logs and the admin page."""
        return f"{self.url.scheme}://{self.url.host}:{self.url.port}".removesuffix(":443")
