"""CSV reading and delimiter detection."""

import csv
import io
from collections.abc import Callable, Iterator
from typing import Protocol

DELIMITERS = ",;\t|"
"""The candidates, in order of preference."""


class RowReader(Protocol):
    """The rows of a CSV text. Iteration raises `csv.Error` at a malformed row."""

    @property
    def line_num(self) -> int: ...

    def __iter__(self) -> Iterator[list[str]]: ...

    def __next__(self) -> list[str]: ...


def read_rows(text: str, delimiter: str, *, skip_initial_space: bool = True) -> RowReader:
    """Return a reader of the CSV `text`, which may use any newline convention."""
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=skip_initial_space)


def detect_delimiter(score_delimiter: Callable[[str], int | tuple[int, ...]]) -> str:
    """Return the first of `DELIMITERS` for which `score_delimiter` is highest.

    The caller scores the rows that a delimiter yields, typically by the column names that it recognizes. Unlike a
    statistical sniffer, this is not misled by title rows or by prose that contains commas.
    """
    return max(DELIMITERS, key=score_delimiter)
