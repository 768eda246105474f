"""Training of the intent classifier on the model-written examples in intents/."""

import random
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from spellchecker import SpellChecker

from crosstalk.nlu.classifier import (
    NGRAM_BUCKETS,
    SEARCHED_LABELS,
    hash_ngrams,
    normalize_clause,
    predict_label,
    split_clauses,
)
from crosstalk.nlu.intents import LABELS, SMALL_TALK_LABELS
from crosstalk.nlu.network import compute_softmax
from crosstalk.nlu.questions import is_question
from crosstalk.nlu.retrieval_models import Embedder
from training.desk.businesses import Business
from training.desk.optimizer import Adam

_CHOICE = re.compile(r"\(([^()]*)\)")
_MAX_EXPANSIONS = 24
_EPOCHS, _BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY = 25, 256, 0.1, 0.01
_NGRAM_DROPOUT = 0.3  # Makes the model rely on the embedding, as it must for words that it has not seen.
_FILLERS = ("so", "well", "oh", "actually", "and", "just")
_OPENINGS = (*_FILLERS, "hi", "hello", "okay", "yeah", "sorry", "hey", "okay so", "no", "thanks", "yes hi")
_CLOSINGS = ("please", "thanks", "thank you", "then", "now")
_MIN_STATEMENT_WORDS = 4  # A shorter clause of a business's question may be small talk.
_MAX_CONFLICT_COSINE = 0.8
# Questions about things that no template names. Each {} is a random word.
_OPEN_QUESTIONS = (
    "what did {} {} {}", "what is the {} of {} {}", "who {} the {}", "how many {} did {} have", "where is {} {} used",
    "which {} was {} for {} {}", "when did the {} {}", "{} {} the {} to do what", "what are {} {}", "why do {} {}",
    "do you have {} {}", "how much is a {} {}", "is there a {} for {}", "can I {} a {}", "what's the {} for {}'s {}",
)  # fmt: skip
_OPEN_QUESTION_COUNT, VOCABULARY_RANKS = 900, slice(1500, 20_000)


@dataclass(frozen=True, slots=True)
class Example:
    """A labelled clause. All expansions of one `template` are on the same side of a split."""

    text: str
    label: str
    template: str
    other_labels: Sequence[str] = ()
    """Labels that are as right as `label`."""

    @property
    def is_held_out(self) -> bool:
        return zlib.crc32(self.template.encode()) % 6 == 0


def read_examples() -> Iterator[Example]:
    """Yield expansions of each template in intents/."""
    for path in sorted(Path(__file__).with_name("intents").glob("*.txt")):
        yield from read_templates(path)


def read_templates(path: Path) -> Iterator[Example]:
    """Yield expansions of each template in the file at `path`."""
    label = ""
    for line in path.read_text().splitlines():
        if line.startswith("["):
            label = line.strip("[]")
        elif not line.startswith("#"):
            for template in line.split("; "):
                yield from (Example(text, label, template) for text in _expand_template(template))


def list_common_words() -> list[str]:
    """Return the words of the English dictionary, most frequent first."""
    frequencies = SpellChecker().word_frequency.dictionary
    return sorted(frequencies, key=lambda word: (-frequencies[word], word))


async def build_search_examples(
    businesses: Sequence[Business], examples: Sequence[Example], embedder: Embedder
) -> list[Example]:
    """Return clauses that must reach the documents: those of the questions about `businesses`, and open questions.

    A clause is left out if it resembles one of `examples` that has another route, as "who do I complain to?" does.
    """
    generator = random.Random(0)
    words = list_common_words()[VOCABULARY_RANKS]
    templates = generator.choices(_OPEN_QUESTIONS, k=_OPEN_QUESTION_COUNT)
    texts = [template.format(*generator.sample(words, 4)) for template in templates]
    texts += [text.strip() for b in businesses for question in b.questions for text in split_clauses(question.text)]
    texts = [text for text in dict.fromkeys(texts) if is_question(text) or len(text.split()) >= _MIN_STATEMENT_WORDS]
    vectors, other_vectors = [
        await embedder.embed(list(map(normalize_clause, group)), urgent=True)
        for group in (texts, [example.text for example in examples if example.label not in SEARCHED_LABELS])
    ]
    return [
        Example(text.rstrip("?"), "question", text, ("request",))
        if is_question(text)
        else Example(text, "statement", text, SEARCHED_LABELS)
        for text, cosine in zip(texts, (vectors @ other_vectors.T).max(axis=1), strict=True)
        if cosine < _MAX_CONFLICT_COSINE
    ]


