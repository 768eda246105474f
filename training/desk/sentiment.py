"""Training of the sentiment classifier.

A turn's sentiment is needed synchronously, so the shipped model reads only n-grams. To teach it words that no example
has, a model of the examples' embeddings labels the dictionary's words.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from crosstalk.nlu.classifier import normalize_clause
from crosstalk.nlu.network import compute_softmax
from crosstalk.nlu.retrieval_models import Embedder
from crosstalk.nlu.sentiment import NGRAM_BUCKETS, SENTIMENTS, list_buckets
from training.desk.intents import Example, list_common_words, read_templates
from training.desk.optimizer import Adam

_SENTIMENT_BY_INTENT = {"complaint": "negative", "rude": "negative", "praise": "positive", "thanks": "positive"}
# Some examples of these intents have a sentiment and others do not.
_MIXED_INTENTS = frozenset(
    {"wrong", "handoff", "handoff_reason", "order_status", "okay", "done", "bye", "yes", "trouble", "who"}
)
_WORD_COUNT, _MIN_WORD_PROBABILITY = 20_000, 0.85
_HARD_EXAMPLE_REPEATS = 10
_WORD_FRAMES = ("{}", "it was {}", "that is so {}", "the service is {}", "I am {}")
_TEACHER_STEPS, _EPOCHS, _BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY = 300, 10, 256, 0.1, 0.1


def read_sentiment_examples(intent_examples: Sequence[Example]) -> list[Example]:
    """Return the examples of sentiment.txt, and those of `intent_examples` whose intent implies a sentiment."""
    examples = list(read_templates(Path(__file__).with_name("sentiment.txt")))
    return [
        *examples,
        # These resemble the other sentiments, as "no thanks" does, and must outweigh the many plainly neutral examples.
        *[example for example in examples if example.label == "neutral"] * _HARD_EXAMPLE_REPEATS,
        *(
            Example(example.text, _SENTIMENT_BY_INTENT.get(example.label, "neutral"), example.template)
            for example in intent_examples
            if example.label not in _MIXED_INTENTS and "complaint" not in example.other_labels
        ),
    ]


async def train_sentiment(examples: Sequence[Example], embedder: Embedder) -> dict[str, np.ndarray]:
    """Return the weights of a softmax regression on the n-grams of `examples` and of labelled words."""
    examples = [*examples, *await _label_words(examples, embedder)]
    buckets, targets = [np.array(list_buckets(example.text)) for example in examples], _encode_labels(examples)
    weights = {"ngrams": np.zeros((NGRAM_BUCKETS, len(SENTIMENTS)), np.float32), "bias": np.zeros(3, np.float32)}
    optimizer, generator = Adam(weights, _WEIGHT_DECAY), np.random.default_rng(0)
    sample_weights = _balance_classes(targets)
    for epoch in range(_EPOCHS):
        for batch in np.array_split(generator.permutation(len(examples)), len(examples) // _BATCH_SIZE):
            counts = np.array([len(buckets[index]) for index in batch])
            logits = (
                np.stack([weights["ngrams"][buckets[index]].sum(axis=0) for index in batch]) / counts[:, None] ** 0.5
            )
            errors = (compute_softmax(logits + weights["bias"]) - targets[batch]) * sample_weights[batch] / len(batch)
            gradients = {"ngrams": np.zeros_like(weights["ngrams"]), "bias": errors.sum(axis=0)}
            ngram_errors = np.repeat(errors / counts[:, None] ** 0.5, counts, axis=0)
            np.add.at(gradients["ngrams"], np.concatenate([buckets[index] for index in batch]), ngram_errors)
            optimizer.apply_gradients(gradients, _LEARNING_RATE * (1 - epoch / _EPOCHS))
    return weights


async def _label_words(examples: Sequence[Example], embedder: Embedder) -> list[Example]:
    """Return clauses with each common word about whose sentiment a model of the embeddings is confident."""
    vectors, targets = (
        await embedder.embed([normalize_clause(e.text) for e in examples], urgent=True),
        _encode_labels(examples),
    )
    weights = {"embedding": np.zeros((vectors.shape[1], 3), np.float32), "bias": np.zeros(3, np.float32)}
    optimizer = Adam(weights, _WEIGHT_DECAY)
    for _ in range(_TEACHER_STEPS):
        errors = (compute_softmax(vectors @ weights["embedding"] + weights["bias"]) - targets) / len(targets)
        errors *= _balance_classes(targets)
        optimizer.apply_gradients({"embedding": vectors.T @ errors, "bias": errors.sum(axis=0)}, _LEARNING_RATE)
    words = list_common_words()[:_WORD_COUNT]
    probabilities = compute_softmax(await embedder.embed(words, urgent=True) @ weights["embedding"] + weights["bias"])
    return [
        Example(frame.format(word), SENTIMENTS[row.argmax()], word)
        for index, (word, row) in enumerate(zip(words, probabilities, strict=True))
        if row.max() >= _MIN_WORD_PROBABILITY
        for frame in (
            [_WORD_FRAMES[index % len(_WORD_FRAMES)]] if SENTIMENTS[row.argmax()] == "neutral" else _WORD_FRAMES
        )
    ]


def _balance_classes(targets: np.ndarray) -> np.ndarray:
    """Return a column of sample weights with which each sentiment counts the same."""
    return targets @ (targets.sum(axis=0).mean() / targets.sum(axis=0))[:, None]


def _encode_labels(examples: Sequence[Example]) -> np.ndarray:
    return np.eye(len(SENTIMENTS), dtype=np.float32)[[SENTIMENTS.index(example.label) for example in examples]]
