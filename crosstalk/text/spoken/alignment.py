"""A text's spoken form, aligned with its written form."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple


class Edit(NamedTuple):
    """The replacement of `written[start:end]` by `spoken`."""

    start: int
    end: int
    spoken: str


class SpokenText:
    """The result of applying `edits`, which are ordered and disjoint, to `written`."""

    def __init__(self, written: str, edits: Iterable[Edit] = ()) -> None:
        self._edits, self._spoken_starts = [Edit(0, 0, ""), *edits], []
        self.text = ""
        """The spoken form, which TTS receives."""
        written_index = 0
        for start, end, spoken in self._edits:
            self.text += written[written_index:start]
            self._spoken_starts.append(len(self.text))
            self.text += spoken
            written_index = end
        self.text += written[written_index:]

    def get_written_index(self, spoken_index: int) -> int | None:
        """Return the index in the written form for `spoken_index`, or None if it is in the middle of an edit."""
        edit_index = bisect_right(self._spoken_starts, spoken_index) - 1
        edit, offset = self._edits[edit_index], spoken_index - self._spoken_starts[edit_index]
        if not any(map(str.isalnum, edit.spoken[offset:])):
            return edit.end + max(offset - len(edit.spoken), 0)
        return None if any(map(str.isalnum, edit.spoken[:offset])) else edit.start
