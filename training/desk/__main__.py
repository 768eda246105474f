"""Train the intent, dialog act and sentiment classifiers and the answer ranker: python -m training.desk WORK

The weights are written to assets/understanding, and the accuracy on held-out examples is printed. The pretrained
models' outputs are cached in the directory WORK, so that a second run takes less than a minute.
"""

import argparse
import asyncio
import shelve
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from crosstalk.nlu.classifier import normalize_clause, predict_act
from crosstalk.nlu.intents import DIALOG_ACTS
from crosstalk.nlu.network import WEIGHTS_DIRECTORY
from crosstalk.nlu.retrieval_models import Embedder, Reranker
from crosstalk.nlu.sentiment import SENTIMENTS, predict_sentiment
from crosstalk.providers.local.retrieval import LocalEmbedder, LocalReranker
from training.desk.answers import run_searches, train_answers
from training.desk.businesses import HELD_OUT_NAMES, Business, read_businesses
from training.desk.dialog_acts import read_act_examples
from training.desk.evaluate import evaluate_business
from training.desk.intents import build_search_examples, find_errors, read_examples, train_intents
from training.desk.model_cache import CachedEmbedder, CachedReranker
from training.desk.sentiment import read_sentiment_examples, train_sentiment


async def run_intent_training(embedder: Embedder) -> None:
    """Report the accuracy on held-out templates, and then train on all of them."""
    examples = list(read_examples())
    held_out = [example for example in examples if example.is_held_out]
    examples += await build_search_examples(_read_training_businesses(), examples, embedder)
    weights = await train_intents([e for e in examples if e.other_labels or not e.is_held_out], embedder)
    accuracy = 1 - len(await find_errors(weights, held_out, embedder)) / len(held_out)
    print(f"intents: {accuracy:.3f} right, of {len(held_out)} examples from held-out templates")
    _write_weights("intents", await train_intents(examples, embedder), np.float16)


async def run_act_training(embedder: Embedder) -> None:
    """Report the accuracy on held-out templates, and then train on all of them."""
    intent_examples = list(read_examples())
    intent_examples += await build_search_examples(_read_training_businesses(), intent_examples, embedder)
    examples = read_act_examples(intent_examples)
    weights = await train_intents([example for example in examples if not example.is_held_out], embedder, DIALOG_ACTS)
    held_out = [example for example in examples if example.is_held_out and not example.other_labels]
    vectors = await embedder.embed([normalize_clause(example.text) for example in held_out], urgent=True)
    accuracy = np.mean([predict_act(weights, e.text, v) == e.label for e, v in zip(held_out, vectors, strict=True)])
    print(f"dialog acts: {accuracy:.3f} right, of {len(held_out)} examples from held-out templates")
    _write_weights("dialog_acts", await train_intents(examples, embedder, DIALOG_ACTS), np.float16)


async def run_sentiment_training(embedder: Embedder) -> None:
    """Report the accuracy on held-out templates, and then train on all of them."""
    intent_examples = list(read_examples())
    intent_examples += await build_search_examples(_read_training_businesses(), intent_examples, embedder)
    examples = read_sentiment_examples(intent_examples)
    weights = await train_sentiment([example for example in examples if not example.is_held_out], embedder)
    for sentiment in SENTIMENTS:
        texts = [example.text for example in examples if example.is_held_out and example.label == sentiment]
        recall = np.mean([predict_sentiment(weights, text) == sentiment for text in texts])
        print(f"sentiment: {recall:.3f} right, of {len(texts)} {sentiment} examples from held-out templates")
    _write_weights("sentiment", await train_sentiment(examples, embedder), np.float16)


async def run_answer_training(embedder: Embedder, reranker: Reranker) -> None:
    """Train on all businesses but the held-out ones, and report the accuracy on those."""
    searches = []
    for business in _read_training_businesses():
        searches += await run_searches(business, embedder)
    _write_weights("answers", await train_answers(searches, reranker), np.float32)
    outcomes = []
    for business in read_businesses():
        outcomes += await evaluate_business(business, embedder, reranker) if business.name in HELD_OUT_NAMES else []
    answerable = [outcome for outcome in outcomes if outcome.question.expected]
    right = np.mean([outcome.is_right for outcome in answerable])
    wrong = np.mean([outcome.is_wrong for outcome in outcomes])
    clarified = np.mean([outcome.is_right_after_clarification for outcome in answerable])
    print(
        f"answers: {right:.3f} right and {clarified:.3f} right after a clarification, of {len(answerable)} answerable"
    )
    print(f"answers: {wrong:.3f} wrong, of {len(outcomes)} questions about held-out businesses")


def _read_training_businesses() -> list[Business]:
    return [business for business in read_businesses() if business.name not in HELD_OUT_NAMES]


def _write_weights(name: str, weights: dict[str, np.ndarray], dtype: type[np.floating]) -> None:
    weights = {key: array.astype(dtype) for key, array in weights.items()}
    (WEIGHTS_DIRECTORY / f"{name}.safetensors").write_bytes(save(weights))


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path)
    work_directory = parser.parse_args().work_directory
    work_directory.mkdir(parents=True, exist_ok=True)
    with shelve.open(work_directory / "model_outputs") as cache:
        embedder = CachedEmbedder(LocalEmbedder(), cache)
        await run_intent_training(embedder)
        await run_act_training(embedder)
        await run_sentiment_training(embedder)
        await run_answer_training(embedder, CachedReranker(LocalReranker(), cache))


if __name__ == "__main__":
    asyncio.run(main())
