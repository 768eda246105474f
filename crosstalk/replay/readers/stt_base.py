"""What the readers of STT services' JSON share."""

from collections.abc import Iterable
from dataclasses import replace

from pydantic import BaseModel, ConfigDict

from crosstalk.replay.readers.base import Utterance


class JsonModel(BaseModel):
    """A part of a service's response. Speaker IDs may be numbers, and are kept as strings."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)


def label_channels(words: Iterable[tuple[str | None, Utterance]]) -> list[Utterance]:
    """Return `words`, each paired with its channel, with labels that are distinct across channels.

    With several channels, a label is "CHANNEL/SPEAKER", or the channel alone if each channel has one speaker.
    """
    pairs = list(words)
    channel_count = len({channel for channel, _ in pairs})
    if channel_count == 1:
        return [word for _, word in pairs]
    if len({(channel, word.speaker or "0") for channel, word in pairs}) == channel_count:
        return [replace(word, speaker=channel) for channel, word in pairs]
    return [replace(word, speaker=f"{channel}/{word.speaker or 0}") for channel, word in pairs]
