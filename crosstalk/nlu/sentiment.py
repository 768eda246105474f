"""Sentiment classification: a linear model labels each clause of a message from its n-grams.

`training.desk.sentiment` fits the weights. It needs no embedding, so it can run wherever a turn is stored.
"""

import numpy as np

from crosstalk.nlu.classifier import hash_ngrams, split_clauses
from crosstalk.nlu.network import Floats, load_weights
from crosstalk.store.models import Sentiment

SENTIMENTS: tuple[Sentiment, ...] = ("neutral", "positive", "negative")
"""The labels, in the order of the model's outputs."""
NGRAM_BUCKETS = 2**17

_COMPLAINT_WEIGHT = 2  # One complaint outweighs the polite thanks that accompanies it.
_MAX_CLAUSE_CHARACTERS = 300


def classify_sentiment(text: str) -> Sentiment:
    """Return the sentiment of `text`, from those of its clauses."""
    sentiments = [predict_sentiment(load_weights("sentiment"), clause) for clause in split_clauses(text)]
    score = sentiments.count("positive") - _COMPLAINT_WEIGHT * sentiments.count("negative")
    return "positive" if score > 0 else "negative" if score < 0 else "neutral"


def predict_sentiment(weights: dict[str, Floats], clause: str) -> Sentiment:
    """Return the sentiment of `clause`."""
    buckets = list_buckets(clause)
    return SENTIMENTS[int(np.argmax(weights["ngrams"][buckets].sum(axis=0) / np.sqrt(len(buckets)) + weights["bias"]))]


def list_buckets(clause: str) -> list[int]:
    """Return the model's inputs for `clause`."""
    return hash_ngrams(clause[-_MAX_CLAUSE_CHARACTERS:], NGRAM_BUCKETS)
