"""The protocol for named entity recognition of places."""

from typing import Protocol


class PlaceRecognizer(Protocol):
    """A model that finds the names of places in English text, whatever its case."""

    async def locate_places(self, text: str) -> list[tuple[int, int]]:
        """Return the start and end offset of each place's name in `text`. Raises `ProviderError`."""
