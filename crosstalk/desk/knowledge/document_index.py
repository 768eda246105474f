"""The index of one document (its passages, and an embedding for each statement) and its stored format."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, groupby

import numpy as np
from numpy.typing import NDArray

from crosstalk.desk.knowledge.chunking import Passage, find_statement_spans, split_pair, split_passages
from crosstalk.desk.knowledge.entities import is_entity_name, mask_entity
from crosstalk.errors import StoreError

FORMAT_VERSION = 3
"""An index of an earlier format is rebuilt from its document's text, which is now split differently."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A passage with the metadata that the search index needs."""

    passage: Passage
    entity: str
    """The entity that the section is about, such as a branch or a model; empty under a heading like "Returns"."""
    spans: list[tuple[int, int]]
    """The (start, end) offsets of the statements in the passage's text."""
    private_question: str = field(default="", repr=False)
    """The question that a passage of kind "answer" answers. It may be a customer's words, so it is only for ranking."""

    def get_statement(self, index: int) -> str:
        """Return statement `index` with the context that a model needs.

        The entity's name is masked in a pair, because it would dilute the embedding.
        """
        passage = self.passage
        text = passage.text[slice(*self.spans[index])].strip()
        if passage.kind == "answer":
            return text if index else f"{self.private_question} {text}"
        if passage.kind == "pair":
            text = " ".join(split_pair(Passage("pair", "", text))).strip()
            return mask_entity(text, self.entity)
        return f"{passage.heading}: {text}" if passage.heading else text


@dataclass(frozen=True, slots=True)
class DocumentIndex:
    """The entries of one document, and their embeddings by `model`."""

    entries: list[Entry]
    model: str
    vectors: NDArray[np.int8]
    """One row for each statement, in order. Each row has its own scale, which cosine similarity ignores."""
    format_version: int = FORMAT_VERSION

    def get_row_offsets(self) -> list[int]:
        """Return the index in `vectors` of each entry's first statement."""
        return [0, *accumulate(len(entry.spans) for entry in self.entries[:-1])]


def split_entries(text: str) -> list[Entry]:
    """Split `text` into entries, and detect which section headings are entities."""
    sections = [
        (title.rpartition(" > ")[2], list(group))
        for title, group in groupby(split_passages(text), lambda passage: passage.title)
    ]
    entity_flags = [
        is_entity_name(heading, "\n".join(passage.text for passage in passages)) for heading, passages in sections
    ]
    # If most sections are about entities, all are treated as such.
    is_directory = sum(entity_flags) > max(3, 0.6 * len(entity_flags))
    return [
        Entry(passage, heading if is_directory or is_entity else "", find_statement_spans(passage))
        for (heading, passages), is_entity in zip(sections, entity_flags, strict=True)
        for passage in passages
    ]


def iter_statements(entries: list[Entry]) -> Iterator[str]:
    """Yield the text to embed for each statement of `entries`."""
    return (entry.get_statement(index) for entry in entries for index in range(len(entry.spans)))


def quantize_vectors(vectors: NDArray[np.float32]) -> NDArray[np.int8]:
    """Return `vectors` as 8-bit integers, with each row scaled to the full range."""
    rows: NDArray[np.int8] = np.rint(vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True))).astype(np.int8)
    return rows


def serialize_index(document_index: DocumentIndex) -> bytes:
    """Return `document_index` as JSON lines (a header, then the entries), followed by the vectors in .npy format."""
    header = {"format": FORMAT_VERSION, "model": document_index.model, "entries": len(document_index.entries)}
    rows = (
        [entry.passage.kind, entry.passage.title, entry.passage.text, entry.entity, entry.spans, entry.private_question]
        for entry in document_index.entries
    )
    buffer = io.BytesIO()
    for line in (header, *rows):
        buffer.write(json.dumps(line, ensure_ascii=False).encode() + b"\n")
    np.save(buffer, document_index.vectors)
    return buffer.getvalue()


def deserialize_index(name: str, data: bytes) -> DocumentIndex:
    """Parse the stored index `data` of the document `name`. Raises `StoreError` if its format is newer."""
    buffer = io.BytesIO(data)
    header = json.loads(buffer.readline())
    if header["format"] > FORMAT_VERSION:
        raise StoreError(f"{name} was indexed by a newer Crosstalk: upgrade Crosstalk, or add the document again")
    rows = (json.loads(buffer.readline()) for _ in range(header["entries"]))
    entries = [Entry(Passage(kind, title, text), *fields) for kind, title, text, *fields in rows]
    return DocumentIndex(entries, header["model"], np.load(buffer), header["format"])
