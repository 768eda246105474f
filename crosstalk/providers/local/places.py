"""Finds place names with a BERT token classifier, which loads on first use."""

import re
from typing import TYPE_CHECKING

from crosstalk.providers.local import scheduler
from crosstalk.providers.local.retrieval import get_encoder

if TYPE_CHECKING:
    from crosstalk.providers.local.encoder import Encoder

_MODEL = "dslim/bert-base-NER-uncased"
_TOKENIZER = "sentence-transformers/all-MiniLM-L6-v2"  # the same vocabulary, in the format that `tokenizers` reads
_MAX_TOKENS = 128
_BEGIN_LOCATION, _INSIDE_LOCATION = 7, 8
_WORD = re.compile(r"[^\W_]+|\S")  # BERT's own pre-tokenization


class LocalPlaceRecognizer:
    """Implements `PlaceRecognizer`."""

    async def locate_places(self, text: str) -> list[tuple[int, int]]:
        encoder = await get_encoder(_MODEL, _MAX_TOKENS, _TOKENIZER)
        return await scheduler.run_job(scheduler.Priority.RETRIEVAL, lambda: _locate_places(encoder, text))


def _locate_places(encoder: Encoder, text: str) -> list[tuple[int, int]]:
    [(_, states)] = encoder.encode_texts([text])
    labels = encoder.apply_linear("classifier", states).argmax(axis=1)
    spans: list[tuple[int, int]] = []
    token_index, is_in_place = 1, False
    for word in _WORD.finditer(text):
        if token_index >= len(labels) - 1:
            break
        label = labels[token_index]  # the model labels a word at its first token
        token_index += len(encoder.tokenizer.encode(word[0]).ids) - 2
        if is_in_place and label == _INSIDE_LOCATION:
            spans[-1] = spans[-1][0], word.end()
        elif is_in_place := label in (_BEGIN_LOCATION, _INSIDE_LOCATION) and word[0].isalpha():
            spans.append(word.span())
    return spans
