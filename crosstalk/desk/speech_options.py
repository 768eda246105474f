"""The options for spoken text, from the shop's stored settings."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from crosstalk.errors import StoreError
from crosstalk.store.desk_models import PronunciationEntry, Shop
from crosstalk.store.interface import Store
from crosstalk.store.timeouts import run_with_timeout
from crosstalk.text.spoken.options import SpeechOptions
from crosstalk.text.spoken.pronunciations import Pronunciation

_SHOP_TIMEOUT_S = 1.0  # the greeting waits for it


async def build_speech_options(shop: Shop, entries: Sequence[PronunciationEntry]) -> SpeechOptions:
    """Return the options for the time zone and the currency of `shop`, with the pronunciations `entries`."""
    pronunciations = [Pronunciation(entry.written, entry.spoken, entry.language) for entry in entries]
    return await asyncio.to_thread(SpeechOptions.from_business, shop.time_zone, shop.currency, pronunciations)


class StoredSpeechOptions:
    """Reads `store` for each call, so that a change on any worker applies without a restart."""

    def __init__(self, store: Store) -> None:
        self._store, self._shop, self._options = store, Shop(), SpeechOptions()

    async def load_options(self) -> SpeechOptions:
        """Return the current options, or the last known ones if the store fails."""
        with suppress(StoreError):
            shop = await run_with_timeout(_SHOP_TIMEOUT_S, self._store.get_shop())
            if shop != self._shop:
                self._shop, self._options = shop, await build_speech_options(shop, shop.pronunciations)
        return self._options