def _expand_template(template: str) -> list[str]:
    """Return variants of `template` that together use each option of each choice."""
    generator = random.Random(template)
    choices = [generator.sample(options := choice.split("|"), len(options)) for choice in _CHOICE.findall(template)]
    count = min(_MAX_EXPANSIONS, sum(map(len, choices))) or 1
    texts = []
    for index in range(count):
        options = [choice[index] if index < len(choice) else generator.choice(choice) for choice in choices]
        texts.append(" ".join(_CHOICE.sub("{}", template).format(*options).split()).replace(" '", "'"))
    return list(dict.fromkeys(texts))


def _augment_example(example: Example) -> Example:
    """Return `example` as it might be typed in a hurry, or said with other words around it."""
    generator, text = random.Random(example.text), example.text
    is_small_talk = example.label in SMALL_TALK_LABELS
    if not text.isascii():
        text = generator.choice(("あの", "えっと", "じゃあ", "あ")) + text
    elif (draw := generator.random()) < 0.45 or len(text) < 12:
        is_short = len(text) < 12
        text = f"{generator.choice(_FILLERS if is_small_talk or is_short else _OPENINGS)} {text}"
    elif draw < 0.65:
        text = f"{text} {generator.choice(_CLOSINGS[:1] if is_small_talk else _CLOSINGS)}"
    else:
        index = generator.randrange(1, len(text) - 2)
        text = (text[:index] + generator.choice(("", text[index + 1] + text[index])) + text[index + 2 :]).replace(
            "'", ""
        )
    return Example(text, example.label, example.template)


async def train_intents(
    examples: Sequence[Example], embedder: Embedder, labels: Sequence[str] = LABELS
) -> dict[str, np.ndarray]:
    """Return the weights of a softmax regression over `labels`, fitted to `examples` and their augmentations."""
    examples = [*examples, *(_augment_example(example) for example in examples if not example.other_labels)]
    vectors = await embedder.embed([normalize_clause(example.text) for example in examples], urgent=True)
    generator = np.random.default_rng(0)
    buckets = [np.array(hash_ngrams(_punctuate_example(example, generator))) for example in examples]
    targets = np.eye(len(labels), dtype=np.float32)[[labels.index(example.label) for example in examples]]
    is_right = np.array([[label in (e.label, *e.other_labels) for label in labels] for e in examples])
    sample_weights = targets @ (targets.sum(axis=0).mean() / targets.sum(axis=0)) ** 0.3
    shapes = {"embedding": (vectors.shape[1], len(labels)), "ngrams": (NGRAM_BUCKETS, len(labels)), "bias": len(labels)}
    weights = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    optimizer = Adam(weights, _WEIGHT_DECAY)
    for epoch in range(_EPOCHS):
        for batch in np.array_split(generator.permutation(len(examples)), len(examples) // _BATCH_SIZE):
            used, columns = np.unique(np.concatenate([buckets[index] for index in batch]), return_inverse=True)
            counts = np.array([len(buckets[index]) for index in batch])
            ngrams = np.zeros((len(batch), len(used)), np.float32)
            is_kept = generator.random(len(columns)) > _NGRAM_DROPOUT
            ngrams[np.repeat(np.arange(len(batch)), counts), columns] = np.repeat(counts**-0.5, counts) * is_kept
            ngrams /= 1 - _NGRAM_DROPOUT
            logits = vectors[batch] @ weights["embedding"] + ngrams @ weights["ngrams"][used] + weights["bias"]
            errors = compute_softmax(logits) - compute_softmax(np.where(is_right[batch], logits, -np.inf))
            errors *= sample_weights[batch, None] / len(batch)
            gradients = {"embedding": vectors[batch].T @ errors, "bias": errors.sum(axis=0)}
            gradients["ngrams"] = np.zeros_like(weights["ngrams"])
            gradients["ngrams"][used] = ngrams.T @ errors
            optimizer.apply_gradients(gradients, _LEARNING_RATE * (1 - epoch / _EPOCHS))
    return weights


def _punctuate_example(example: Example, generator: np.random.Generator) -> str:
    """Return the text of `example`, with a question mark about as often as a customer's has one."""
    is_asked = example.label == "question" or re.match(r"(?i)(?:wh|how|can|could|is|are|do|may|has)", example.text)
    return example.text + "?" * (generator.random() < (0.6 if is_asked else 0.03))


async def find_errors(
    weights: dict[str, np.ndarray], examples: Sequence[Example], embedder: Embedder
) -> list[tuple[Example, str]]:
    """Return each of `examples` that `weights` misclassify, with the predicted label."""
    vectors = await embedder.embed([normalize_clause(example.text) for example in examples], urgent=True)
    labels = [
        predict_label(weights, example.text, vector)[0] for example, vector in zip(examples, vectors, strict=True)
    ]
    return [(example, label) for example, label in zip(examples, labels, strict=True) if label != example.label]
